/* The frames of PyTorch's modules: which of Python's frames are calls of one, and their rows. */
#pragma once

#include "sampler/python/module_tree.h"
#include "sampler/store/stack_tree.h"

/* What a function means if its first argument is a module. */
enum function_kind {
	FUNCTION_PLAIN,
	/* Module._call_impl and its kin, whose place the module's frame takes. */
	FUNCTION_CALL,
	/* forward or __call__, which may be called directly. */
	FUNCTION_FORWARD,
	/* Such as generate, or a hook. */
	FUNCTION_METHOD,
	/* Such as __init__ or to. Neither it nor the methods that it uses are the model's work. */
	FUNCTION_UPKEEP
};

/* `name` is qualified where that is known. */
enum function_kind function_kind_of(const char *name, const char *file);

/* The way through one snapshot's frames, from the outermost on. It starts with all but the first
 * three zero. */
struct module_walk {
	struct module_tree *modules;
	struct stack_tree *stacks;
	const struct snapshot *snapshot;

	struct module_node *current;
	bool is_in_upkeep, is_in_known_call;
	bool lacks_a_call;
};

struct module_step {
	int64_t location_id; /* of a module's frame, which stands above the function's; or 0 */
	bool hides_function;
};

/* `argument` is the frame's first, or all zeroes. */
struct error *module_walk_step(struct module_walk *walk, enum function_kind kind,
			       struct module_object argument, struct module_step *ret);
/* After the last step. Rewrites the rows of the modules whose names have changed. */
void module_walk_end(struct module_walk *walk);
