/* How the health of the GPUs differs between runs. One bad GPU holds up a job, so the worst counts.
 */
#pragma once

#include "report/output/json.h"
#include "report/run/run.h"

/* For each figure that was read, its value on the worst GPU and its text; NULL without memory. */
json_t *run_health_of(const struct run *run);
/* Appends {what, before, after} for the figures that differ by more than they do between like runs.
 */
void run_health_compare(const json_t *before, const json_t *after, json_t **differences);
