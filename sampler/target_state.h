/* What the recorder knows of one target. Only the files named target_* look inside. */
#pragma once

#include "sampler/autograd/backward_link.h"
#include "sampler/cpu/idle_watch.h"
#include "sampler/flight/flight_watch.h"
#include "sampler/gpu/gpus.h"
#include "sampler/gpu/launch_watchdog.h"
#include "sampler/gpu/transfers.h"
#include "sampler/os/process_end.h"
#include "sampler/pc/samples.h"
#include "sampler/stacks/nvtx_ranges.h"
#include "sampler/store/processes.h"
#include "sampler/suspension.h"
#include "sampler/target_context.h"

struct target {
	struct target_context *context;
	struct session *session;
	struct process process;
	struct recorded_process *recorded;
	struct stack_source *stacks; /* NULL without stacks */
	struct backward_linker backward;
	struct sample_tracker samples;
	struct gpu_tracker gpus;
	struct health_cursor health[AGENT_MAX_DEVICES];

	uint64_t launch_limits[AGENT_LAUNCH_LANES], ring_limit, marked_at, marked_before;
	enum agent_state state;
	bool vanished, has_failed, takes_turns, withdrew_sampling, may_load_nvperf;
	int end_watch;
	struct process_end end; /* once it has vanished */
	uint64_t counters[AGENT_COUNTERS];
	struct stack_plan plan;

	struct launch_watchdog watchdog;
	struct suspension_watch suspension;
	struct range_tracker ranges;
	struct launch_tracker launches;
	struct transfer_tracker transfers;
	struct idle_watch idle;
	struct flight_watch flight;
	struct link link;
};
