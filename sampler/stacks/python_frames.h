/* From the Python part of a snapshot to locations in the recording. */
#pragma once

#include "bpf/snapshot.h"
#include "sampler/python/module_frames.h"
#include "sampler/python/python_program.h"
#include "sampler/python/python_runtime.h"
#include "sampler/stacks/inductor_frames.h"

struct python_frame {
	int64_t location_id;
	/* An address within the native frame that runs this one; 0 if that is not known. */
	uint64_t anchor;
	/* It stands for a module's call or its forward, or its file is checkpoint*. */
	bool runs_forward;
};

/* Shared by all processes. All zeroes but the tree is ready. */
struct python_store {
	struct stack_tree *tree;
	struct table by_content, by_name; /* to locations */
	python_programs programs;
	VEC(struct python_call) calls;
	struct inductor_store inductor;
	VEC(struct snapshot_excerpt) excerpts;
	/* Of the last snapshot, the innermost first. */
	VEC(struct python_frame) frames;
	bool is_cut;		 /* outer frames are missing */
	const char *thread_name; /* NULL unless the program has chosen one */
};

/* One process's interpreter. */
struct python_process {
	const struct process *process;
	struct python_runtime runtime;	/* with the process's addresses */
	int64_t module_id;		/* 0 without Python */
	struct python_program *program; /* from the first snapshot on */
};

void python_store_deinit(struct python_store *store);
void python_process_deinit(struct python_process *python, struct python_store *store);
/* Sets `frames`, `is_cut` and `thread_name`. */
struct error *python_store_read(struct python_store *store, struct python_process *python,
				const struct snapshot *snapshot);
