/*
 * Shares the stacks that --overhead allows among shapes. It follows GPU time: a budget spread by
 * launch count would miss a rare heavy kernel among many tiny ones.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is a shape that has not been launched. */
struct shape_demand {
	/* The caller adds to these; they fade with time. */
	double launches, timed_launches, time_ns, squared_ns;
	/* The plan: take a stack with probability 2^-level. */
	uint32_t level;
	double expected_stacks_per_second;

	double seconds, weight, grant;
};

/*
 * `seconds` have passed since the last plan. Chances are powers of two, which leaves a third of the
 * budget unused, unless it `uses_all`. Then a shape whose durations vary also gets more.
 */
void budget_plan(struct shape_demand *shapes, size_t count, double seconds,
		 double stacks_per_second, bool uses_all);
