/* How much of the whole each kernel is, which turns a gain in a kernel into one of the job. */
#pragma once

#include "report/run/run.h"

struct step_shares {
	/* "step"; without a steady one "run"; without kernel times "kernels", by their samples. */
	const char *whole;
	double *of_kernel; /* by the index of the profile's */
};

/* The run must have been loaded with `wants_steps`. Deinit after a failure too. */
struct error *step_shares_init(struct step_shares *shares, const struct run *run);
void step_shares_deinit(struct step_shares *shares);
