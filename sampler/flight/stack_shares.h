/* Where each thread usually is: the share of its time that it has spent under each stack. */
#pragma once

#include "sampler/store/stack_tree.h"

struct thread_key {
	uint32_t process_id, thread;
};

/* All zeroes but the tree is ready. When it is full, it starts afresh. */
struct stack_shares {
	const struct stack_tree *tree;
	struct table nodes;
};

void stack_shares_deinit(struct stack_shares *shares);
struct error *stack_shares_add_blocked(struct stack_shares *shares, struct thread_key thread,
				       int64_t stack_id, uint64_t ns);
/* Polls say for how long a thread was running or ready to, and CPU samples say where. */
struct error *stack_shares_add_running(struct stack_shares *shares, struct thread_key thread,
				       uint64_t ns);
struct error *stack_shares_add_sample(struct stack_shares *shares, struct thread_key thread,
				      int64_t stack_id);
/*
 * Leaves out `without_ns` of the time under that stack, and gives 0 if little else is known. Stack
 * 0 stands for running, wherever that is.
 */
double stack_share(const struct stack_shares *shares, struct thread_key thread, int64_t stack_id,
		   uint64_t without_ns);
