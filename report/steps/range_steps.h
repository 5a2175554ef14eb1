/* How often a process entered the NVTX range that --step names. */
#pragma once

#include <regex.h>

#include "profile/reader.h"

struct range_entries {
	const char *name; /* of the first such range; NULL if none matches */
	double by_slice[64], total;
};

/*
 * Names that differ only in their numbers, such as "step 7", are one range. Of several that match,
 * this takes the one that repeats least often, which encloses the others.
 */
struct error *range_entries_find(const struct recording *recording, int64_t process_id,
				 const regex_t *pattern, struct range_entries *ret);
