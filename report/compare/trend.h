/* Time per launch over many runs, with the steps that stand out from the runs before them. */
#pragma once

#include "report/compare/timings.h"

enum {
	/* So many runs must come before one that is judged. */
	TREND_WARM_UP = 2
};

enum step {
	STEP_NONE,
	STEP_SLOWER,
	STEP_FASTER,
	STEP_RESIZED, /* other numbers of threads: the series starts anew */
};

struct trend_point {
	size_t run;
	struct measure mean;
	double launches, threads, share; /* threads per launch; the share of its run's time */
	struct shape shape;
	size_t shape_count;
	bool is_estimate;
	/* What the earlier runs led one to expect, and the margin of its logarithm; or 0. */
	double baseline, margin;
	enum step step;
};

/* A kernel with one shape, or with its lesser shapes together, on one model of GPU. */
struct trend_series {
	struct timing_key key;
	size_t shape_count;
	VEC(struct trend_point) points;
	double share; /* the largest in any run */
	bool is_communication;
	bool has_ended; /* the latest run on its model lacks it */
	/* The step up that the latest run has not come back from, or NULL. */
	const struct trend_point *regression;
};

/* Sets the steps and the regression. Each point is a false alarm with at most that chance. */
void trend_judge(struct trend_series *series, double chance);

/* What is kept of a timing when its run is closed. */
struct trend_sample {
	struct timing timing;
	double share;
};

struct trend_run {
	const char *path, *label, *started;
	size_t position; /* among the arguments */
	json_t *run_metadata;
	VEC(struct trend_sample) samples;
	struct table models; /* of its GPUs, whatever the filter keeps; none without kernel times */
};

struct trend {
	const char *filters;		   /* as they were typed; NULL without any */
	VEC(struct trend_run) runs;	   /* the oldest first */
	VEC(struct trend_series *) series; /* regressions first, then by share */
	size_t left_out;		   /* series of kernels below the least share */
	struct profile notes;		   /* only for its warnings */
	struct readers readers;		   /* of all runs */
	struct table series_table, names;
};

/* `paths` ends with NULL. Deinit after a failure too. */
struct error *trend_init(struct trend *trend, const char *const *paths, const struct filter *filter,
			 double min_share);
void trend_deinit(struct trend *trend);

json_t *trend_json(const struct trend *trend);
/* The regressions that last, or a line that says that there are none. */
void trend_print(const struct trend *trend, FILE *out);
