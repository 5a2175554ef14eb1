/*
 * Findings about one kernel, ranked by the most that a fix could gain. docs/internals/gpu-code.md
 * has the model.
 */
#pragma once

#include "report/analysis/advice/evidence.h"
#include "report/analysis/advice/places.h"
#include "report/analysis/advice/step_shares.h"

enum {
	ADVICE_LEAST_PERCENT = 5
};

struct advice {
	enum topic topic;
	uint64_t samples, not_issued;
	bool estimated;
	/* The most that a fix could save, as a share of the kernel's time and of the step's. */
	double gain, step_gain;
	/*
	 * The part of `step_gain` that is open to the user: none without a remedy. Memory's
	 * bandwidth may be used up, so its waits count only as far as the kernel's other work can
	 * overlap them.
	 */
	double open_step_gain;
	bool is_hidden;	     /* its gain is too small for a remedy */
	const char *bound;   /* the gains in words */
	const char *meaning; /* the topic's, with this kernel's facts */
	const char *remedy;  /* "" where the evidence supports none */
	struct advice_place places[ADVICE_PLACES];
	size_t place_count;
};

struct advice_list {
	VEC(struct advice) findings; /* the largest gain first */
	const char *note;	     /* why there are none, or NULL */
	const char *caveat;	     /* about their bounds, or NULL */
	enum language language;
	struct arena arena;
};

struct advice_sources {
	const struct blame *blame;
	const struct limits *limits;
	const struct kernel_loops *loops;
	const struct step_shares *shares;
};

/* Quotes the SASS text, so that should be there first. Deinit after a failure too. */
struct error *advice_init(struct advice_list *list, const struct advice_sources *sources);
void advice_deinit(struct advice_list *list);

/* How many times as fast something is without that share of its time; 0 if nothing is left. */
double speedup_of(double gain);
/* The first place, unless the finding is spread over the kernel or the place only names that. */
const struct advice_place *advice_main_place(const struct advice *advice,
					     const struct kernel *kernel);
