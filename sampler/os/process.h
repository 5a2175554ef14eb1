/* A process seen through /proc. Its files are reached through its own root, and with its rights. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/vec.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* the inode is 0 for anonymous memory */
	bool executable;
	const char *path; /* may be empty */
};

struct process {
	pid_t pid;
	int folder_fd, root_fd; /* the root outlives the process */
	int maps_fd;		/* it keeps to the program that ran when it was opened */
	uid_t user;
	gid_t group;
	VEC(gid_t) groups;
	uint64_t capabilities;
	char *working_folder;	      /* when it was opened; NULL if unknown */
	struct bytes arguments;	      /* with any secrets: store/processes.c masks them */
	VEC(struct mapping) mappings; /* in rising order */
	struct bytes maps_text;
};

/* For one that may get a deinit without an init. */
#define NO_PROCESS ((struct process){ .folder_fd = -1, .root_fd = -1, .maps_fd = -1 })

/* Deinit after a failure too. */
struct error *process_init(struct process *process, pid_t pid);
void process_deinit(struct process *process);
/* All that process_open_file needs, which outlasts the original. Deinit after a failure too. */
struct error *process_copy_rights(const struct process *process, struct process *ret);

/* Invalidates all mappings. Once the process has ended, or runs another program, the last ones
 * stay. */
struct error *process_refresh_mappings(struct process *process);
/* False once it has ended, or has executed another. */
bool process_runs_same_program(const struct process *process);
/* That, and as the same user: its files are read with the rights that it had when it was opened. */
bool process_is_as_opened(const struct process *process);
const struct mapping *process_mapping_at(const struct process *process, uint64_t address);
/* The first executable mapping of a file whose name starts with `prefix`, or NULL. */
const struct mapping *process_find_library(const struct process *process, const char *prefix);

/* These give a descriptor of a regular file that is not empty, or -1. */
int process_open_mapping(const struct process *process, const struct mapping *mapping);
int process_open_file(const struct process *process, const char *path);
/* A descriptor for listing a folder, or -1. */
int process_open_folder(const struct process *process, const char *path);

/* Reads a file of the process's folder in /proc. */
PRINTF_LIKE(3, 4)
struct error *process_read(const struct process *process, struct bytes *ret, const char *format,
			   ...);
/* The text after "name:" in a status file, or "". It runs on to the end of the file. */
const char *status_field(const struct bytes *status, const char *name);
/* Gives no bytes for a process that has gone. */
void read_process_status(pid_t pid, struct bytes *ret);
bool process_descends_from(pid_t pid, pid_t ancestor);
