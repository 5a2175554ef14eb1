/* Whether a gap came about because one thread kept Python's GIL from another. */
#pragma once

#include "report/stretches/spike_threads.h"

/*
 * The thread that waited for the GIL for most of the gap, or NULL. It is the culprit, or matters
 * more than that: any stall in Python code also keeps the heartbeats waiting.
 */
const struct spike_thread *spike_gil_waiter(const struct kept_stretch *stretch,
					    const spike_threads *threads);
/* The name of the thread that holds the GIL in a waiter's stack, or NULL. */
const char *gil_holder_name(const struct path *stack);
