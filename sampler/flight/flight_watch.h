/* Finds one process's spikes among its gaps and kernels, and has the flight recorder keep them. */
#pragma once

#include "sampler/flight/flight_recorder.h"
#include "sampler/flight/rarity.h"
#include "sampler/gpu/launches.h"

enum {
	ORDINARY_STRETCHES = 3
};

struct shape_history {
	struct lengths kernels, gaps, pauses; /* the last are between launches without times */
	bool has_run;
};

/* All zeroes is one that needs no deinit. */
struct flight_watch {
	struct flight_recorder *recorder;
	struct launch_tracker *launches;

	VEC(struct shape_history *) shapes; /* by id; 0 stands for transfers */
	struct shape_history all;
	struct table known_kernels, recurrences;
	/* Since the last run of kernels that were new. */
	uint64_t settled_since, settled_launches, last_new_kernel_at;
	uint64_t first_launch_at, last_launch_at;
	int64_t last_shape_id, last_gpu_id;
	VEC(struct candidate) waiting, kept;
	struct recurrence waits; /* all gaps in which no thread stood out */
	uint64_t next_ordinary_at, ordinary_count;
	int64_t ordinary_ids[ORDINARY_STRETCHES];
};

/* From now on the tracker's events go to the recorder. */
void flight_watch_init(struct flight_watch *watch, struct flight_recorder *recorder,
		       struct launch_tracker *launches, int64_t process_id);
void flight_watch_deinit(struct flight_watch *watch);
/* Before launch_tracker_add_launch. `at` counts from the start of the recording. */
struct error *flight_watch_add_launch(struct flight_watch *watch, union agent_launch launch,
				      uint32_t thread, uint64_t at);
/* Each round in which the process is being recorded, after its launches. */
void flight_watch_end_round(struct flight_watch *watch);
/* After launch_tracker_settle. */
struct error *flight_watch_settle(struct flight_watch *watch, bool last_pass);
