/* Idle time that Python itself causes: waits for the GIL, and garbage collection. */
#pragma once

#include "report/analysis/findings/finding.h"

/* `callers` has the longest first. Those that become a finding here are taken out of it. */
struct error *find_python_stalls(struct findings *findings, step_callers *callers);
