/* GPUs whose clock NVML says is held down. */
#pragma once

#include "report/analysis/findings/finding.h"

/* After the late ranks have been found: a slow rank costs what the others wait for it. */
struct error *find_throttled_gpus(struct findings *findings);
