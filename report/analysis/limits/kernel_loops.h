/* The loops in which a kernel was sampled, with their samples and their lines. */
#pragma once

#include "cubin/loops.h"
#include "symbolize/join/profile.h"

struct kernel_loop {
	const struct kernel_loop *parent;  /* or NULL */
	const struct instruction *example; /* one of its section, for its function and its code */
	unsigned number;		   /* from 1, in the order of the kernel's list */
	unsigned depth;			   /* 1 for an outermost loop */
	uint32_t length;		   /* in instructions, with those of inner loops */
	/* Offsets. Other code may lie between the first instruction and the last. */
	uint64_t header, first, last;
	/* Where warps waited: with inner loops and the compiler's routines, but no other calls. */
	uint64_t samples, not_issued;
	uint64_t own_samples; /* without inner loops */
	bool estimated;
	/* The user's lines that it spans. NULL where it has none, or only a library's. */
	const char *file;
	uint32_t first_line, last_line;
	const char *label; /* "train.cu:12-19", or else "0x0120-0x0200" */
};

/* All zeroes is empty. */
struct kernel_loops {
	/* Those with samples, by section and offset, and each before those within it. */
	VEC(struct kernel_loop *) list;
	struct table sections;
	struct arena arena;
};

struct loop_cost {
	uint64_t samples, not_issued;
	bool estimated;
};

void loop_cost_add(struct loop_cost *cost, const struct instruction *instruction);

/* Adds the section of `example`, which must have a cubin, and whose flow `flow` is. */
struct error *kernel_loops_add(struct kernel_loops *loops, struct profile *profile,
			       const struct kernel *kernel, const struct instruction *example,
			       const struct flow *flow);
/* After the last section: counts a call's part of a routine for the loops around the call. */
void kernel_loops_add_call(struct kernel_loops *loops, const struct instruction *call,
			   struct loop_cost cost);
void kernel_loops_deinit(struct kernel_loops *loops);

/* The innermost loop with samples around an instruction, or NULL. */
const struct kernel_loop *kernel_loop_at(const struct kernel_loops *loops,
					 const struct instruction *instruction);
/* Whether `inner`, which may be NULL, is `outer` or lies within it. */
bool kernel_loop_contains(const struct kernel_loop *outer, const struct kernel_loop *inner);
