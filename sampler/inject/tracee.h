/*
 * One thread under ptrace. Where a call fails, the thread may still be attached: the kernel lets it
 * go, unharmed, when the tracing thread ends.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum stop_kind {
	STOP_TIMED_OUT,
	STOP_GONE, /* it ended, or the whole process was stopped */
	STOP_INTERRUPTED,
	STOP_SYSCALL,
	STOP_SIGNAL,
};

struct stop {
	enum stop_kind kind;
	int signal;
};

/* The thread keeps running. */
struct error *tracee_seize(pid_t tid);
/* `deadline` is on the monotonic clock. */
struct stop tracee_wait(pid_t tid, uint64_t deadline);
/* Lets a thread go on, until its next system call if `to_syscall` is set. */
bool tracee_resume(pid_t tid, bool to_syscall, int signal);
/* Brings a thread to STOP_INTERRUPTED, passing its signals on. `stopped` says that it is in a stop.
 */
bool tracee_interrupt(pid_t tid, bool stopped);
/* From a stop. A signal that the thread was about to take is dropped. */
void tracee_detach(pid_t tid);
/* The error for a thread that did not come to the stop that was expected. */
NEVER_NULL struct error *tracee_lost(void);
