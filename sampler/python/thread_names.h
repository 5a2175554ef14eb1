/* The names that a program has given its threads. Python tells Linux only from 3.14, and only 15
 * bytes. */
#pragma once

#include "bpf/snapshot.h"
#include "sampler/python/python_heap.h"

/* All zeroes is ready. */
struct thread_names {
	struct table threads, own_ids;
};

void thread_names_deinit(struct thread_names *names);
/*
 * The name of a snapshot's thread, which lasts until the next call, or NULL unless the program
 * chose one. `outermost` is the first argument of its outermost frame, or 0.
 */
struct error *thread_names_find(struct thread_names *names, struct python_heap *heap,
				const struct snapshot *snapshot, uint64_t outermost,
				const char **ret);
