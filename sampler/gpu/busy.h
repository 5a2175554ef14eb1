/*
 * How long each GPU of a process ran at least one kernel or transfer, and the gaps between. They
 * overlap, and their records come late and out of order, so they wait here until no earlier one can
 * come. Time in which the process was stopped is neither busy nor a gap. Times count from the start
 * of the recording. All zeroes is ready.
 */
#pragma once

#include "sampler/gpu/coverage.h"
#include "sampler/gpu/steps/step_tracker.h"
#include "sampler/gpu/unrecorded_work.h"
#include "sampler/store/session.h"

/* The call that queued some work. All zeroes is one that was not seen. */
struct cause {
	uint32_t thread; /* in the process's own pid namespace */
	uint32_t stack_id;
	uint8_t level;
};

struct gpu_run {
	uint64_t start, end;
	struct cause cause;
	bool is_communication;
	uint32_t graph_launch; /* the correlation id of the graph's launch that it is part of, or 0
				*/
	uint32_t shape_id;     /* of a kernel that has finished, or 0 */
	bool is_windowed;
};

/* If no work has ended it yet, `end` is as far as it is known, and `cause` names only a thread. */
struct gap {
	int64_t gpu_id;
	uint64_t start, end;
	struct cause cause;
};

struct busy_tracker {
	/* May be NULL. Called for each traced part of each gap. */
	struct error *(*on_gap)(void *context, const struct gap *gap, uint64_t from, uint64_t to);
	void *context;
	/* May be NULL. Called for each run in turn. `idle_ns` is 0 unless all the gap was idle. */
	struct error *(*on_run)(void *context, int64_t gpu_id, const struct gpu_run *run,
				uint64_t idle_ns);
	void *run_context;
	struct coverage coverage;
	/* Then only the time within the recorded range counts. */
	bool is_ranged;
	/* Time that is counted as busy, because work from before a range may have filled it. */
	uint64_t unseen_ns;
	/*
	 * Time without a record that is counted as busy: long gaps within one launch of a graph,
	 * and what surplus samples show.
	 */
	uint64_t graph_gap_ns, unrecorded_ns;
	/* The sum of all runs, whether or not they overlap. */
	uint64_t work_ns;

	struct step_tracker steps;
	VEC(struct busy_gpu) gpus;
	VEC(struct unrecorded_work) surpluses;
	VEC(struct busy_tick) ticks;
	uint64_t ticked_at, recorded_ns, traced_ns;
	bool is_tail_unknown;
};

void busy_tracker_deinit(struct busy_tracker *tracker);
struct error *busy_tracker_add(struct busy_tracker *tracker, int64_t gpu_id, struct gpu_run run);
/* A launch that is untimed, or timed in a window. It counts for the steps alone. */
struct error *busy_tracker_add_call(struct busy_tracker *tracker, struct writer *writer,
				    int64_t shape_id);
/* A kernel had not finished at `run.end`. The first such on a GPU is taken to have been running. */
struct error *busy_tracker_add_unfinished(struct busy_tracker *tracker, int64_t gpu_id,
					  struct gpu_run run);
/* PC sampling of the GPU has begun since the last tick. */
struct error *busy_tracker_expect_samples(struct busy_tracker *tracker, const struct gpu_row *gpu);
struct error *busy_tracker_add_samples(struct busy_tracker *tracker, int64_t gpu_id, uint64_t now,
				       uint64_t samples);
/* A recorded kernel may have given samples for so long. `blocks` is 0 if it is unknown. */
void busy_tracker_explain_samples(struct busy_tracker *tracker, int64_t gpu_id, uint64_t ns,
				  double blocks);
/* Records are missing at the end, so the time after the last known kernel is not known to be idle.
 */
void busy_tracker_drop_tail(struct busy_tracker *tracker);
/* Each round, with the readings of the agent's two stopwatches. */
struct error *busy_tracker_tick(struct busy_tracker *tracker, uint64_t now, uint64_t recorded_ns,
				uint64_t traced_ns);
/* Writes what lies before `horizon`. A record that comes later counts only from there on. */
struct error *busy_tracker_settle(struct busy_tracker *tracker, struct writer *writer,
				  uint64_t horizon);
/* No part of a gap before this time is still to come. */
uint64_t busy_tracker_settled_until(const struct busy_tracker *tracker);
