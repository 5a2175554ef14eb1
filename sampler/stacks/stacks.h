/* From snapshots to named stacks in the recording. */
#pragma once

#include "sampler/code/code_names.h"
#include "sampler/stacks/code_map.h"
#include "sampler/stacks/python_frames.h"
#include "sampler/store/stack_tree.h"

struct native_frame {
	struct code_place *place;
	uint64_t end; /* of its part of the stack; 0 if that is not known */
};

/* Shared by all processes. */
struct stack_store {
	struct stack_tree *tree;
	struct code_modules modules;
	struct code_names names;
	struct python_store python;
	struct table thread_names; /* to the ids of locations */
	/* Of the last snapshot, the innermost first. */
	VEC(struct native_frame) walk;
	VEC(int64_t) locations;
	/* From the root of the tree to the last stack. */
	VEC(struct path_step) last_path;
};

/* One process's view. */
struct stack_reader {
	struct stack_store *store;
	struct code_map map;
	struct naming_queue names;
	/* Its `module_id` is set once Python has been found, which any snapshot may do. */
	struct python_process python;
	bool has_met_python;
	struct cgo_switch cgo; /* likewise, its `size` */
	uint64_t truncated, without_python;
};

void stack_store_init(struct stack_store *store, struct stack_tree *tree);
void stack_store_deinit(struct stack_store *store);
/* Looks for Python in the process. Deinit after a failure too. */
struct error *stack_reader_init(struct stack_reader *reader, struct stack_store *store,
				struct process *process);
void stack_reader_deinit(struct stack_reader *reader);

/*
 * Gives the id of the snapshot's stack: the thread's name, location 0 if outer frames are missing,
 * and then native and Python frames, without those of the agent and of CUPTI.
 */
struct error *stack_reader_add(struct stack_reader *reader, const struct snapshot *snapshot,
			       int64_t *stack_id_ret);
