/* Follows the lines of a source file through an edit, so that a comment above them moves nothing.
 */
#pragma once

#include "symbolize/join/profile.h"

/* Item N is the new number of line N, or 0 if it was removed. */
typedef VEC(uint32_t) line_map;

/*
 * A line whose text stands once in each version goes to that text. The lines between those are
 * aligned as by diff. One that is left over follows the line before it, as one edited in place.
 */
struct error *line_map_make(const struct source_file *before, const struct source_file *after,
			    line_map *ret);

static inline uint32_t line_map_follow(const line_map *map, uint32_t line)
{
	return line < map->count ? map->items[line] : line;
}
