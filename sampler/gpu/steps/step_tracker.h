/*
 * Follows the order of one process's kernels, from which its steps are found. Those that are timed
 * without a break come in the GPU's order with its times, and the others as their calls are logged.
 */
#pragma once

#include "base/table.h"
#include "sampler/gpu/steps/kernel_returns.h"

/* All zeroes is ready. */
struct step_tracker {
	VEC(struct gpu_order) gpus;
	VEC(struct shape_marker) shapes; /* by id */
	struct table markers;
};

/* A kernel, or for shape 0 a transfer, and the gap before it. */
struct step_run {
	int64_t gpu_id, shape_id;
	uint64_t start, end;
	bool is_communication;
	/* Of the gap: the part that counts, and how much of that was work without a record. */
	uint64_t gap_ns, gap_busy_ns;
	bool gap_is_unknown;
};

void step_tracker_deinit(struct step_tracker *tracker);
/* All shapes of a kernel are one marker, since its grid may follow the length of the input. */
struct error *step_tracker_add_shape(struct step_tracker *tracker, const struct shape_row *shape,
				     bool is_graph);
/* In the order of their starts. */
struct error *step_tracker_add_run(struct step_tracker *tracker, struct writer *writer,
				   const struct step_run *run);
/* A launch that is untimed, or timed in a window. `recorded_ns` is the time in range so far. */
struct error *step_tracker_add_call(struct step_tracker *tracker, struct writer *writer,
				    int64_t shape_id, uint64_t at, uint64_t recorded_ns);
/* Before each commit, with the time of the recording, or with UINT64_MAX at its end. */
void step_tracker_settle(struct step_tracker *tracker, struct writer *writer, uint64_t now);
