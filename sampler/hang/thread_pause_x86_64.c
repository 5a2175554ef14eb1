#include "sampler/hang/thread_pause.h"

#include <errno.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "sampler/inject/tracee.h"
#include "sampler/inject/tracer.h"

enum {
	/* ERESTARTNOHAND: the kernel makes the call again, unless a signal's handler runs. */
	RESTART_UNLESS_HANDLED = 514
};

struct pause {
	struct thread_copier *copier;
	struct thread_to_copy thread;
	uint64_t deadline;
	const struct snapshot *snapshot;
};

uint64_t thread_count_transfers(const struct process *process, pid_t id)
{
	AUTO_BYTES struct bytes status = { 0 }, io = { 0 };
	error_free(process_read(process, &status, "task/%d/status", id));
	error_free(process_read(process, &io, "task/%d/io", id));
	return strtoull(status_field(&status, "voluntary_ctxt_switches"), NULL, 10) +
	       strtoull(status_field(&io, "syscr"), NULL, 10) +
	       strtoull(status_field(&io, "syscw"), NULL, 10);
}

/* There is no detach: the tracer's end lets the thread go, with any signal that it was taking. */
static struct error *copy_paused(void *argument)
{
	struct pause *pause = argument;
	struct thread_view view = *pause->thread.view;
	TRY(tracee_seize(view.id));
	struct stop stop = ptrace(PTRACE_INTERRUPT, view.id, 0, 0) == 0
				   ? tracee_wait(view.id, pause->deadline)
				   : (struct stop){ STOP_GONE };
	struct user_regs_struct registers;
	if (ptrace(PTRACE_GETREGS, view.id, 0, &registers) < 0)
		return NULL;
	/* It had just entered one of the calls that a stop fails, such as epoll_wait (signal(7)).
	 */
	if (stop.kind != STOP_GONE && (long long)registers.orig_rax >= 0 &&
	    (long long)registers.rax == -EINTR && registers.orig_rax != SYS_close)
		(void)ptrace(PTRACE_POKEUSER, view.id, offsetof(struct user_regs_struct, rax),
			     (long)-RESTART_UNLESS_HANDLED);
	struct thread_to_copy thread = pause->thread;
	view.sp = registers.rsp;
	view.ip = registers.rip;
	thread.view = &view;
	thread.bp = registers.rbp;
	thread.bx = registers.rbx;
	pause->snapshot = thread_copy(pause->copier, thread);
	return NULL;
}

const struct snapshot *thread_pause_and_copy(struct thread_copier *copier,
					     struct thread_to_copy thread, uint64_t deadline)
{
	struct pause pause = { copier, thread, deadline };
	error_free(tracer_run(thread.process->pid, copy_paused, &pause));
	return pause.snapshot;
}
