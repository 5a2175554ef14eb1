/* What /proc says of one thread at this moment. Reading it neither stops nor signals the thread. */
#pragma once

#include "profile/stretch_events.h"
#include "sampler/os/process.h"

enum {
	NO_SYSTEM_CALL = -1
};

struct thread_view {
	pid_t id; /* as the reader sees it */
	/* HOST_RUNNING also if it waits for a CPU: `cpu_ns` tells the two apart over time. */
	enum host_state state;
	/* The rest of its registers is unknown. These are 0 while it runs, or without the rights.
	 */
	uint64_t sp, ip;
	long system_call;
	uint64_t arguments[6];
	/* Since its start; 0 on a kernel without these statistics. */
	uint64_t cpu_ns, timeslices;
};

struct thread_identity {
	uint32_t own_id; /* in its own pid namespace */
	char name[16];
	bool is_stopped; /* by a signal or a debugger */
};

/* These give false for a thread that has ended. The first is the cheaper. */
bool thread_view_read(const struct process *process, pid_t id, struct thread_view *ret);
bool thread_identity_read(const struct process *process, pid_t id, struct thread_identity *ret);
/* Whether it was blocked at both moments, and has not run in between. */
bool thread_view_is_unchanged(const struct thread_view *before, const struct thread_view *now);
