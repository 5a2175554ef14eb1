/* Finds out whether a blocked thread waits for Python's GIL, and what its holder does. */
#pragma once

#include "sampler/cpu/host_sampler.h"
#include "sampler/cpu/thread_log.h"
#include "sampler/threads/thread_copy.h"

/* All zeroes but the first is ready. */
struct gil_watch {
	struct host_sampler *host;

	struct thread_copier *copier;
	pid_t last_holder;
};

void gil_watch_deinit(struct gil_watch *watch);
/*
 * Stops no thread. `ret->at` is 0 if nothing was learnt: the process has no Python or is closed to
 * us, or the thread has woken.
 */
struct error *gil_watch_poll(struct gil_watch *watch, pid_t pid, pid_t thread,
			     struct gil_poll *ret);
/* If the thread waits for the GIL, continues its stack with that of the holder. */
struct error *gil_watch_add_holder(struct gil_watch *watch, const struct host_program *program,
				   const struct thread_view *view, int64_t *stack_id);
