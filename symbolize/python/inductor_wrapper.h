/*
 * The Python file that Inductor, the compiler of torch.compile, writes to call a graph's kernels,
 * and the entry of its cache that maps that file's lines to the model's.
 */
#pragma once

#include <limits.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/vec.h"

/* The lines of a wrapper that call one kernel. */
struct inductor_call {
	uint64_t first_line, last_line;
	/* Such as "aten::add + aten::gelu"; "" where the native stack will name the operator. */
	const char *operators;
	const char *traceback; /* of its last operator, in Python's format; "" if unknown */
};

/* All zeroes is an empty one. */
struct inductor_wrapper {
	VEC(struct inductor_call) calls; /* in rising order */
	uint64_t unmapped_lines;	 /* at the start, which the cache's entry does not count */
	struct arena texts;
};

void inductor_wrapper_deinit(struct inductor_wrapper *wrapper);
/* Any other text has no calls. */
struct error *inductor_read_wrapper(struct inductor_wrapper *wrapper, const char *text);
/* Gives the calls their tracebacks, as far as the pickle can be read. It runs nothing. */
struct error *inductor_read_entry(struct inductor_wrapper *wrapper, struct cursor pickle);
/* From the first bytes of an entry: the name of its wrapper, without ".py". Empty if not there. */
struct cursor inductor_entry_key(struct cursor pickle);
const struct inductor_call *inductor_call_at(const struct inductor_wrapper *wrapper, uint64_t line);

struct traceback_frame {
	char file[PATH_MAX], function[256];
	uint32_t line;
};

/* Takes the outermost frame off `*traceback`. False if there is none left. */
bool traceback_next(const char **traceback, struct traceback_frame *ret);
