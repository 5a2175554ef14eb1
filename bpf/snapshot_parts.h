/* Reading a snapshot. All but snapshot_is_sound need one that has passed it. */
#pragma once

#include <stdbool.h>

#include "base/util.h"
#include "bpf/snapshot.h"

static inline const uint8_t *snapshot_data(const struct snapshot *snapshot)
{
	return (const uint8_t *)(snapshot + 1);
}

static inline const struct snapshot_python_frame *
snapshot_python_frames(const struct snapshot *snapshot)
{
	return (const void *)(snapshot_data(snapshot) +
			      (size_t)snapshot->page_count * SNAPSHOT_PAGE_SIZE);
}

static inline const struct snapshot_excerpt *snapshot_excerpts(const struct snapshot *snapshot)
{
	const struct snapshot_excerpt *end =
		(const void *)(snapshot_data(snapshot) + snapshot->data_size);
	return end - snapshot->excerpt_count;
}

/* Whether all its parts lie within its `size` bytes. */
static inline bool snapshot_is_sound(const struct snapshot *snapshot, size_t size)
{
	if (size < sizeof(*snapshot) || snapshot->data_size > size - sizeof(*snapshot) ||
	    snapshot->data_size % 8 || snapshot->page_count > SNAPSHOT_MAX_PAGES ||
	    snapshot->python_frame_count > SNAPSHOT_MAX_PYTHON_FRAMES ||
	    (size_t)snapshot->page_count * SNAPSHOT_PAGE_SIZE +
			    snapshot->python_frame_count * sizeof(struct snapshot_python_frame) +
			    snapshot->excerpt_count * sizeof(struct snapshot_excerpt) >
		    snapshot->data_size)
		return false;
	const struct snapshot_excerpt *excerpts = snapshot_excerpts(snapshot);
	for (uint32_t i = 0; i < snapshot->excerpt_count; i++) {
		if (excerpts[i].offset + (size_t)excerpts[i].word_count * 8 > snapshot->data_size)
			return false;
	}
	return true;
}

/* NULL if it was not copied. The snapshot must have a page. */
static inline const uint8_t *snapshot_page(const struct snapshot *snapshot, uint64_t number)
{
	/* A page lies at its own number, or before it by as many pages as were left out. */
	for (uint64_t slot = MIN(number, snapshot->page_count - 1) + 1; slot--;) {
		if (snapshot->page_numbers[slot] == number)
			return snapshot_data(snapshot) + slot * SNAPSHOT_PAGE_SIZE;
	}
	return NULL;
}

/* Reads 8 bytes of the thread's stack or its goroutine's; false if they were not copied. */
static inline bool snapshot_read(const void *memory, uint64_t address, uint64_t *ret)
{
	const struct snapshot *snapshot = memory;
	if (address % sizeof(*ret) || !snapshot->page_count)
		return false;
	uint64_t number = address / SNAPSHOT_PAGE_SIZE,
		 own = number - snapshot->sp / SNAPSHOT_PAGE_SIZE,
		 other = number - snapshot->goroutine_sp / SNAPSHOT_PAGE_SIZE;
	const uint8_t *page = own < SNAPSHOT_GOROUTINE_PAGE ? snapshot_page(snapshot, own) : NULL;
	if (!page && snapshot->cgo_sp && other < SNAPSHOT_MAX_PAGES)
		page = snapshot_page(snapshot, SNAPSHOT_GOROUTINE_PAGE + other);
	if (page)
		memcpy(ret, page + address % SNAPSHOT_PAGE_SIZE, sizeof(*ret));
	return page;
}
