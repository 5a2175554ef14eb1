/* The report: one HTML file that needs nothing else. web/profile.js describes its data. */
#pragma once

#include "report/run.h"

/* The page opens on `metric`. */
struct error *page_write(const struct run *run, enum metric metric, FILE *out);
