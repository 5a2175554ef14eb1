/* The words that the comparisons of steps and of kernels share. */
#pragma once

#include <stdbool.h>

enum side {
	BEFORE,
	AFTER,
	SIDES
};

enum verdict {
	VERDICT_SAME, /* within the noise */
	VERDICT_SLOWER,
	VERDICT_FASTER,
	VERDICT_NEW,
	VERDICT_GONE,
	VERDICT_TOO_FEW,
	VERDICT_UNCLEAR, /* within noise that could hide a large change */
	VERDICT_RESIZED, /* its launches have other numbers of threads, and so may do other work */
	VERDICT_LOAD,	 /* of a step alone: it changed with the wait for requests */
};

static const char *const verdict_names[] = {
	[VERDICT_SAME] = "same",       [VERDICT_SLOWER] = "slower",   [VERDICT_FASTER] = "faster",
	[VERDICT_NEW] = "new",	       [VERDICT_GONE] = "gone",	      [VERDICT_TOO_FEW] = "too few",
	[VERDICT_UNCLEAR] = "unclear", [VERDICT_RESIZED] = "resized", [VERDICT_LOAD] = "load",
};

static inline bool verdict_is_within_noise(enum verdict verdict)
{
	return verdict == VERDICT_SAME || verdict == VERDICT_UNCLEAR;
}

static inline bool verdict_is_significant(enum verdict verdict)
{
	return verdict == VERDICT_SLOWER || verdict == VERDICT_FASTER;
}
