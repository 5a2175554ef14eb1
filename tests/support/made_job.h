/* The made recordings of a job whose ranks keep in step. A healthy step takes 10 ms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
	MADE_LAYERS = 4,
	MADE_BAD_RANK = 5,
};

/* What is 0 is healthy, or has a plain default. */
struct made_job {
	int ranks;
	int64_t steps, batch; /* the kernels' grids and times grow with the batch */
	const char *label;
	bool is_server;			  /* it has no optimizer, and is idle in `idle_caller` */
	const char *idle_caller, *kernel; /* the layers' kernel is gemm by default */
	/* What a step takes longer: on every rank, */
	double loader_ns, network_ns, layers_ns, second_layer_ns, new_kernel_ns;
	/* and on MADE_BAD_RANK, whose GPU is throttled if it is slow. */
	double one_loader_ns, one_gpu_ns;
	double step_spread, run_spread; /* deviations of logarithms */
};

/* Makes the folder, or writes over the job in it. Moves `seed` on. */
struct error *made_job_write(const struct made_job *job, const char *folder, uint64_t *seed);
