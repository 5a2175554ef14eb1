#include "report/stretches/spike_threads.h"

#include "base/util.h"

#define MOST_OF_THE_TIME 0.7

struct observation {
	const struct event *event;
	double weight;
};

typedef VEC(struct observation) observations;

static uint64_t time_in_spike(const struct kept_stretch *stretch, const struct event *event)
{
	uint64_t start = MAX(event->start_ns, stretch->at_ns),
		 end = MIN(event->start_ns + event->duration_ns,
			   stretch->at_ns + stretch->duration_ns);
	return end - MIN(start, end);
}

/* A sample counts as 1, and a thread's state as its time. 0 for all else. */
static double weight_of(const struct kept_stretch *stretch, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE)
		return event->start_ns - stretch->at_ns < stretch->duration_ns;
	return event->kind == EVENT_THREAD ? (double)time_in_spike(stretch, event) : 0;
}

/* Names are interned. Without `by_line`, all lines of a function are alike. */
static const void *key_at(const struct observation *one, size_t depth, bool by_line)
{
	const struct path *stack = one->event->stack;
	if (depth >= stack->depth)
		return NULL;
	return by_line ? (const void *)stack->frames[depth] : stack->frames[depth]->name;
}

/* Boyer and Moore's vote: if a key has more than half of the weight, the result has it. */
static const struct observation *vote(const observations *all, size_t depth, bool by_line)
{
	const struct observation *leader = all->items;
	double lead = 0;
	vec_each(one, all) {
		bool agrees = key_at(one, depth, by_line) == key_at(leader, depth, by_line);
		lead += agrees ? one->weight : -one->weight;
		if (lead < 0) {
			leader = one;
			lead = -lead;
		}
	}
	return leader;
}

static struct path find_main_stack(observations *all)
{
	double total = 0;
	vec_each(one, all)
		total += one->weight;
	size_t depth = 0;
	for (; all->count; depth++) {
		const void *key = key_at(vote(all, depth, false), depth, false);
		double weight = 0;
		vec_each(one, all)
			weight += key_at(one, depth, false) == key ? one->weight : 0;
		if (!key || weight < MOST_OF_THE_TIME * total)
			break;
		vec_keep(one, all, key_at(one, depth, false) == key);
	}
	return depth ? (struct path){ vote(all, depth - 1, true)->event->stack->frames, depth }
		     : (struct path){ 0 };
}

static struct error *describe(const struct kept_stretch *stretch, const struct observation *first,
			      const struct observation *last, struct spike_thread *ret)
{
	*ret = (struct spike_thread){ first->event->lane };
	uint64_t state_ns[HOST_STATES] = { 0 };
	for (const struct observation *one = first; one < last; one++) {
		enum host_state state = one->event->state;
		state_ns[state] += (uint64_t)one->weight;
		ret->cpu_ns += MIN(one->event->cpu_ns, (uint64_t)one->weight);
		ret->state = state_ns[state] > state_ns[ret->state] ? state : ret->state;
	}
	ret->ready_ns = state_ns[HOST_RUNNING] + state_ns[HOST_PREEMPTED];
	if (ret->lane == stretch->thread && stretch->kind == STRETCH_GAP && stretch->state)
		ret->state = stretch->state;
	enum host_state shown = ret->state == HOST_PREEMPTED ? HOST_RUNNING : ret->state;
	AUTO_VEC observations stacks = { 0 };
	for (const struct observation *one = first; one < last; one++) {
		if (one->event->stack && one->event->state == shown)
			TRY(vec_add(&stacks, *one));
	}
	ret->stack = find_main_stack(&stacks);
	return NULL;
}

static int by_thread(const void *a, const void *b, void *own)
{
	const struct event *left = ((const struct observation *)a)->event,
			   *right = ((const struct observation *)b)->event;
	return COMPARE(right->lane == own, left->lane == own)
		       ?: COMPARE(left->lane->process->pid, right->lane->process->pid)
		       ?: COMPARE(left->lane->id, right->lane->id)
		       ?: COMPARE(table_index(left->lane), table_index(right->lane))
		       ?: COMPARE(left, right);
}

struct error *spike_threads_find(const struct kept_stretch *stretch, spike_threads *threads)
{
	AUTO_VEC observations all = { 0 };
	vec_each(event, &stretch->events) {
		double weight = weight_of(stretch, event);
		if (weight > 0)
			TRY(vec_add(&all, (struct observation){ event, weight }));
	}
	if (all.count)
		qsort_r(all.items, all.count, sizeof(*all.items), by_thread,
			(void *)stretch->thread);
	for (size_t i = 0, next; i < all.count; i = next) {
		for (next = i;
		     next < all.count && all.items[next].event->lane == all.items[i].event->lane;)
			next++;
		struct spike_thread thread;
		TRY(describe(stretch, all.items + i, all.items + next, &thread));
		TRY(vec_add(threads, thread));
	}
	return NULL;
}
