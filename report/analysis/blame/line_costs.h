/*
 * A kernel's samples by source line, for the tables of `annotate` and for `diff`. An instruction
 * counts for the innermost of the user's lines, and a compiler routine for those of its calls.
 */
#pragma once

#include "report/analysis/blame/blame.h"

struct line_cost {
	const struct frame *frame; /* without a line, it stands for a function that has none */
	uint64_t waited, blamed;
	bool is_waited_estimated, is_blame_estimated;
};

enum line_role {
	OWN_LINES,     /* these sum to the kernel's samples, in both views */
	CALLING_LINES, /* the lines further out, which call the user's functions */
};

typedef VEC(struct line_cost) line_costs;

/* Those with samples in either view, the largest first. */
struct error *line_costs_find(const struct blame *blame, enum line_role role, line_costs *ret);
/* Of one instruction, without a frame. */
struct line_cost line_cost_of(const struct site *site);
void line_cost_add(struct line_cost *sum, const struct line_cost *part);
