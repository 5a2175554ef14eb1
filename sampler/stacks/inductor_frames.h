/* The frames that a line of Inductor's wrapper stands for: the model's lines, and operators. */
#pragma once

#include "sampler/store/session.h"

/* Shared by all processes, since a wrapper's name is a hash of its text. All zeroes is ready. */
struct inductor_store {
	struct table wrappers;	    /* from path to struct known_wrapper */
	struct table entries;	    /* from a wrapper's key to the path of its entry in the cache */
	struct table seen_entries;  /* the keys are their paths */
	uint64_t visits, search_ns; /* what the searches for entries have taken */
};

void inductor_store_deinit(struct inductor_store *store);
/*
 * Call it after the frame of a new Python location was written. If `file` is a wrapper that calls a
 * kernel on that line, this writes further frames, as if they were inlined there.
 */
struct error *inductor_add_frames(struct inductor_store *store, struct session *session,
				  const struct process *process, int64_t location_id,
				  const char *file, uint32_t line);
