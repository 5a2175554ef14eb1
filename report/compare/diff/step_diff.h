/* The steps of two runs side by side, and what explains their difference. */
#pragma once

#include "report/compare/diff/step_costs.h"
#include "report/compare/step_timing.h"

struct step_row {
	const char *name, *file; /* `file` is "" unless it is a caller with a line */
	uint32_t line;
	enum step_part part; /* STEP_PARTS if it may hold several */
	double ns[SIDES];
	bool is_estimate;
};

typedef VEC(struct step_row) step_rows;

static inline double step_row_change(const struct step_row *row)
{
	return row->ns[AFTER] - row->ns[BEFORE];
}

/* All zeroes is one with nothing to compare. */
struct step_diff {
	struct step_timing sides[SIDES];
	struct step_costs costs;
	/* Set before the load. */
	bool without_communication;
	const struct short_names *kernel_names;

	bool is_compared; /* both runs have a steady step; without that the rest is unset */
	enum verdict verdict;
	double ratio, margin, doubt; /* as in struct diff_row */
	bool waits_for_requests;
	/*
	 * Each sums to the step of either run, or is empty. Parts keep their order. In the others
	 * what explains most comes first, and a last row holds the rest.
	 */
	step_rows breakdowns[BREAKDOWNS];
	/*
	 * The rank that makes most of the change, or NULL. Callers, modules and kernels are then
	 * its own, since the other ranks would show nothing but their wait for it.
	 */
	const char *late_rank;
	/* In the part that changed most, the kernel that did, or for idle time the caller. */
	struct step_row cause;
};

/* After both runs have been loaded under `costs`. Deinit after a failure too. */
struct error *step_diff_compare(struct step_diff *step, const struct timings runs[SIDES],
				struct table *names);
void step_diff_deinit(struct step_diff *step);
