/* Lets a reader sum the join's results by shape, GPU or time, which the profile does not keep. */
#pragma once

#include "profile/reader.h"
#include "symbolize/join/profile.h"

enum {
	ALL_SLICES = -1
};

/* An amount that the join gives to one stack of one kernel. */
struct charge {
	const struct recording *recording;
	const struct process_row *process;
	const struct gpu_row *gpu; /* NULL for work of the host that belongs to no GPU */
	struct kernel *kernel;
	const struct shape_row *shape; /* NULL where no recorded launch explains the amount */
	const struct path *stack;
	enum metric metric;
	int64_t slice; /* of the recording's time, or ALL_SLICES */
	struct amount amount;
	bool in_short_gap; /* of idle time: the gap lasted up to 0.2 ms */
};

/* The rows are valid only during a call. */
struct charge_observer {
	/* Called for every charge that goes into the profile. */
	struct error *(*observe)(void *context, const struct charge *charge);
	void *context;
	/*
	 * May be NULL. Called for the charges of each slice, which are what --time sums. Together
	 * they give each kernel the same totals as those of ALL_SLICES, but a stack only as far as
	 * its amounts are no estimates.
	 */
	struct error *(*observe_slice)(void *context, const struct charge *charge);
	/* May be NULL. Called before the charges of each recording. */
	struct error *(*begin)(void *context, const struct recording *recording);
	/* May be NULL. Called for what each GPU adds to the samples of an instruction. */
	struct error *(*observe_samples)(void *context, int64_t gpu_id, const struct kernel *kernel,
					 const struct instruction *instruction,
					 struct stall_count count);
};
