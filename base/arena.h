/* Memory that is freed all at once. All zeroes is an empty arena. */
#pragma once

#include "base/util.h"

struct arena {
	struct arena_block *newest;
};

/* These return NULL without memory. Memory is zeroed, aligned to 16 and never moves. */
void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a zero byte. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_string(struct arena *arena, const char *text);
PRINTF_LIKE(2, 3) char *arena_format(struct arena *arena, const char *format, ...);

/* Leaves the arena empty and usable. */
void arena_deinit(struct arena *arena);
