/*
 * Bounds-checked reading of untrusted little-endian bytes. A read past the end gives zero and sets
 * `failed`, which stays set: check it once, after a group of reads.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct cursor {
	const uint8_t *data;
	size_t size, position;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .data = data, .size = size };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->size - cursor->position;
}

/* The next `size` bytes, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	if (cursor->failed || size > cursor_left(cursor)) {
		cursor->failed = true;
		return NULL;
	}
	cursor->position += size;
	return cursor->data + cursor->position - size;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t position)
{
	if (position > cursor->size)
		cursor->failed = true;
	else
		cursor->position = position;
}

static inline bool cursor_read(struct cursor *cursor, void *ret, size_t size)
{
	const void *bytes = cursor_take(cursor, size);
	if (bytes)
		memcpy(ret, bytes, size);
	else
		memset(ret, 0, size);
	return bytes;
}

/* An unsigned integer of `size` bytes, at most 8, at `position`. */
static inline uint64_t cursor_uint_at(struct cursor *cursor, uint64_t position, size_t size)
{
	uint64_t value = 0;
	cursor_seek(cursor, position);
	cursor_read(cursor, &value, size);
	return value;
}

/* A text that ends in a zero byte; "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = strnlen((const char *)cursor->data + cursor->position, cursor_left(cursor));
	const char *text = cursor_take(cursor, length + 1);
	return text ? text : "";
}
