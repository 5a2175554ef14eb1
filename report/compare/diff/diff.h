/* Two runs side by side. docs/internals/comparison.md says what is compared, and how. */
#pragma once

#include "report/compare/diff/step_diff.h"

/* The best that both runs allow. */
enum basis {
	TIME_PER_LAUNCH,
	SAMPLES_PER_LAUNCH,
	SAMPLES_ALONE,
};

/* A line's or a stall's part of its kernel's samples. */
struct shift {
	const char *name;
	const char *file, *source; /* of a line, or NULL; `source` is its text */
	uint32_t line;
	double samples[SIDES], share[SIDES];
	/* As a part of the kernel's cost before; 0 within the noise. */
	double change;
};

typedef VEC(struct shift) shift_list;

struct diff_kernel {
	const char *name;
	double share[SIDES]; /* of the run */
	/* The cost of the same launches after, over that before. Changes within the noise are left
	 * out. */
	double ratio;
	uint32_t registers[SIDES];
	VEC(const struct kernel *) sources[SIDES];
	shift_list lines,
		stalls; /* the largest change first; empty unless both runs have samples */
	size_t rank;	/* of its first row */
};

/* A kernel with one shape, or with all those that cannot be compared one by one. */
struct diff_row {
	struct timing_key key;
	size_t shape_count;
	struct diff_kernel *kernel;
	struct timing sides[SIDES];
	double value[SIDES]; /* 0 if there is none */
	double share[SIDES];
	double ratio; /* 0 without two values */
	/* Of the ratio's logarithm, and 0 if unknown: what a change must exceed to be significant,
	 */
	double margin;
	/* and the half-width of its 99% interval, without the floor. */
	double doubt;
	bool is_capped; /* the values are without what a few outliers add */
	enum verdict verdict;
};

struct diff {
	const char *filters; /* as they were typed; NULL without any */
	const char *paths[SIDES];
	const char *labels[SIDES]; /* "" without one */
	struct timings runs[SIDES];
	struct step_diff step;
	enum basis basis;
	enum metric metric;	     /* that shares are of */
	double scale[SIDES];	     /* brings samples to one interval */
	json_t *differences;	     /* from run_metadata_compare */
	struct profile notes;	     /* only for its warnings, which include those of both runs */
	VEC(struct diff_row *) rows; /* the largest change first */
	size_t left_out;	     /* rows of kernels below the least share */
	struct table kernels;	     /* from the interned name to struct diff_kernel */
	struct table row_table, row_of_timing, names;
	struct short_names kernel_names;
};

struct diff_request {
	const char *paths[SIDES];
	const struct filter *filter;
	const char *metric_name; /* "time", "samples", or NULL for the best there is */
	double min_share;
	/* Both paths are one run. AFTER is the ranks that the filter names, and BEFORE the others.
	 */
	bool is_of_ranks;
};

/* Deinit after a failure too. */
struct error *diff_init(struct diff *diff, const struct diff_request *request);
void diff_deinit(struct diff *diff);

/* The row that a timing of either run went into, or NULL. */
const struct diff_row *diff_row_of(const struct diff *diff, const struct timing *timing);
/* The row with that verdict whose change weighs most, or NULL. An unclear one must have grown. */
const struct diff_row *diff_worst_row(const struct diff *diff, enum verdict verdict);
PRINTF_LIKE(3, 4)
struct error *diff_warn(struct diff *diff, const char *remedy, const char *format, ...);

static inline bool diff_side_is_estimate(const struct diff *diff, const struct diff_row *row,
					 enum side side)
{
	return diff->basis == TIME_PER_LAUNCH && row->sides[side].is_estimate;
}

static inline bool diff_row_is_significant(const struct diff_row *row)
{
	return verdict_is_significant(row->verdict);
}

/* Of two views of one change: the smaller if they point the same way, and otherwise 0. */
static inline double change_agreed(double one, double other)
{
	if (one * other <= 0)
		return 0;
	return one > 0 ? MIN(one, other) : MAX(one, other);
}
