/* A program of our own that loads NVIDIA's libraries, and so may crash or hang. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct child_program {
	char *const *argv, *const *environment;
	/* They become its descriptors 0, 1, 2 and so on; -1 stands for /dev/null. It gets no
	 * others. */
	const int *fds;
	int fd_count;
	uint64_t patience_ns;
};

enum {
	CHILD_TIMED_OUT = -1
};

/* Starts it without a terminal. */
struct error *child_start(const struct child_program *program, pid_t *ret);
/* Kills and reaps it. One that is stuck in a driver is left behind after `patience_ns`. */
void child_kill(pid_t pid, uint64_t patience_ns);
/* Starts it, and waits. The status is that of waitpid, or CHILD_TIMED_OUT. */
struct error *child_run(const struct child_program *program, int *status_ret);
