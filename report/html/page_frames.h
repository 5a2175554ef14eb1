/* The frames, functions and files of the page: those that it uses, numbered in order of first use.
 */
#pragma once

#include "report/html/page_columns.h"
#include "report/output/json.h"
#include "symbolize/names/short_names.h"

/* Set the first three, and zero the rest. */
struct page_frames {
	const struct profile *profile;
	struct page_columns *columns;
	json_t *files;	       /* an array; NULL after a failure */
	VEC(uint32_t) numbers; /* by a frame's index in the profile: its number plus one, or 0 */
	uint32_t count;
	struct table function_numbers, file_numbers;
	struct short_names names; /* of kernels and native functions */
};

/* Before the first frame is added. */
struct error *page_frames_name(struct page_frames *frames);
/* Adds the frame's number to `column`. */
struct error *page_frames_add(struct page_frames *frames, const struct frame *frame,
			      struct column *column);
void page_frames_deinit(struct page_frames *frames);
