/* How a process that is not our child has ended, as far as the kernel tells. */
#pragma once

#include "sampler/os/process.h"

struct process_end {
	enum {
		END_NOT_YET,
		END_BY_EXEC,
		END_PERHAPS_BY_EXEC, /* one of those two */
		END_WITH_STATUS,
		END_UNKNOWN, /* it has ended, and its parent alone knows how */
	} kind;
	int status; /* as wait gives it */
};

/* A descriptor for process_end_of, or -1. It must be opened while the process lives. */
int process_end_watch(const struct process *process);
struct process_end process_end_of(const struct process *process, int watch);
