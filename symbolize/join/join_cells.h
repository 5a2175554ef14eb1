/* The cells of a recording, as join_cells.c works them out for the whole of its time. */
#pragma once

#include "symbolize/join/join_state.h"

/* The launches of one cell for which one stack, as users see it, was taken. */
struct witness {
	const struct path *stack;
	uint64_t launches;
	double time_ns; /* with what its launches stand for */
};

struct cell {
	double scaled_ns;
	const struct cell_row *row; /* NULL for a cell without launches */
	const struct shape_row *shape;
	struct sample_pool *pool;
	const struct cell_sum_row *sums, *sums_end;
	VEC(struct witness) witnesses;
	/* The cell whose stacks split it: itself or, if it drew none, one that differs in its
	 * level. */
	const struct cell *lender;
	uint64_t launches, witnessed, time_ns, running_ns;
	uint64_t kept_launches; /* by --time */
	/* After scaling. */
	uint64_t totals[METRIC_COUNT];
	bool scaled;
	/* Its part of the samples rests on launch counts alone, so no interval can be given. */
	bool guessed;
};

/*
 * Charges the same again for each slice. `cells` go by their ids, and
 * `stacks` by the rows of cell_sum, with NULL for stack 0.
 */
struct error *join_slices(struct join *join, const struct cell *cells,
			  const struct path *const *stacks);
