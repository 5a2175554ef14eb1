/* Numbers in a process's files stat and status. */
#pragma once

#include "sampler/os/process.h"

/* As proc(5) numbers them. */
enum stat_field {
	STAT_START_TIME = 22,
	STAT_EXIT_CODE = 52
};

/* Gives false, and 0, once the process has been waited for. */
bool process_stat_number(const struct process *process, enum stat_field field, long *ret);
/* The id that a process or thread knows itself by: the last of NSpid. 0 if there is none. */
uint32_t status_own_id(const struct bytes *status);
