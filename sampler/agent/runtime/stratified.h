/*
 * Stratified draws. Independent ones need thousands of stacks to split a shape among the call sites
 * of a loop, and a fixed interval would beat against it. So a shape's launches are dealt to piles
 * in turn, and one of each 2^level in a pile is drawn at random. Where the loop's length divides
 * the number of piles, a pile holds one site only. No order of calls has a variance above share *
 * (1 - share) / draws, which is what the join assumes.
 */
#pragma once

#include <stdbool.h>

#include "base/random.h"

enum {
	STRATA = 120,
	/* Where the loop is known to begin anew with each pass, so does the dealing. */
	STRATA_IN_A_PASS = 32 * STRATA
};

/* Where the latest launch went. */
struct stratum {
	uint16_t pile, pass;
	uint32_t place;
};

/* `pass` is 0 if the loop is not known. */
static inline struct stratum stratified_deal(struct stratum *last, uint32_t pass)
{
	if (last->pass != (uint16_t)pass || ++last->pile >= (pass ? STRATA_IN_A_PASS : STRATA))
		*last = (struct stratum){ 0, (uint16_t)pass, last->place + 1 };
	return *last;
}

/*
 * Over all keys, the chance is 2^-level, for level < 32. A recording may have fewer passes than
 * 2^level, so within a pass one of each 2^level piles is drawn too. Steps of the golden ratio
 * spread the draws of successive passes over those.
 */
static inline bool stratified_pick(uint64_t key, uint16_t shape, struct stratum at, uint32_t level)
{
	uint64_t group = at.pass ? (uint64_t)at.pile >> level : at.pile;
	uint64_t step = UINT64_C(0x9e3779b9) >> (32 - level) | 1;
	uint64_t state = key ^ ((uint64_t)(at.place >> level) << 32 | (uint64_t)shape << 17 |
				level << 12 | group);
	return !((random_next(&state) + at.pile + at.place * step) & ((UINT64_C(1) << level) - 1));
}

/* Among launches that a draw at `first_level` has left, to bring their chance to 2^-level. */
static inline bool stratified_thin(uint64_t key, uint16_t shape, struct stratum at,
				   uint32_t first_level, uint32_t level)
{
	at.place >>= first_level;
	return stratified_pick(key + ((uint64_t)first_level << 58), shape, at, level - first_level);
}
