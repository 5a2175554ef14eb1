/* An open cubin, with all that has been read from it. */
#pragma once

#include "cubin/calls.h"
#include "cubin/divisions.h"
#include "cubin/sass_text.h"

struct device_code {
	struct cubin cubin;
	struct cubin_lines lines;
	struct cubin_calls calls;
	struct cubin_divisions divisions; /* read when they are first needed */
	struct table routes;		  /* from a kernel's symbol index to struct call_routes */
	struct table frames;		  /* from a struct cubin_frame to the profile's */
	struct table inlined_calls;	  /* for device_code_repeats_call */
	struct table texts;		  /* from a section's index to struct sass_text */
};

void device_code_deinit(struct device_code *code);

/* Whether an instruction is part of a division that was written out in place. */
struct error *device_code_divides(struct device_code *code, const struct cubin_function *owner,
				  uint64_t offset, enum division_kind *ret);

/*
 * For two neighbours in a chain of frames from the section of `owner`: whether the caller has the
 * callee inlined at other lines too. It goes by the code, so that all runs give like stacks.
 */
struct error *device_code_repeats_call(struct device_code *code, const struct cubin_function *owner,
				       const struct cubin_frame *caller,
				       const struct cubin_frame *callee, bool *ret);

/* The text of the section of `owner`, which is empty until someone fills it; NULL without memory.
 */
struct sass_text *device_code_text(struct device_code *code, const struct cubin_function *owner);
