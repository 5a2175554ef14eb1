/*
 * Divides each GPU's step among callers, modules and kernels, for both runs of a diff. Work that
 * overlaps shares its part of the step, so each of the three sums to the step.
 */
#pragma once

#include "report/analysis/label_tree.h"
#include "report/compare/diff/verdict.h"
#include "report/compare/timings.h"

enum step_part {
	PART_COMPUTE,
	PART_COMMUNICATION,
	PART_TRANSFER,
	PART_IDLE,
	STEP_PARTS
};

extern const char *const step_part_names[STEP_PARTS];

double step_part_ns(const struct step_parts *parts, enum step_part part);

enum breakdown {
	BREAKDOWN_PARTS,
	BREAKDOWN_RANKS,
	BREAKDOWN_CALLERS,
	BREAKDOWN_MODULES,
	BREAKDOWN_KERNELS,
	BREAKDOWNS
};

/* Callers are matched without their lines, which an edit moves. The strings are interned. */
struct step_item_key {
	const char *name, *file; /* the file's base name, or "" */
	const struct label_node *module;
	enum breakdown breakdown;
	enum step_part part; /* STEP_PARTS if it may hold several */
};

struct step_item {
	struct step_item_key key;
	/* Of a caller, in each run: the line that cost the most, and how much. */
	uint32_t line[SIDES];
	double line_ns[SIDES];
	bool is_estimate;
};

/* By the index of the item. What is missing at the end is 0. */
typedef VEC(double) step_amounts;

/* All zeroes is empty. */
struct step_costs {
	struct table items; /* of struct step_item */
	struct label_tree modules;
	VEC(step_amounts) gpus[SIDES]; /* in the order of the run's steps */

	/* Of the run that is being loaded. */
	struct charge_observer observer;
	const struct run *run;
	enum side side;
	bool without_communication;
	struct table *names, kernels, stacks;
};

/* Gives the observer that the load of `run` must call. */
const struct charge_observer *step_costs_begin(struct step_costs *costs, enum side side,
					       const struct run *run, bool without_communication,
					       struct table *names);
/* After that load. */
struct error *step_costs_end(struct step_costs *costs);
void step_costs_deinit(struct step_costs *costs);
