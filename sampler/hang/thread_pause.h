/* Copies a running thread while ptrace holds it, where perf_event cannot take a sample. */
#pragma once

#include "sampler/threads/thread_copy.h"

/*
 * Counts what shows that a thread makes system calls which a pause could cut short: its blocking,
 * its reads and its writes. Pause only one for which this has stayed the same for a while.
 */
uint64_t thread_count_transfers(const struct process *process, pid_t id);
/*
 * As thread_copy. NULL if it cannot be traced, or has not stopped by `deadline`, which is on the
 * monotonic clock. It goes on unharmed in any case, also if we are killed.
 */
const struct snapshot *thread_pause_and_copy(struct thread_copier *copier,
					     struct thread_to_copy thread, uint64_t deadline);
