/* Finds out whether a blocked thread waits for Python's GIL, and what its holder does. */
#pragma once

#include "sampler/cpu/host_sampler.h"
#include "sampler/cpu/thread_log.h"
#include "sampler/threads/thread_copy.h"

/* Of one process. All zeroes but the first two is ready. */
struct gil_watch {
	struct host_sampler *host;
	pid_t pid;

	struct thread_copier *copier;
	pid_t last_holder;
};

void gil_watch_deinit(struct gil_watch *watch);
/*
 * Stops no thread. `ret->at` is 0 if nothing was learnt: the process has no Python or is closed to
 * us, or the thread has woken.
 */
struct error *gil_watch_poll(struct gil_watch *watch, pid_t thread, struct gil_poll *ret);
