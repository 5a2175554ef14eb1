/* The text of a Python file, which for a notebook's cell is only in the program's memory. */
#pragma once

#include "sampler/python/python_heap.h"

/* From linecache, as tracebacks get it. Gives no bytes if that has none, or too many. */
struct error *python_cached_source(struct python_heap *heap, const char *file, size_t limit,
				   struct bytes *ret);
