/*
 * Makes a snapshot of another process's thread by reading its memory, without stopping it.
 * stack_reader_add turns that into a stack. It needs the right to attach to the process.
 */
#pragma once

#include "bpf/python_layout.h"
#include "bpf/snapshot.h"
#include "sampler/threads/thread_view.h"

/* Room for one snapshot. */
struct thread_copier;

/* NULL without memory. Give it to free. */
struct thread_copier *thread_copier_new(void);

struct thread_to_copy {
	const struct process *process;
	const struct thread_view *view; /* without `sp`, only Python's frames are copied */
	const struct thread_identity *identity;
	const struct python_layout *python; /* or NULL */
	/* For one who has stopped the thread; else 0. The unwinder finds a missing frame pointer.
	 */
	uint64_t bp, bx;
	/* May be NULL: a sample of the running thread, with the inner part of its stack as it was.
	 */
	const struct snapshot *sample;
};

/*
 * The snapshot lasts until the next copy. It is torn if the thread ran meanwhile: read its view
 * again, and ask thread_view_is_unchanged. A torn one is safe to read, but may be wrong.
 */
const struct snapshot *thread_copy(struct thread_copier *copier, struct thread_to_copy thread);
/* What pthread_self gives in that thread; 0 if it has ended, or without the rights. */
uint64_t pthread_of(pid_t thread);
