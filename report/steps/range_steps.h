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

/* The slices between those of its first entry and its last, a bit for each. */
uint64_t range_inner_slices(const struct range_entries *range);
double range_entries_in(const struct range_entries *range, uint64_t slices);

struct range_fit {
	double entries; /* in a step; 0 if the range was in use too briefly to tell */
	bool is_whole;	/* it is a whole number, or one over that */
};

/* `slices` hold `steps` of the GPU's `all_steps`. The range may be used in only a part of them. */
struct range_fit range_fit_steps(const struct range_entries *range, uint64_t slices, double steps,
				 double all_steps);
