#include "sampler/os/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "base/clock.h"

/* What our caller left open must not reach a library that a target chose. */
static struct error *close_all_on_exec(void)
{
	DIR *folder = opendir("/proc/self/fd");
	if (!folder)
		return error_advise(error_os(errno, "cannot read /proc/self/fd"), "Mount /proc.");
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO)
			(void)fcntl(fd, F_SETFD, FD_CLOEXEC);
	}
	closedir(folder);
	return NULL;
}

/* By way of numbers above all that are involved, so that none is overwritten before its turn. */
static int arrange_descriptors(const struct child_program *program,
			       posix_spawn_file_actions_t *actions)
{
	int spare = program->fd_count, failure = 0;
	for (int i = 0; i < program->fd_count; i++)
		spare = MAX(spare, program->fds[i] + 1);
	for (int i = 0; i < program->fd_count && !failure; i++)
		failure = program->fds[i] < 0
				  ? posix_spawn_file_actions_addopen(actions, spare + i,
								     "/dev/null", O_RDWR, 0)
				  : posix_spawn_file_actions_adddup2(actions, program->fds[i],
								     spare + i);
	for (int i = 0; i < program->fd_count && !failure; i++) {
		failure = posix_spawn_file_actions_adddup2(actions, spare + i, i);
		if (!failure)
			failure = posix_spawn_file_actions_addclose(actions, spare + i);
	}
	return failure;
}

static int spawn(const struct child_program *program, pid_t *ret)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	if (posix_spawnattr_init(&attributes) ||
	    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID) ||
	    posix_spawn_file_actions_init(&actions))
		return ENOMEM;
	int failure = arrange_descriptors(program, &actions);
	if (!failure)
		failure = posix_spawn(ret, program->argv[0], &actions, &attributes, program->argv,
				      program->environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return failure;
}

static bool ends_within(pid_t pid, uint64_t patience_ns, int *status_ret)
{
	for (uint64_t deadline = clock_now() + patience_ns; clock_now() < deadline;
	     clock_sleep(2 * MILLISECOND)) {
		if (waitpid(pid, status_ret, WNOHANG) == pid)
			return true;
	}
	return false;
}

struct error *child_start(const struct child_program *program, pid_t *ret)
{
	TRY(close_all_on_exec());
	/* With SIGCHLD ignored, the status would be thrown away. */
	(void)signal(SIGCHLD, SIG_DFL);
	int failure = spawn(program, ret);
	return failure ? error_os(failure, "cannot run %s", program->argv[0]) : NULL;
}

void child_kill(pid_t pid, uint64_t patience_ns)
{
	kill(-pid, SIGKILL);
	(void)ends_within(pid, patience_ns, &(int){ 0 });
}

struct error *child_run(const struct child_program *program, int *status_ret)
{
	pid_t pid = 0;
	TRY(child_start(program, &pid));
	if (!ends_within(pid, program->patience_ns, status_ret)) {
		child_kill(pid, SECOND);
		*status_ret = CHILD_TIMED_OUT;
	}
	return NULL;
}
