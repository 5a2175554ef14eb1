/* What `gpusample annotate` prints. */
#pragma once

#include "report/analysis/analysis.h"
#include "report/output/json.h"

/* With `whole`, every instruction of the sampled functions, and not only those that matter. */
struct error *annotation_print(struct analysis *analysis, bool whole, FILE *out);
struct error *annotation_print_json(struct analysis *analysis, bool whole, FILE *out);

/* A kernel's findings, as an array. */
json_t *advice_json(const struct profile *profile, const struct kernel_analysis *kernel);

/* One of the user's lines, with the library code that was inlined into it. */
struct own_line {
	const struct frame *frame;
	uint64_t waited, blamed;
	bool is_waited_estimated, is_blame_estimated;
	const struct site *last_site; /* that was added */
};

enum line_role {
	OWN_LINES,     /* each instruction counts for the innermost of the user's lines */
	CALLING_LINES, /* and here for those further out, which call the user's functions */
};

typedef VEC(struct own_line) own_lines;

/* Those with samples in either view, the largest first. */
struct error *annotation_own_lines(const struct blame *blame, enum line_role role, own_lines *ret);
/* Makes a site for every instruction of a section that has a cubin, within `first` to `last`. */
struct error *annotation_add_range(struct blame *blame, struct blame_section *section,
				   uint64_t first, uint64_t last);
