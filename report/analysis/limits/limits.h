/* How far a kernel is from what its SMs can do, and what bounds it. */
#pragma once

#include "cubin/flow.h"
#include "cubin/sm/occupancy.h"
#include "cubin/sm/pipes.h"
#include "report/run/launch_configs.h"

enum {
	/* With these, the 95% interval of any share is within 5 points. */
	LIMITS_LEAST_SAMPLES = 400
};

enum bound {
	BOUND_UNKNOWN,
	BOUND_ISSUE,
	BOUND_PIPE,
	BOUND_MEMORY_LATENCY,
	BOUND_SYNCHRONISATION,
	BOUND_SMALL_LAUNCH,
	BOUND_COUNT
};

enum tensor_use {
	TENSOR_UNKNOWN,
	TENSOR_UNUSED, /* its code has no instruction for them */
	TENSOR_USED,
};

/* A kernel's launches that had clearly fewer blocks than their GPU has SMs. */
struct small_grids {
	uint64_t samples;
	bool estimated;
	double time_share; /* of the kernel's; 0 without times */
	/* Of the shape with the most samples. */
	uint64_t blocks, sm_count;
	bool is_pool; /* then `blocks` is the most that it may have had */
};

/* The samples in which no warp issued, by what the sampled warp waited for. */
struct unissued {
	uint64_t memory, synchronisation, pipes[PIPE_COUNT], other;
};

/* All zeroes is empty. */
struct limits {
	unsigned architecture; /* 0 if unknown */
	uint64_t samples, not_issued, selected;
	/* The share of a scheduler's cycles in which it issued. An import may not tell. */
	bool has_issue_share;
	double issue_share;
	/* The warps of a scheduler that `selected` and `not_issued` imply; 0 without `selected`. */
	double implied_warps;
	/* They are more than a scheduler can hold, so nothing should rest on `not_issued`. */
	bool is_inconsistent;

	/* The launch configuration with the most time, and its share. NULL if none is known. */
	const struct launch_config *launch;
	double launch_share;
	/* Of that. */
	bool has_occupancy;
	struct occupancy occupancy;
	double waves;
	double tail; /* the share of all waves' room that the last leaves empty; 0 up to one wave */
	struct small_grids small_grids;

	/* `selected` samples by the pipe of their instruction. */
	uint64_t issued[PIPE_COUNT];
	/* An estimate of the share of cycles in which a pipe was busy; 0 where unknown. */
	double busy[PIPE_COUNT];
	enum tensor_use tensor;
	struct unissued unissued;

	enum bound bound;
	enum sass_pipe pipe; /* for BOUND_PIPE */
	/* A sentence: the bound and its evidence, or for BOUND_UNKNOWN why none is given. */
	char text[320];

	/* What the code of the sampled sections holds. */
	bool has_tensor_code, has_unknown_code, has_asynchronous_code;
	uint64_t barriers;
	uint64_t ready; /* samples of warps that were not stalled */
};

/* First for each sampled section. `flow` is empty without a cubin. */
void limits_add_section(struct limits *limits, const struct instruction *example,
			const struct flow *flow);
/* Then for each instruction, with the stalls that blame has charged to it. */
void limits_add_cause(struct limits *limits, const struct profile *profile,
		      const struct instruction *cause, enum sass_unit unit,
		      const stall_counts *caused);
/* `launches` holds the kernel's struct config_sum, and must outlive `limits`. */
void limits_finish(struct limits *limits, const struct kernel *kernel,
		   const struct table *launches);
