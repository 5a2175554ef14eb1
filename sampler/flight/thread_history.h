/*
 * What every thread of the process tree has done lately, from CPU samples and from polls of /proc.
 * No thread is stopped or signalled. Times count from the start of the recording.
 */
#pragma once

#include "sampler/cpu/gil_watch.h"
#include "sampler/flight/stack_shares.h"
#include "sampler/store/event_ring.h"
#include "sampler/threads/thread_copy.h"

enum {
	REMEMBERED_POLLS = 1024
};

struct polled_thread {
	pid_t pid;
	struct thread_view view;
	struct thread_identity identity;
	struct stored_event event; /* its present state, which the ring lacks */
};

typedef VEC(struct polled_thread) polled_threads;

struct thread_history {
	struct host_sampler *host;
	struct event_ring events;
	struct stack_shares shares;
	polled_threads threads; /* of the last poll, in the order of their ids */

	struct thread_copier *copier;
	struct gil_watch gil;
	uint64_t poll_times[REMEMBERED_POLLS], poll_count, poll_cost_ns;
};

void thread_history_init(struct thread_history *history, struct host_sampler *host,
			 const struct stack_tree *tree);
void thread_history_deinit(struct thread_history *history);
/*
 * Each round, before host_sampler_end_round. Polls come as often as their budget allows while a GPU
 * may be waiting, and else a few times a second.
 */
struct error *thread_history_collect(struct thread_history *history,
				     const struct process_tree *process_tree, bool may_be_in_gap);
/* Appends the events that touch that time. */
struct error *thread_history_copy(const struct thread_history *history, uint64_t from, uint64_t to,
				  stored_events *events);
size_t thread_history_count_polls(const struct thread_history *history, uint64_t from, uint64_t to);
