#include "report/stretches/spike_gil.h"

#include "symbolize/join/own_code.h"

static size_t find_marker(const struct path *stack, const char *name)
{
	size_t i = 0;
	while (i < stack->depth && !frame_is_marker(stack->frames[i], name))
		i++;
	return i;
}

const char *gil_holder_name(const struct path *stack)
{
	size_t next = find_marker(stack, LABEL_GIL_HOLDER) + 1;
	return next < stack->depth ? stack->frames[next]->name : NULL;
}

static bool waits_for_gil(const struct spike_thread *thread)
{
	const struct path *stack = &thread->stack;
	return thread->state == HOST_AWAITING &&
	       MIN(find_marker(stack, LABEL_GIL_HOLDER), find_marker(stack, ACTIVITY_GIL)) <
		       stack->depth;
}

/* Most for one that launches, and then for the main one of its process. */
static int importance(const struct kept_stretch *stretch, const struct lane *lane)
{
	vec_each(event, &stretch->events) {
		if (event->kind == EVENT_LAUNCH && event->lane == lane)
			return 2;
	}
	return lane->id == lane->process->pid;
}

const struct spike_thread *spike_gil_waiter(const struct kept_stretch *stretch,
					    const spike_threads *threads)
{
	if (stretch->kind != STRETCH_GAP || !stretch->thread)
		return NULL;
	const struct spike_thread *waiter = NULL;
	int most = importance(stretch, stretch->thread);
	vec_each(thread, threads) {
		if (thread->lane->process != stretch->thread->process || !waits_for_gil(thread))
			continue;
		if (thread->lane == stretch->thread)
			return thread;
		int own = importance(stretch, thread->lane);
		waiter = own > most ? thread : waiter;
		most = MAX(most, own);
	}
	return waiter;
}
