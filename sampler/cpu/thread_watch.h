/* Follows the context switches of the threads that give a GPU work. */
#pragma once

#include "bpf/stack_probe.h"
#include "sampler/cpu/gil_watch.h"
#include "sampler/store/session.h"

/* Of one process. All zeroes but the first three is ready. */
struct thread_watch {
	struct session *session;
	const struct process *process;
	struct stack_probe *probe; /* NULL without eBPF, and then blocking takes no stacks */

	VEC(struct watched_thread) threads;
	uint32_t last_added, block_stacks;
	bool is_refused;
	uint64_t polled_at;
	size_t next_polled;
};

void thread_watch_deinit(struct thread_watch *watch);
/* `own_id` is that in the process's pid namespace. What cannot be watched is a warning. */
struct error *thread_watch_add(struct thread_watch *watch, uint32_t own_id);
/* These give NULL for a thread that is not watched. A log lasts until the next change of the watch.
 */
const struct thread_log *thread_watch_log(const struct thread_watch *watch, uint32_t own_id);
struct thread_log *thread_watch_log_of_seen(struct thread_watch *watch, uint32_t seen_id);
/* Each round. */
struct error *thread_watch_collect(struct thread_watch *watch);
/* After that: polls some of the blocked threads, in turn. */
struct error *thread_watch_poll_gil(struct thread_watch *watch, struct gil_watch *gil);
/* Once a second: each thread may take this many stacks as it blocks. */
void thread_watch_renew(struct thread_watch *watch, uint32_t block_stacks);
/* Nothing will be asked of the time before `horizon`. */
void thread_watch_forget(struct thread_watch *watch, uint64_t horizon);
