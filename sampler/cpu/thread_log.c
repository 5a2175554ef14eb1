#include "sampler/cpu/thread_log.h"

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define LONGEST_DISTANCE (200 * MILLISECOND)

enum {
	MOST_ENTRIES = 1 << 20,
	LIKE_LENGTHS = 2 /* a factor */
};

#define DROP_BEFORE(vec, kept)                                                                     \
	do {                                                                                       \
		const __typeof__(*(vec)->items) *kept_ = (kept);                                   \
		if (!kept_)                                                                        \
			break;                                                                     \
		(vec)->count -= (size_t)(kept_ - (vec)->items);                                    \
		memmove((vec)->items, kept_, (vec)->count * sizeof(*kept_));                       \
	} while (0)

void thread_log_deinit(struct thread_log *log)
{
	vec_free(&log->stretches);
	vec_free(&log->ticks);
	vec_free(&log->blocks);
	vec_free(&log->gil_polls);
}

struct error *thread_log_enter(struct thread_log *log, uint64_t at, enum thread_state state)
{
	size_t count = log->stretches.count;
	if (count)
		at = MAX(at, log->stretches.items[count - 1].at);
	if (count == MOST_ENTRIES)
		DROP_BEFORE(&log->stretches, log->stretches.items + count / 2);
	return vec_add(&log->stretches, (struct stretch){ at, state });
}

struct error *thread_log_add_stack(thread_stacks *stacks, struct thread_stack stack)
{
	if (stacks->count)
		stack.at = MAX(stack.at, stacks->items[stacks->count - 1].at);
	if (stacks->count == MOST_ENTRIES)
		DROP_BEFORE(stacks, stacks->items + stacks->count / 2);
	return vec_add(stacks, stack);
}

const struct thread_stack *thread_log_block_stack(const struct thread_log *log,
						  const struct stretch *blocked)
{
	const struct thread_stack *stack = vec_floor(&log->blocks, at, blocked->at);
	bool follows_run = blocked > log->stretches.items && blocked[-1].state == THREAD_RUNNING;
	return stack && follows_run && stack->at >= blocked[-1].at ? stack : NULL;
}

struct error *thread_log_add_gil_poll(struct thread_log *log, struct gil_poll poll)
{
	if (log->gil_polls.count == MOST_ENTRIES)
		DROP_BEFORE(&log->gil_polls, log->gil_polls.items + MOST_ENTRIES / 2);
	return poll.waiter_id || log->gil_polls.count ? vec_add(&log->gil_polls, poll) : NULL;
}

/* Goes through the polls near a moment, the nearest first. */
struct poll_search {
	const struct thread_log *log;
	uint64_t at, reach;
	size_t before, after; /* those between them have been given */
};

static struct poll_search search_polls(const struct thread_log *log, uint64_t at, uint64_t reach)
{
	const struct gil_poll *last = vec_floor(&log->gil_polls, at, at);
	size_t next = last ? (size_t)(last - log->gil_polls.items) + 1 : 0;
	return (struct poll_search){ log, at, reach, next, next };
}

static const struct gil_poll *next_poll(struct poll_search *search)
{
	const struct gil_poll *polls = search->log->gil_polls.items;
	uint64_t back = search->before ? search->at - polls[search->before - 1].at : UINT64_MAX;
	uint64_t forth = search->after < search->log->gil_polls.count
				 ? polls[search->after].at - search->at
				 : UINT64_MAX;
	if (MIN(back, forth) > search->reach)
		return NULL;
	return back < forth ? &polls[--search->before] : &polls[search->after++];
}

int64_t thread_log_gil_holder(const struct thread_log *log, uint64_t at)
{
	struct poll_search search = search_polls(log, at, LONGEST_DISTANCE);
	const struct gil_poll *poll;
	while ((poll = next_poll(&search)) && !poll->holder_id)
		continue;
	return poll ? poll->holder_id : 0;
}

const struct gil_poll *thread_log_gil_poll(const struct thread_log *log,
					   const struct stretch *blocked, uint64_t length)
{
	struct poll_search search =
		search_polls(log, blocked->at + length / 2, length / 2 + LONGEST_DISTANCE);
	for (const struct gil_poll *poll; (poll = next_poll(&search));) {
		const struct stretch *other = vec_floor(&log->stretches, at, poll->at);
		if (other == blocked)
			return poll;
		if (!other || other->state != THREAD_BLOCKED ||
		    other + 1 == log->stretches.items + log->stretches.count)
			continue;
		uint64_t other_length = other[1].at - other->at;
		if (MAX(length, other_length) <= LIKE_LENGTHS * MIN(length, other_length))
			return poll;
	}
	return NULL;
}

void thread_log_forget(struct thread_log *log, uint64_t horizon)
{
	DROP_BEFORE(&log->gil_polls,
		    vec_floor(&log->gil_polls, at, horizon - MIN(horizon, LONGEST_DISTANCE)));
	const struct stretch *current = vec_floor(&log->stretches, at, horizon);
	if (current && current > log->stretches.items)
		DROP_BEFORE(&log->stretches, current - 1);
	DROP_BEFORE(&log->ticks, vec_floor(&log->ticks, at, horizon));
	if (log->stretches.count)
		DROP_BEFORE(&log->blocks, vec_floor(&log->blocks, at, log->stretches.items[0].at));
}
