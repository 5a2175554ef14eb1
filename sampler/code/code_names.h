/*
 * Gives the recording's locations their frames. One library's debug information can take many
 * seconds to read, in which snapshots would be lost, so a thread of its own does that.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "sampler/code/code_modules.h"

typedef VEC(struct naming_job *) naming_jobs;

/* Shared by all processes. All zeroes but the session is ready. */
struct code_names {
	struct session *session;
	bool is_hurried; /* debug information is read only where that is quick */
	struct table locations;
	size_t unwritten; /* jobs */
	naming_jobs in_writing;
	size_t written; /* of those */

	bool has_thread;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_news;
	/* Under the lock. `gives_up_at` is 0 until the end is near. */
	naming_jobs asked, answered;
	uint64_t gives_up_at;
	atomic_bool is_closing;
};

/* Before the modules. */
void code_names_deinit(struct code_names *names);
/* Each round: writes frames that have been found, for a few milliseconds. It never waits. */
struct error *code_names_write(struct code_names *names);
/* Before the last commit: waits for all frames, though only a while for downloads. */
struct error *code_names_finish(struct code_names *names);

/*
 * One process's way to ask. Debug files and sources are opened with its rights, also after it has
 * ended. All zeroes but the first two is ready.
 */
struct naming_queue {
	struct code_names *names;
	const struct process *process;
	struct naming_origin *origin;
};

void naming_queue_deinit(struct naming_queue *queue);
/*
 * `address` is the file's own, or the process's for generated code. `version` tells apart the
 * generated code that has been at one address.
 */
struct error *naming_queue_add(struct naming_queue *queue, const struct code_module *module,
			       uint64_t address, uint64_t version, enum frame_role role,
			       int64_t *location_id_ret);
