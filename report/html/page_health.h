/* NVML's readings over time, for the page's timeline. */
#pragma once

#include "report/health/health.h"

/* A list of HealthFigure, as in web/model/profile.js. */
json_t *page_health_figures(void);
/* A list of HealthSlice for one GPU of a recording that has not been shrunk. */
json_t *page_health_slices(const struct recording *recording, int64_t gpu_id);
