/* The stacks of running processes, taken from outside and at once. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Writes a recording that holds the threads of these processes and of their descendants. */
struct error *dump_write(const pid_t *pids, size_t count, const char *path);
