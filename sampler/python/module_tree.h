/*
 * Where the modules of one process stand in their models. It is read after a stack was taken, so a
 * module may have been freed by then, and its address reused. A place therefore counts only if it
 * was seen both before and after the stack, or if nothing has changed that could be taken for it.
 */
#pragma once

#include "sampler/python/module_search.h"

/* One place of a module. A shared module has several. */
struct module_node {
	struct module_node *parent; /* NULL for a model's root, which may get one later */
	const char *key;	    /* in its parent */
	const char *class_name;
	/* It has no known place. It stands for all such modules of its class that its parent calls.
	 */
	bool is_loose;

	/* Of a root: what holds it, or NULL; and once it is called, its number among live ones of
	 * its class. */
	const char *variable;
	unsigned number;
	bool has_namesake;

	/* For the caller. */
	int64_t location_id, frame_id;

	struct module_object module;
	struct module_node *next_at_address;
	bool has_children;
	/* Stacks from before the first time may show another module at its address. */
	uint64_t holds_from, placed_at, checked_at, explored_at, lost_at;
	uint64_t traded_at; /* of a root: when one of its modules last came under another key */
};

/* All zeroes but the heap of `classes` is ready. */
struct module_tree {
	struct module_classes classes;
	struct arena arena;
	VEC(struct module_node *) nodes, roots;
	struct table by_address, loose, retries;
	/* When the whole was last read, and when a module that has a parent was last found or lost.
	 */
	uint64_t explored_at, grown_at, shrunk_at;
	/* The time that exploring has taken is made up for at this time. */
	uint64_t rested_at;
	/* Set when a root gets a parent or a namesake. The caller clears it. */
	bool has_new_names;
	/* Calls whose place is in doubt, and those of live modules that could not be read. */
	uint64_t doubts, failures;
};

void module_tree_deinit(struct module_tree *tree);
/* Between snapshots. Forgets all nodes if there are too many, as in a program that keeps making
 * models. */
void module_tree_trim(struct module_tree *tree);
struct module_node *module_root_of(struct module_node *node);

/*
 * The node of a module that a snapshot shows as called, below the call of `caller`, which may be
 * NULL. A wrapper has the node of what it wraps. Gives NULL for an object that is no module.
 */
struct error *module_tree_find(struct module_tree *tree, const struct snapshot *snapshot,
			       struct module_object called, struct module_node *caller,
			       struct module_node **ret);
