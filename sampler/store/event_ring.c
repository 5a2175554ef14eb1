#include "sampler/store/event_ring.h"

#include <stdbool.h>

#include "base/util.h"

struct event_chunk {
	struct event_chunk *next;
	size_t count;
	uint64_t first_start, last_end;
	struct stored_event events[EVENTS_IN_CHUNK];
};

void event_ring_deinit(struct event_ring *ring)
{
	while (ring->oldest) {
		struct event_chunk *chunk = ring->oldest;
		ring->oldest = chunk->next;
		free(chunk);
	}
	ring->newest = NULL;
	ring->chunk_count = 0;
}

/* By its successor's age, so that what led up to a long gap outlasts the gap. */
static bool may_drop_oldest(const struct event_ring *ring)
{
	return ring->newest && ring->oldest != ring->newest &&
	       (ring->chunk_count >= ring->most_chunks ||
		ring->oldest->next->last_end + ring->history_ns < ring->newest->last_end);
}

OUT_OF_LINE static struct error *begin_chunk(struct event_ring *ring)
{
	struct event_chunk *chunk = ring->oldest;
	if (may_drop_oldest(ring)) {
		ring->oldest = chunk->next;
	} else {
		TRY_ALLOC(chunk = malloc(sizeof(*chunk)));
		ring->chunk_count++;
	}
	chunk->next = NULL;
	chunk->count = chunk->last_end = 0;
	chunk->first_start = UINT64_MAX;
	*(ring->newest ? &ring->newest->next : &ring->oldest) = chunk;
	ring->newest = chunk;
	return NULL;
}

struct error *event_ring_add(struct event_ring *ring, const struct stored_event *event)
{
	if (!ring)
		return NULL;
	if (!ring->newest || ring->newest->count == EVENTS_IN_CHUNK)
		TRY(begin_chunk(ring));
	struct event_chunk *chunk = ring->newest;
	chunk->events[chunk->count++] = *event;
	chunk->first_start = MIN(chunk->first_start, event->start_ns);
	chunk->last_end = MAX(chunk->last_end, event_end(event));
	return NULL;
}

struct error *event_ring_copy(const struct event_ring *ring, uint64_t from, uint64_t to,
			      stored_events *events)
{
	for (const struct event_chunk *chunk = ring->oldest; chunk; chunk = chunk->next) {
		if (chunk->first_start > to || chunk->last_end < from)
			continue;
		for (const struct stored_event *event = chunk->events;
		     event < chunk->events + chunk->count; event++) {
			if (event->start_ns <= to && event_end(event) >= from)
				TRY(vec_add(events, *event));
		}
	}
	return NULL;
}
