#include "sampler/inject/tracee.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"

#define INTERRUPT_PATIENCE SECOND
#define SPIN_TIME (200 * MICROSECOND)

enum {
	SYSCALL_TRAP = SIGTRAP | 0x80
};

struct error *tracee_seize(pid_t tid)
{
	/* Without this option, our death during a system call stop would send the thread a SIGTRAP.
	 */
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) == 0)
		return NULL;
	return error_advise(
		error_os(errno, "ptrace was refused"),
		"Run gpusample record as root, with sudo (in a container, with CAP_SYS_PTRACE), "
		"or start the program with gpusample record -- COMMAND.");
}

static struct stop classify(const siginfo_t *info)
{
	int signal = info->si_status & 0xff;
	if (info->si_code != CLD_TRAPPED)
		return (struct stop){ STOP_GONE, 0 };
	if (info->si_status >> 8 == PTRACE_EVENT_STOP)
		return (struct stop){ signal == SIGTRAP ? STOP_INTERRUPTED : STOP_GONE, 0 };
	return signal == SYSCALL_TRAP ? (struct stop){ STOP_SYSCALL, 0 }
				      : (struct stop){ STOP_SIGNAL, signal };
}

struct stop tracee_wait(pid_t tid, uint64_t deadline)
{
	for (uint64_t start = clock_now(), now = start; now < deadline; now = clock_now()) {
		siginfo_t info = { 0 };
		/* WNOWAIT leaves a signal with the thread, which then still gets it if we die. */
		if (waitid(P_PID, (id_t)tid, &info,
			   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
			return (struct stop){ STOP_GONE, 0 };
		if (info.si_pid)
			return classify(&info);
		/* Sleeping, and not spinning, leaves our CPU to the thread if it has no other. */
		clock_sleep(now - start < SPIN_TIME ? MICROSECOND : 100 * MICROSECOND);
	}
	return (struct stop){ STOP_TIMED_OUT, 0 };
}

bool tracee_resume(pid_t tid, bool to_syscall, int signal)
{
	return ptrace(to_syscall ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, (long)signal) == 0;
}

bool tracee_interrupt(pid_t tid, bool stopped)
{
	uint64_t deadline = clock_now() + INTERRUPT_PATIENCE;
	/* Any other stop uses the request up, so it is made again each time. */
	for (int signal = 0; ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0; stopped = true) {
		if (stopped && !tracee_resume(tid, false, signal))
			break;
		struct stop stop = tracee_wait(tid, deadline);
		if (stop.kind != STOP_SIGNAL)
			return stop.kind == STOP_INTERRUPTED;
		signal = stop.signal;
	}
	return false;
}

void tracee_detach(pid_t tid)
{
	/* It fails only if the thread has been killed. */
	(void)ptrace(PTRACE_DETACH, tid, 0, 0);
}

struct error *tracee_lost(void)
{
	return error_advise(error_new("the process stopped, ended or stalled during the attach"),
			    "Try again.");
}
