/*
 * A process's environment as getenv would see it now. /proc/PID/environ shows only the bytes that
 * it started with: setenv does not change them, and setproctitle overwrites them.
 *
 * It may hold secrets. Only numbers and hashes may go from it into a recording.
 */
#pragma once

#include "sampler/os/process.h"

struct environment {
	struct bytes text; /* NAME=VALUE, each followed by a zero */
	bool is_live;	   /* else it is /proc/PID/environ */
};

static inline void environment_deinit(struct environment *environment)
{
	bytes_deinit(&environment->text);
}

#define AUTO_ENVIRONMENT CLEANUP(environment_deinit)

#define environment_each(assignment, environment)                                                  \
	for (const char *assignment = (environment)->text.data;                                    \
	     (assignment) && (assignment) < (environment)->text.data + (environment)->text.size;   \
	     (assignment) += strlen(assignment) + 1)

/* Where the process's libc keeps the address of `environ`, or 0. It holds until an exec. */
uint64_t environment_locate(const struct process *process);
/* Settles for /proc/PID/environ where the memory cannot be read. Deinit after a failure too. */
struct error *environment_read_at(const struct process *process, uint64_t location,
				  struct environment *ret);
/* Both steps. */
struct error *environment_read(const struct process *process, struct environment *ret);

/* NULL if it is not set. An `environment` of NULL is our own. */
const char *environment_get(const struct environment *environment, const char *name);
