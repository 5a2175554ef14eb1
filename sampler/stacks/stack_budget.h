/*
 * Shares the stacks that --overhead allows among shapes. It follows GPU time: a budget spread by
 * launch count would miss a rare heavy kernel among many tiny ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zeroes is a shape that has not been launched. */
struct shape_demand {
	/* The caller adds to these; they fade with time. */
	double launches, timed_launches, time_ns;
	/* The worth of the launches in backward that need a stack of this shape to be linked. */
	double backward_worth;
	/* The plan: take a stack with probability 2^-level. */
	uint32_t level;
	double expected_stacks_per_second;
	double worth; /* the part of a second's budget that is meant for one launch */

	double seconds, weight, grant;
};

/* `seconds` have passed since the last plan. */
void budget_plan(struct shape_demand *shapes, size_t count, double seconds,
		 double stacks_per_second);
