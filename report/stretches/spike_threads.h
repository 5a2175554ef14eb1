/* What each thread did for most of a spike. */
#pragma once

#include "report/stretches/stretches.h"

struct spike_thread {
	const struct lane *lane;
	enum host_state state;
	/* The calls that most of that state's time shares. Its depth is 0 if none is known. */
	struct path stack;
	uint64_t ready_ns, cpu_ns; /* for which it could have run, and did */
};

typedef VEC(struct spike_thread) spike_threads;

/* Appends them, with the stretch's own thread first. */
struct error *spike_threads_find(const struct kept_stretch *stretch, spike_threads *threads);
