/*
 * A marker is a kernel whose returns divide a GPU's work into stretches. The recorder sums those
 * for every kernel; this chooses the one whose stretches are the job's steps.
 */
#pragma once

#include <regex.h>

#include "report/steps/step_hints.h"

struct marker {
	const struct shape_row *shape;
	/* Those within --time, by slice, and a bit for each that holds steady steps. */
	const struct step_sum_row *rows;
	size_t row_count, first_steady;
	uint64_t steady;
	struct step_sum_row sum; /* of the steady rows */
	bool is_optimizers;
};

struct marker_search {
	const struct recording *recording;
	const struct step_hints *hints;
	int64_t gpu_id;
	const regex_t *pattern; /* if not NULL, a kernel that matches need not be regular */
};

/* Gives all zeroes if the GPU has no steady step. */
struct error *marker_choose(const struct marker_search *search, struct marker *ret);
/* Whether the kernel's name or symbol matches. */
bool marker_matches(const regex_t *pattern, const struct kernel_row *kernel);
