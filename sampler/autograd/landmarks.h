/* The functions of PyTorch by which a stack is cut and checked, found by their symbols. */
#pragma once

#include "sampler/stacks/code_map.h"

enum landmark_kind {
	LANDMARK_NONE,
	LANDMARK_OPERATOR,	  /* a call of one of ATen's operators */
	LANDMARK_PYTHON_FUNCTION, /* makes the node of a torch.autograd.Function, and runs its
				     forward */
	LANDMARK_NATIVE_FUNCTION, /* the same for a torch::autograd::Function */
	LANDMARK_EVALUATION,	  /* the engine runs a node and its hooks */
	LANDMARK_ACCUMULATION,
};

struct landmark {
	uint64_t address, size;
	enum landmark_kind kind;
	const char *name; /* of an operator, with its overload: add_Tensor */
};

/* All zeroes is ready. */
struct landmarks {
	struct table modules, names;
};

void landmarks_deinit(struct landmarks *landmarks);
/* Never gives NULL. A module's symbols are searched once. */
struct error *landmarks_find(struct landmarks *landmarks, const struct code_place *place,
			     const struct landmark **ret);
/* Whether nodes of a class, such as NativeLayerNormBackward0, come from an operator of that name.
 */
bool operator_makes_class(const char *name, size_t name_length, const char *node_class);
