/*
 * Finds a thread that holds none of libc's locks: one that is blocked in a system call that libc
 * never makes under them, or one that is just entering a launch function.
 */
#pragma once

#include "sampler/process.h"

enum {
	MAX_LAUNCH_ENTRIES = 8
};

struct launch_entries {
	uint64_t addresses[MAX_LAUNCH_ENTRIES];
	size_t count;
};

/* Gives a thread that is attached and stopped, within a few seconds. */
struct error *safe_point_find(struct process *process, const struct launch_entries *entries,
			      pid_t *tid_ret);
