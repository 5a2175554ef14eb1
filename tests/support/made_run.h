/*
 * Recordings drawn from a model, with the noise that the simulated driver lacks. They show what the
 * statistics do under that model, and nothing about a GPU.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* One kernel with one shape, from one stack. What is 0 is left out, or has a plain default. */
struct made_kernel {
	const char *symbol;
	const char *callers[5]; /* the outermost first; one such as "mlp (MLP)" is a module */
	int64_t blocks, threads, launches, registers;
	double mean_ns;
	/* Deviations of the logarithm: of a launch, and of a time slice, which recalls the last. */
	double spread, drift;
	double outlier_chance; /* of a launch that takes 50 times as long */
	int64_t samples, barrier_samples;
};

/* The means of a step. The first kernel marks it. */
struct made_steps {
	int64_t count;
	double compute_ns, communication_ns, transfer_ns, idle_ns;
	double spread;		     /* of the logarithm of a factor that a step's parts share */
	const char *idle_callers[5]; /* the outermost first */
	bool is_optimizers;
};

struct made_run {
	const char *gpu, *label, *started, *command, *library, *stall, *rank;
	int64_t driver, pc_interval, slices;
	int64_t sm_mhz; /* with it, NVML was read */
	bool is_untimed, is_hot;
	/* Of each of the host's metrics and of a copy, under the first stack. */
	int64_t host_amount;
	double spread;			   /* of a factor that all its kernels share */
	const struct made_kernel *kernels; /* ends with one that has no symbol */
	struct made_steps steps;
};

/* Moves `seed` on, so that two calls give two runs of one workload. */
struct error *made_run_write(const struct made_run *run, const char *path, uint64_t *seed);
