/* Cuts a text to a width, around the places at which it departs from others. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

#define ELLIPSIS "\xe2\x80\xa6"

enum {
	NARROWEST_NAME = 16,
	NAME_IN_PROSE = 64,
	WIDEST_NAME = 120
};

/* Returned by value, like struct short_text. */
struct fitted_name {
	char text[4 * WIDEST_NAME + 1];
};

/*
 * `forks` has the offsets of those places, each smaller than the one before. `width` counts
 * characters, and lies between the two limits above. Says whether all places were kept.
 */
bool name_cut(const char *text, const size_t *forks, size_t fork_count, size_t width,
	      struct fitted_name *ret);
