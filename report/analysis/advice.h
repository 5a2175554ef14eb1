/* Findings about one kernel. Each says what share of the samples it covers, never what a change
 * would gain. */
#pragma once

#include "report/analysis/advice_topics.h"
#include "report/analysis/blame.h"
#include "report/analysis/limits/limits.h"

enum {
	/* With these, the 95% interval of any share is within 5 points. */
	ADVICE_LEAST_SAMPLES = 400,
	ADVICE_LEAST_PERCENT = 5,
	ADVICE_PLACES = 3,
};

/* A line of the user's code or, without line information, an instruction. */
struct advice_place {
	const struct site *site;   /* the one with the largest part */
	const struct frame *frame; /* NULL without a line */
	uint64_t samples;
	bool estimated;
	const char *label, *evidence; /* "train.cu:12", and what happens there */
};

struct advice {
	enum topic topic;
	uint64_t samples, not_issued;
	bool estimated;
	const char *meaning; /* the topic's, with this kernel's facts */
	struct advice_place places[ADVICE_PLACES];
	size_t place_count;
};

struct advice_list {
	VEC(struct advice) findings; /* the largest first */
	const char *note;	     /* why there are none, or NULL */
	struct arena arena;
};

/* Quotes the SASS text, so that should be there first. Deinit after a failure too. */
struct error *advice_init(struct advice_list *list, struct blame *blame,
			  const struct small_grids *grids);
void advice_deinit(struct advice_list *list);
