/* What a change within one kernel could win of the run. */
#pragma once

#include "report/analysis/analysis.h"
#include "report/analysis/findings/finding.h"

/* Adds the best of a kernel's advice, if its user can act on it. */
struct error *find_slow_kernel(struct findings *findings, struct kernel_analysis *analysis,
			       const struct step_shares *shares);
