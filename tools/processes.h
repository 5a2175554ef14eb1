/* What the commands that look at running processes share. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/vec.h"

typedef VEC(pid_t) pid_list;

/* Appends those of "PID[,PID...]" that are new. */
bool parse_pids(pid_list *pids, const char *text);
/* We keep each mapped library of each target open. A command that is started later inherits this.
 */
void allow_many_files(void);
