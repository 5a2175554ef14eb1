/* A metric summed by the modules of PyTorch models, by NVTX ranges or by operators, as a tree. */
#pragma once

#include "symbolize/join/model/modules.h"

/* The top-level nodes of what has no module or range. With these, a tree holds the whole total. */
#define OUTSIDE_MODULES "[outside modules]"
#define OUTSIDE_RANGES "[outside ranges]"
#define OUTSIDE_OPERATORS "[outside operators]"

struct pass_amounts {
	struct amount all, forward, backward;
	struct amount recomputed; /* a part of `backward` */
};

void pass_amounts_add(struct pass_amounts *sum, const struct pass_amounts *part);

struct label_node {
	/* A module's path, or for a root its model's name; or a range's or an operator's name. */
	const char *name;
	const char *class_name; /* "" for a range, and a container that is never called */
	struct label_node *parent;
	const struct label_node *root; /* the top-level node above it, or itself */
	unsigned depth;
	bool is_rest; /* it is no module or range, but such as OUTSIDE_MODULES */
	struct pass_amounts own;
	uint64_t own_launches;

	/* The rest is set by label_tree_finish. */
	struct pass_amounts total; /* with all below it */
	/* Of `nodes`: the one of `merged` that holds it and its siblings in other layers. */
	struct label_node *merged;
	/* Its total over the median of those siblings'; 0 if they are too few. */
	double times_typical;
	bool is_slow; /* that ratio is large, matters to the whole and is beyond the noise */
	/* Of `merged`: how many nodes with a total it holds, and the largest of them. */
	size_t member_count;
	const struct label_node *largest;
};

/* All zeroes but the kind is an empty one. It keeps no pointer into a profile. */
struct label_tree {
	enum frame_kind kind; /* FRAME_MODULE, FRAME_RANGE or FRAME_OPERATOR */
	/* Both of struct label_node, each after its parent. In `merged`, numbers have become '*'.
	 */
	struct table nodes, merged;
	struct table class_names;
	uint64_t total;
};

/* The node that a stack is charged to. It and those above it are made if they are new. */
struct error *label_tree_node(struct label_tree *tree, const struct path *stack,
			      struct label_node **node_ret, enum pass *pass_ret);
struct error *label_tree_add(struct label_tree *tree, const struct path *stack,
			     struct amount amount, uint64_t launches);
/* Once, after the last addition. */
struct error *label_tree_finish(struct label_tree *tree);
/* Adds all that the profile has of a metric, and finishes. */
struct error *label_tree_sum(struct label_tree *tree, const struct profile *profile,
			     enum metric metric);
void label_tree_deinit(struct label_tree *tree);

/* Whether the tree has any module or range. */
bool label_tree_has_labels(const struct label_tree *tree);
