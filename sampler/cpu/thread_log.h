/*
 * What one thread did lately, kept until the GPU's gaps of that time are known. Times count from
 * the start of the recording, and each list is in rising order. All zeroes is an empty one.
 */
#pragma once

#include "base/vec.h"

enum thread_state {
	THREAD_UNKNOWN,
	THREAD_RUNNING,
	THREAD_BLOCKED,
	THREAD_PREEMPTED,
};

/* It lasts until the next begins. */
struct stretch {
	uint64_t at;
	enum thread_state state;
};

struct thread_stack {
	uint64_t at;
	uint32_t stack_id;
	uint32_t level; /* it had the chance 2^-level */
};

typedef VEC(struct thread_stack) thread_stacks;

/* A look at the thread while it was blocked. */
struct gil_poll {
	uint64_t at;
	/* Stacks. The first is 0 if it waited for something else, and the second if it is not
	 * known. */
	int64_t waiter_id, holder_id;
};

struct thread_log {
	VEC(struct stretch) stretches;
	thread_stacks ticks;  /* CPU samples */
	thread_stacks blocks; /* each taken just before the switch that began a blocked stretch */
	VEC(struct gil_poll) gil_polls; /* from its first wait for the GIL on */
};

void thread_log_deinit(struct thread_log *log);
/* The lists are bounded: these may drop the oldest entries, whose time is unknown from then on. */
struct error *thread_log_enter(struct thread_log *log, uint64_t at, enum thread_state state);
struct error *thread_log_add_stack(thread_stacks *stacks, struct thread_stack stack);
/* NULL if none was taken. */
const struct thread_stack *thread_log_block_stack(const struct thread_log *log,
						  const struct stretch *blocked);
struct error *thread_log_add_gil_poll(struct thread_log *log, struct gil_poll poll);
/* The holder of the GIL that was seen nearest to a moment; 0 if none was seen near it. */
int64_t thread_log_gil_holder(const struct thread_log *log, uint64_t at);
/* The poll within a blocked stretch, or else in the nearest one of about its length. May be NULL.
 */
const struct gil_poll *thread_log_gil_poll(const struct thread_log *log,
					   const struct stretch *blocked, uint64_t length);
/* Nothing will be asked of the time before `horizon`. */
void thread_log_forget(struct thread_log *log, uint64_t horizon);
