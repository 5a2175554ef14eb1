/* Puts the stack of a launch in PyTorch's backward under the forward stack that made its node. */
#pragma once

#include "sampler/autograd/forward_stacks.h"
#include "sampler/autograd/landmarks.h"
#include "sampler/ipc/autograd_area.h"
#include "sampler/stacks/stacks.h"

/* One for a process. All zeroes is one that does nothing. */
struct backward_linker {
	struct stack_reader *reader;
	struct autograd_area *area;
	bool has_met_pytorch, has_met_backward, has_told_of_obstacle;
	struct error *obstacle;
	struct landmarks landmarks;
	struct forward_stacks forward;
	struct table classes, operator_lists;
	/* Of the last stack, the outermost first. */
	VEC(struct marked_frame) frames;
	int32_t offered_stacks;
	uint64_t backward_stacks, unlinked_stacks;
};

void backward_linker_deinit(struct backward_linker *linker);
/* Tells the agent of PyTorch, if the process has loaded it. A later one is noticed in a stack. */
struct error *backward_linker_init(struct backward_linker *linker, struct stack_reader *reader,
				   struct autograd_area *area);
/* For each snapshot of the agent's, in their order, just after the reader has made `*stack_id` of
 * it. */
struct error *backward_linker_add(struct backward_linker *linker, const struct snapshot *snapshot,
				  int64_t *stack_id);
/* After each plan: lets the agent take that many stacks. Gives those that are still unspent. */
double backward_linker_offer(struct backward_linker *linker, double stacks);
/* Before each commit. */
struct error *backward_linker_settle(struct backward_linker *linker, struct session *session);
