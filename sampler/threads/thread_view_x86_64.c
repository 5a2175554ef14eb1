#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "sampler/threads/thread_view.h"

/* Each of these files comes in one read. */
static bool read_text(const struct process *process, pid_t id, const char *name, char *ret,
		      size_t size)
{
	char path[64];
	snprintf(path, sizeof(path), "task/%d/%s", id, name);
	AUTO_CLOSE int fd = openat(process->folder_fd, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, ret, size - 1);
	ret[MAX(length, 0)] = '\0';
	return length > 0;
}

/* By its name in /proc: stat could hang on a network file system, as the thread does. */
static bool brings_input(const struct process *process, uint64_t fd)
{
	static const char *const kinds[] = { "socket:", "pipe:", "anon_inode:", "/dev/pts/",
					     "/dev/tty" };
	char path[32], target[32] = "";
	snprintf(path, sizeof(path), "fd/%d", (int)fd);
	(void)!readlinkat(process->folder_fd, path, target, sizeof(target) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (starts_with(target, kinds[i]))
			return true;
	}
	return false;
}

/* The letter of proc_pid_stat(5), or 0. */
static char read_state(const struct process *process, pid_t id)
{
	char text[128];
	const char *name_end =
		read_text(process, id, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
	if (!name_end || !name_end[1])
		return '\0';
	return name_end[2];
}

static enum host_state state_in_call(const struct process *process, const struct thread_view *view)
{
	const uint64_t *arguments = view->arguments;
	switch (view->system_call) {
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
		return HOST_SLEEPING;
	/* Without descriptors these are sleeps, as Python's was before 3.11. */
	case SYS_select:
	case SYS_pselect6:
		return (int)arguments[0] ? HOST_AWAITING : HOST_SLEEPING;
	case SYS_poll:
	case SYS_ppoll:
		return (int)arguments[1] ? HOST_AWAITING : HOST_SLEEPING;
	/* A named pipe is interruptible, and a read from a disk or a network file system is not. */
	case SYS_read:
	case SYS_readv:
		return brings_input(process, arguments[0]) || read_state(process, view->id) == 'S'
			       ? HOST_AWAITING
			       : HOST_BLOCKED;
	/* glibc waits for a mutex while its word is 2, and for all else with a bit set. */
	case SYS_futex:
		return (arguments[1] & (uint32_t)FUTEX_CMD_MASK) == FUTEX_WAIT &&
				       (int)arguments[2] == 2
			       ? HOST_BLOCKED
			       : HOST_AWAITING;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_uring_enter:
	case SYS_accept:
	case SYS_accept4:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
	case SYS_semop:
	case SYS_semtimedop:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
	case SYS_restart_syscall:
		return HOST_AWAITING;
	default:
		return HOST_BLOCKED;
	}
}

/* "running", or the call with its arguments, or -1; the last two end with sp and ip. */
static void parse_call(const struct process *process, const char *text, struct thread_view *view)
{
	char *at;
	long call = strtol(text, &at, 10);
	if (at == text) {
		view->state = HOST_RUNNING;
		return;
	}
	view->system_call = call < 0 ? NO_SYSTEM_CALL : call;
	for (size_t i = 0; call >= 0 && i < ARRAY_SIZE(view->arguments); i++)
		view->arguments[i] = strtoull(at, &at, 16);
	view->sp = strtoull(at, &at, 16);
	view->ip = strtoull(at, &at, 16);
	view->state = state_in_call(process, view);
}

bool thread_view_read(const struct process *process, pid_t id, struct thread_view *ret)
{
	*ret = (struct thread_view){ id, .system_call = NO_SYSTEM_CALL };
	char text[256], *at;
	if (read_text(process, id, "schedstat", text, sizeof(text))) {
		ret->cpu_ns = strtoull(text, &at, 10);
		(void)strtoull(at, &at, 10);
		ret->timeslices = strtoull(at, &at, 10);
	}
	if (read_text(process, id, "syscall", text, sizeof(text)))
		parse_call(process, text, ret);
	if (ret->state == HOST_RUNNING || ret->sp)
		return true;
	char state = read_state(process, id);
	ret->state = state == 'R' ? HOST_RUNNING : state == 'D' ? HOST_BLOCKED : HOST_AWAITING;
	return state && state != 'Z' && state != 'X';
}

bool thread_identity_read(const struct process *process, pid_t id, struct thread_identity *ret)
{
	AUTO_BYTES struct bytes status = { 0 };
	error_free(process_read(process, &status, "task/%d/status", id));
	char state = *status_field(&status, "State"), *end;
	*ret = (struct thread_identity){ (uint32_t)id, .is_stopped = state == 'T' || state == 't' };
	for (const char *at = status_field(&status, "NSpid"); *at && *at != '\n'; at = end) {
		uint32_t own_id = (uint32_t)strtoul(at, &end, 10);
		if (end == at)
			break;
		ret->own_id = own_id;
	}
	char name[sizeof(ret->name) + 1];
	if (read_text(process, id, "comm", name, sizeof(name)))
		memcpy(ret->name, name, MIN(strcspn(name, "\n"), sizeof(ret->name) - 1));
	return state;
}

bool thread_view_is_unchanged(const struct thread_view *before, const struct thread_view *now)
{
	return before->state != HOST_RUNNING && before->state == now->state &&
	       before->sp == now->sp && before->ip == now->ip &&
	       before->timeslices == now->timeslices && before->cpu_ns == now->cpu_ns;
}
