/* Which thread holds the GIL that another waits for, read from the running process. */
#pragma once

#include "sampler/python/python_offsets.h"
#include "sampler/threads/thread_view.h"

struct gil_state {
	uint64_t address; /* 0 if the thread waits for no GIL */
	uint64_t holder;  /* its pthread_t; 0 while the GIL is changing hands */
	uint64_t switches;
};

/* That of the GIL for which `waiter` is blocked. */
struct gil_state gil_awaited(const struct python_runtime *runtime,
			     const struct thread_view *waiter);
/* Whether the same thread has held it since. `thread` is any of the process. */
bool gil_is_unchanged(const struct gil_state *gil, pid_t thread);
/* Sets `*thread` to the holder's id, or to 0. What it was before is tried first. */
struct error *gil_find_holder(const struct gil_state *gil, pid_t process, pid_t *thread);
