/* The control flow of one code section, and the walk back from a wait to what it waits for. */
#pragma once

#include "cubin/control.h"
#include "cubin/cubin.h"

/* Instructions are numbered from 0, in the order of their offsets. */
struct flow_step {
	struct sass_control control;
	uint32_t block;	      /* the first instruction of its basic block */
	uint32_t first_edge;  /* the newest edge that leads here, plus one; 0 for none */
	uint32_t next_return; /* the first return from here on, or the number of steps */
	bool starts_function;
	bool calls_function; /* one in this section, whose returns lead to the next instruction */
};

struct flow_edge {
	uint32_t from, next_edge;
};

struct flow {
	VEC(struct flow_step) steps;
	VEC(struct flow_edge) edges;
	/* What all further walks, and the current one, may look at. */
	uint64_t visits_left, walk_visits_left;
	bool was_cut_short; /* the last walk, so there may be causes further back */
};

static inline const struct flow_edge *flow_edge_at(const struct flow *flow, uint32_t place)
{
	return place ? &flow->edges.items[place - 1] : NULL;
}

#define flow_each_predecessor(edge, flow, number)                                                  \
	for (const struct flow_edge *edge =                                                        \
		     flow_edge_at(flow, (flow)->steps.items[number].first_edge);                   \
	     (edge); (edge) = flow_edge_at(flow, (edge)->next_edge))

enum flow_wait {
	WAIT_LONG_SCOREBOARD,
	WAIT_SHORT_SCOREBOARD,
	WAIT_BARRIER,
	WAIT_FENCE,
};

typedef VEC(uint32_t) flow_numbers;

/* Deinit after a failure too. */
struct error *flow_init(struct flow *flow, const struct cubin *cubin,
			const struct cubin_function *owner);
void flow_deinit(struct flow *flow);

/*
 * Replaces `ret` with the instructions that `waiter` can have been waiting for, each once. There
 * are none if the code gives no cause for such a wait.
 */
struct error *flow_causes(struct flow *flow, uint32_t waiter, enum flow_wait wait,
			  flow_numbers *ret);
