/*
 * The bulk of the page's data, as packed columns of numbers or texts. A million rows would be too
 * large and too slow as JSON. web/model/columns.js reads them, and web/model/profile.js says what
 * they hold.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"
#include "base/vec.h"

#define PAGE_COLUMNS(C)                                                                            \
	C(kernels)                                                                                 \
	C(function_names)                                                                          \
	C(function_kinds)                                                                          \
	C(frames)                                                                                  \
	C(stack_lengths)                                                                           \
	C(stack_frames)                                                                            \
	C(stack_callers)                                                                           \
	C(stack_modules)                                                                           \
	C(module_names)                                                                            \
	C(module_links)                                                                            \
	C(share_keys)                                                                              \
	C(share_values)                                                                            \
	C(share_spreads)                                                                           \
	C(paths)                                                                                   \
	C(instructions)                                                                            \
	C(sass)                                                                                    \
	C(waited_lengths)                                                                          \
	C(waited_stalls)                                                                           \
	C(waited_samples)                                                                          \
	C(caused_lengths)                                                                          \
	C(caused_stalls)                                                                           \
	C(caused_samples)                                                                          \
	C(own_groups)                                                                              \
	C(own_keys)                                                                                \
	C(own_samples)                                                                             \
	C(waits)                                                                                   \
	C(stretches)                                                                               \
	C(stretch_events)                                                                          \
	C(stretch_stacks)                                                                          \
	C(shapes) C(place_keys) C(place_values) C(place_spreads) C(time_keys) C(time_values)

struct column {
	VEC(uint8_t) bytes;
	bool has_text;
	bool has_failed; /* for lack of memory, which page_columns_write reports */
};

/* All zeroes is an empty one. */
struct page_columns {
#define MEMBER(name) struct column name;
	PAGE_COLUMNS(MEMBER)
#undef MEMBER
};

void column_add(struct column *column, uint64_t number);
/* For a number that is often near the one before. */
void column_add_difference(struct column *column, int64_t difference);
void column_add_bytes(struct column *column, const void *bytes, size_t size);
/* With its zero byte. */
void column_add_text(struct column *column, const char *text);

/* A script element for each, with its bytes deflated and in base64. */
struct error *page_columns_write(const struct page_columns *columns, FILE *out);
void page_columns_deinit(struct page_columns *columns);
