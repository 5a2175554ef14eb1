#include "report/stretches/trim.h"

#include <math.h>

#include "base/communication.h"
#include "base/util.h"

enum {
	LEAST_ORDINARY = 4
};

struct ranked_stretch {
	struct kept_stretch *stretch;
	double weight;
};

typedef VEC(struct ranked_stretch) ranking;

/* Which are spikes is known only when all ranks have been read, so this is a guess. */
static double weight_of(const struct kept_stretch *stretch, size_t recordings)
{
	if (stretch->kind == STRETCH_ORDINARY)
		return 1;
	if (stretch->kind == STRETCH_GAP && stretch->state == HOST_AWAITING)
		return 1 - 1 / (2 + (double)stretch->duration_ns);
	/* One rank's stall makes a long collective on each of the others. */
	bool is_echo = stretch->kernel && kernel_is_communication(stretch->kernel->symbol);
	return (double)stretch->duration_ns / (is_echo ? (double)recordings : 1);
}

static int by_weight(const void *a, const void *b)
{
	const struct ranked_stretch *left = a, *right = b;
	return COMPARE(right->weight, left->weight) ?: COMPARE(left->stretch, right->stretch);
}

static struct error *trim(struct kept_stretch *stretch)
{
	vec_keep(event, &stretch->events, event->kind >= EVENT_SAMPLE);
	struct event *fewer = reallocarray(stretch->events.items, stretch->events.count + 1,
					   sizeof(struct event));
	TRY_ALLOC(fewer);
	stretch->events.items = fewer;
	stretch->events.capacity = stretch->events.count + 1;
	stretch->is_trimmed = true;
	return NULL;
}

struct error *run_stretches_trim(struct run_stretches *stretches, size_t most, size_t recordings)
{
	AUTO_VEC ranking ranked = { 0 };
	size_t ordinary = 0, events = 0;
	vec_each(stretch, &stretches->list) {
		if (stretch->is_trimmed)
			continue;
		bool is_needed = stretch->kind == STRETCH_ORDINARY && ordinary++ < LEAST_ORDINARY;
		TRY(vec_add(&ranked,
			    (struct ranked_stretch){ stretch,
						     is_needed ? INFINITY
							       : weight_of(stretch, recordings) }));
	}
	vec_sort(&ranked, by_weight);
	vec_each(at, &ranked) {
		events += at->stretch->events.count;
		if (events > most && at - ranked.items > LEAST_ORDINARY)
			TRY(trim(at->stretch));
	}
	return NULL;
}
