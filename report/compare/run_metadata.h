/* How runs were made: GPUs, drivers, libraries and settings, and the health of the GPUs. */
#pragma once

#include "report/compare/timings.h"

/* What run_metadata_compare takes; NULL without memory. */
json_t *run_metadata_of(const struct timings *timings);
/*
 * An array of {what, before, after} for the facts that differ. A library counts only if both runs
 * show it: they know only those that a stack went through.
 */
json_t *run_metadata_compare(json_t *before, json_t *after);
/* Whether the differences include the model of GPU. */
bool run_metadata_differ_in_gpu(const json_t *differences);
