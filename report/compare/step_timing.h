/* A run's steady step, measured for comparison. */
#pragma once

#include "report/compare/timings.h"

/* What a step holds of one kernel, on the mean GPU. */
struct kernel_work {
	const char *name; /* interned */
	double launches, threads, ns;
};

/* It keeps no pointer into its run. All zeroes is a run without a steady step. */
struct step_timing {
	uint64_t count;
	size_t gpus;
	const char *model;
	struct measure mean;
	/* Of the means of its time slices: how many a GPU has, the least and the greatest. */
	double slices, fastest_ns, slowest_ns;
	struct step_parts parts;
	bool has_parts, is_estimate, is_optimizers;
	bool communicates; /* so its GPUs keep in step */
	/* The part of the step that may be a wait for requests, and so says nothing of speed. */
	double waiting_ns;
	struct table work; /* of struct kernel_work, without communication */
};

/*
 * Ranks that keep in step differ only in the rest of it, which `without_communication` measures.
 * Deinit after a failure too.
 */
struct error *step_timing_init(struct step_timing *step, const struct run *run,
			       bool without_communication, struct table *names);
void step_timing_deinit(struct step_timing *step);

/* Whether the two steps do the same work, as they do not with another batch size or model. */
bool step_timings_agree(const struct step_timing *one, const struct step_timing *other);
/* Whether the run's step is made of this GPU's, among others. */
bool step_timing_includes(const struct step_timing *step, const struct gpu_steps *gpu);
