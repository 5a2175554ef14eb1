/* Which thread held a GPU up. docs/internals/spikes.md has the reasons for the rules. */
#pragma once

#include "base/clock.h"
#include "profile/stretch_events.h"
#include "sampler/flight/stack_shares.h"

#define SHORTEST_SPIKE (50 * MILLISECOND)
/* A thread that spends this much of its time at a place is not held up there. */
#define HOME_SHARE 0.5

struct culprit {
	struct thread_key thread;
	/*
	 * HOST_PREEMPTED if the job lacked a CPU, and HOST_AWAITING if all threads waited or did as
	 * they always do.
	 */
	enum host_state state;
	int64_t stack_id;  /* the longest that has most of its time; 0 if it is not known */
	int64_t place_id;  /* the start of that stack which tells it from others; or 0 */
	uint64_t start_ns; /* later than the gap's, if the job had been waiting for input */
};

/*
 * `events` are those of all threads in the gap, and get sorted. `launcher` ended the gap, and is
 * the answer if no thread stands out.
 */
struct error *culprit_find(const struct stack_shares *shares, stored_events *events, uint64_t start,
			   uint64_t end, struct thread_key launcher, struct culprit *ret);
