/* The stacks that made autograd's latest nodes, by a node's thread and number. */
#pragma once

#include "bpf/snapshot.h"
#include "sampler/store/stack_tree.h"

/* What the stack of one launch says about the node that was made last before it. */
struct forward_stack {
	/* Each is cut where such a node would have been made. It is 0 if the stack shows none. */
	uint32_t of_operator, of_python_function, of_native_function;
	const char *operators; /* all that are under way, each followed by a space */
};

/* All zeroes but the tree is ready. */
struct forward_stacks {
	struct stack_tree *tree;
	struct node_origin *nodes;
	struct last_launch *last_launches;
};

void forward_stacks_deinit(struct forward_stacks *stacks);
/* `python_stack` is the launch's stack down to its innermost Python frame, or 0. */
struct error *forward_stacks_add(struct forward_stacks *stacks, const struct snapshot *snapshot,
				 struct forward_stack stack, int64_t python_stack);
/* 0 unless a stack is known to have made the node. `node_class` has no namespace of PyTorch's. */
int64_t forward_stacks_find(const struct forward_stacks *stacks,
			    const struct snapshot_autograd *launch, const char *node_class);
