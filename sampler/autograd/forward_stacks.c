#include "sampler/autograd/forward_stacks.h"

#include "bpf/python_layout.h"
#include "bpf/snapshot_parts.h"
#include "sampler/autograd/landmarks.h"
#include "sampler/ipc/autograd_area.h"

struct node_origin {
	uint64_t node;
	uint32_t thread;
	/* What the launches before and after it have in common, or 0. */
	uint32_t around;
	struct forward_stack after;
};

struct python_position {
	uint64_t code, instruction;
};

struct last_launch {
	uint64_t next_node;
	uint32_t thread, launch;
	int64_t python_stack;
	VEC(struct python_position) positions; /* the outermost first */
};

void forward_stacks_deinit(struct forward_stacks *stacks)
{
	for (size_t i = 0; stacks->last_launches && i < AUTOGRAD_THREADS; i++)
		vec_free(&stacks->last_launches[i].positions);
	free(stacks->last_launches);
	free(stacks->nodes);
}

static struct python_position position_at(const struct snapshot *snapshot, size_t depth)
{
	const struct snapshot_python_frame *frame =
		&snapshot_python_frames(snapshot)[snapshot->python_frame_count - 1 - depth];
	/* Such a frame runs no code, and its members are not all set. */
	return frame->owner >= PYTHON_OWNED_BY_C
		       ? (struct python_position){ 0 }
		       : (struct python_position){ frame->code, frame->instruction };
}

/*
 * Whether the stacks part in a function that has moved on. Otherwise a loop may have left the
 * frames that they share and entered them again, and made nodes in between.
 */
static bool has_moved_on(const struct last_launch *last, const struct snapshot *snapshot)
{
	size_t count = snapshot->python_is_cut ? 0 : snapshot->python_frame_count;
	for (size_t depth = 0; depth < MIN(count, last->positions.count); depth++) {
		struct python_position was = last->positions.items[depth],
				       is = position_at(snapshot, depth);
		if (was.code != is.code || was.instruction != is.instruction)
			return was.code == is.code && was.instruction < is.instruction;
	}
	return false;
}

static struct error *keep_as_last(struct last_launch *last, const struct snapshot *snapshot,
				  int64_t python_stack)
{
	const struct snapshot_autograd *launch = &snapshot->autograd;
	*last = (struct last_launch){ launch->next_node, launch->thread, launch->launch,
				      python_stack, last->positions };
	last->positions.count = 0;
	for (size_t depth = 0; depth < snapshot->python_frame_count; depth++)
		TRY(vec_add(&last->positions, position_at(snapshot, depth)));
	return NULL;
}

static struct node_origin *place_node(struct forward_stacks *stacks, uint32_t thread, uint64_t node,
				      int64_t around)
{
	struct node_origin *origin = &stacks->nodes[autograd_slot(thread, node)];
	*origin = (struct node_origin){ node, thread, (uint32_t)around };
	return origin;
}

struct error *forward_stacks_add(struct forward_stacks *stacks, const struct snapshot *snapshot,
				 struct forward_stack stack, int64_t python_stack)
{
	const struct snapshot_autograd *launch = &snapshot->autograd;
	if (!stacks->nodes) {
		TRY_ALLOC(stacks->last_launches =
				  calloc(AUTOGRAD_THREADS, sizeof(*stacks->last_launches)));
		TRY_ALLOC(stacks->nodes = calloc((size_t)AUTOGRAD_THREADS * AUTOGRAD_NODES,
						 sizeof(*stacks->nodes)));
	}
	struct last_launch *last = &stacks->last_launches[launch->thread % AUTOGRAD_THREADS];
	uint64_t made = launch->next_node - last->next_node;
	int64_t around = 0;
	if (last->thread == launch->thread && last->launch + 1 == launch->launch &&
	    made <= AUTOGRAD_LONGEST_GAP + 1 && has_moved_on(last, snapshot))
		around = stack_tree_common(stacks->tree, last->python_stack, python_stack);
	for (uint64_t i = 0; around && i < made; i++)
		place_node(stacks, launch->thread, last->next_node + i, around);
	if (launch->flags & AUTOGRAD_AFTER_NEW_NODE)
		place_node(stacks, launch->thread, launch->next_node - 1, around)->after = stack;
	return keep_as_last(last, snapshot, python_stack);
}

static bool has_operator_for(const char *operators, const char *node_class)
{
	for (const char *end; operators && (end = strchr(operators, ' ')); operators = end + 1) {
		if (operator_makes_class(operators, (size_t)(end - operators), node_class))
			return true;
	}
	return false;
}

/* The launch after a node need not be of its operator: a view launches nothing. */
int64_t forward_stacks_find(const struct forward_stacks *stacks,
			    const struct snapshot_autograd *launch, const char *node_class)
{
	if (!stacks->nodes || !(launch->flags & AUTOGRAD_HAS_NODE))
		return 0;
	const struct node_origin *origin =
		&stacks->nodes[autograd_slot(launch->node_thread, launch->node)];
	if (origin->node != launch->node || origin->thread != launch->node_thread)
		return 0;
	if (launch->flags & AUTOGRAD_PYTHON_NODE)
		return origin->after.of_python_function ?: origin->around;
	if (starts_with(node_class, "CppNode<"))
		return origin->after.of_native_function ?: origin->around;
	return has_operator_for(origin->after.operators, node_class) ? origin->after.of_operator
								     : origin->around;
}
