/*
 * The native frames of a snapshot, from the innermost on. Code without an unwind table takes a
 * guess, and the frames beyond a guess count only once the tables have borne it out.
 */
#pragma once

#include "bpf/snapshot.h"
#include "sampler/stacks/code_map.h"

struct native_walk {
	struct code_map *map;
	const struct snapshot *snapshot;

	/* Of the frame at hand. `place` is NULL after the last. */
	struct code_place *place;
	uint64_t address; /* in the process */
	uint64_t end;	  /* of its part of the stack; 0 if that is not known */
	/* How many of the frames so far are certain, and whether they reach the thread's start. */
	size_t certain;
	bool is_complete;

	struct unwind_state state;
	size_t count;
	unsigned proofs_needed;
};

struct native_walk native_walk_begin(struct code_map *map, const struct snapshot *snapshot);
struct error *native_walk_next(struct native_walk *walk);
