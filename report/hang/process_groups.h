/* Sorts the processes of a hung job into groups that stand alike (docs/internals/hangs.md). */
#pragma once

#include "report/hang/thread_likeness.h"

/* In the order in which they are shown. */
enum process_role {
	PROCESS_WORKER, /* it uses CUDA, or is a rank */
	PROCESS_HELPER,
	PROCESS_LAUNCHER, /* the parent of others, and no worker */
};

struct standing_process {
	int64_t pid, parent_pid;
	const char *command, *rank;
	size_t file;
	bool uses_cuda;
	enum process_role role;
	VEC(struct standing_thread) threads; /* the main one first */
};

struct process_group {
	VEC(const struct standing_process *) members;
	enum process_role role; /* the first that any of them has */
	/* The processes, also of other groups, whose main thread stands as these do. */
	size_t like_main_threads;
	/* The frames that its main thread shares with that of most processes. */
	size_t shared_frames;
};

/* All zeroes is empty. */
struct process_groups {
	struct profile profile; /* holds the frames and the warnings */
	VEC(struct standing_process) processes;
	VEC(struct process_group) groups; /* the odd one first */
};

/* From recordings that have the table thread_stack. `paths` ends with NULL. */
struct error *process_groups_load(struct process_groups *groups, const char *const *paths);
void process_groups_deinit(struct process_groups *groups);
