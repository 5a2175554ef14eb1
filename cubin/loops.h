/* The loops in the control flow of one code section. */
#pragma once

#include "cubin/flow.h"

enum {
	NO_LOOP = -1,
	/* Loops within so many others count as part of those. */
	DEEPEST_LOOP = 32
};

/*
 * All the cycles through one header. Instructions are numbered as in the flow. A function that the
 * loop calls is no part of it.
 */
struct loop {
	uint32_t header;
	uint32_t latch;	      /* the last instruction that leads back to the header */
	uint32_t first, last; /* other code may lie between them */
	uint32_t length;      /* its instructions, with those of inner loops */
	uint32_t depth;	      /* 1 for an outermost loop */
	int32_t parent;	      /* an index into the list, or NO_LOOP */
};

struct loops {
	VEC(struct loop) list; /* a loop comes before those within it */
	int32_t *innermost;    /* for each instruction: an index into the list, or NO_LOOP */
};

/* Deinit after a failure too. */
struct error *loops_init(struct loops *loops, const struct flow *flow);
void loops_deinit(struct loops *loops);
