/* Where in a kernel the samples of each topic lie. */
#pragma once

#include "report/analysis/advice/topics.h"
#include "report/analysis/blame/blame.h"
#include "report/analysis/limits/kernel_loops.h"

enum {
	ADVICE_PLACES = 3
};

/* A line or, without line information, an instruction. */
struct advice_place {
	const struct site *site;	/* the one with the largest part */
	const struct frame *frame;	/* NULL without a line */
	const struct kernel_loop *loop; /* the innermost around the site, or NULL */
	uint64_t samples;
	bool estimated;
	const char *label, *evidence; /* "train.cu:12", and what happens there */
};

/* All zeroes is empty. */
struct places {
	struct table tallies, routines;
};

/* The part of a topic that one site caused. */
struct site_part {
	uint64_t samples;
	bool has_waits; /* of other instructions, and not only the site's own stalls */
};

struct error *places_add(struct places *places, enum topic topic, const struct site *site,
			 struct site_part part);
/* After the last of those: gives the samples of routines to their calls. */
struct error *places_finish(struct places *places);
/* Gives the largest places of a topic, whose texts go into `arena`. */
struct error *places_choose(const struct places *places, const struct kernel_loops *loops,
			    enum topic topic, struct arena *arena,
			    struct advice_place ret[ADVICE_PLACES], size_t *count_ret);
/* The innermost loop that has most of a topic, or NULL if more lies outside the loops. */
struct error *places_main_loop(const struct places *places, const struct kernel_loops *loops,
			       enum topic topic, const struct kernel_loop **ret);
void places_deinit(struct places *places);
