#include "sampler/command.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "sampler/agent/protocol.h"

#define INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

#define WITNESS_PATIENCE (10 * MILLISECOND)

enum {
	WITNESS_ANSWER_MS = 1000
};

static bool is_ignored(int number)
{
	struct sigaction action;
	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

struct error *signals_take_over(struct signals *signals)
{
	static const int taken[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaddset(&set, taken[i]);
	/* Under nohup a hang-up must not end the recording. */
	if (!is_ignored(SIGHUP))
		sigaddset(&set, SIGHUP);
	signals->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals->fd < 0)
		return error_os(errno, "cannot watch for signals");
	/* A closed terminal or a full quota must give an error, and not kill us. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &signals->mask);
	/* With SIGCHLD ignored, the command's status would be thrown away. */
	signals->child_was_ignored = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	return NULL;
}

static void note_end(struct command *command, int options)
{
	int status;
	if (!command->pid || command->ended ||
	    waitpid(command->pid, &status, options) != command->pid)
		return;
	command->ended = true;
	command->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
}

/* In a child that has the recorder's signals blocked: says of each one asked about whether it came.
 */
static void bear_witness(int channel)
{
	prctl(PR_SET_NAME, "signal-witness");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	for (int number; read(channel, &number, sizeof(number)) == sizeof(number);) {
		sigset_t set;
		sigemptyset(&set);
		sigaddset(&set, number);
		struct timespec patience = clock_timespec(WITNESS_PATIENCE);
		bool came = sigtimedwait(&set, NULL, &patience) == number;
		(void)send(channel, &came, sizeof(came), MSG_NOSIGNAL);
	}
}

struct error *command_watch_group(struct command *command, int unwanted_fd)
{
	int channel[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
		return error_os(errno, "cannot make a socket");
	pid_t pid = fork();
	if (pid == 0) {
		close(channel[0]);
		close(unwanted_fd);
		bear_witness(channel[1]);
		_exit(0);
	}
	close(channel[1]);
	command->witness = channel[0];
	return pid < 0 ? error_os(errno, "cannot fork") : NULL;
}

/* Twice is not the same as once: many programs take a second Ctrl-C as "skip the checkpoint". */
static bool reached_command(const struct command *command, int number)
{
	bool came = false;
	struct pollfd answer = { .fd = command->witness, .events = POLLIN };
	return send(command->witness, &number, sizeof(number), MSG_NOSIGNAL) == sizeof(number) &&
	       poll(&answer, 1, WITNESS_ANSWER_MS) == 1 &&
	       read(command->witness, &came, sizeof(came)) == sizeof(came) && came &&
	       getpgid(command->pid) == getpgrp();
}

void command_release_signal(struct command *command)
{
	if (command->held_signal && !command->ended)
		kill(command->pid, command->held_signal);
	command->held_signal = 0;
}

bool signals_handle(const struct signals *signals, struct command *command)
{
	bool finish = false;
	for (struct signalfd_siginfo info;
	     read(signals->fd, &info, sizeof(info)) == sizeof(info);) {
		int number = (int)info.ssi_signo;
		if (number == SIGCHLD)
			continue;
		bool ends = number != SIGUSR1 && number != SIGUSR2;
		finish |= ends;
		command->interrupted_by_key |= number == SIGINT && info.ssi_code == SI_KERNEL;
		if (!command->pid || command->ended || reached_command(command, number) ||
		    (pid_t)info.ssi_pid == command->pid)
			continue;
		command_release_signal(command);
		command->held_signal = number;
		if (!ends)
			command_release_signal(command);
	}
	note_end(command, WNOHANG);
	return finish;
}

/* In the child. Returns only on failure, with the reason. */
static int become_command(int channel, char *const *argv, const struct signals *signals,
			  const char *agent_path, const char *socket_name)
{
	char go;
	if (read(channel, &go, 1) != 1)
		return ECANCELED;
	if (setenv(INJECTION_VARIABLE, agent_path, 1) < 0 ||
	    setenv(AGENT_SOCKET_VARIABLE, socket_name, 1) < 0)
		return errno;
	if (signals->child_was_ignored)
		(void)signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &signals->mask, NULL);
	execvp(argv[0], argv);
	return errno;
}

struct error *command_prepare(struct command *command, char *const *argv,
			      const struct signals *signals, const char *agent_path,
			      const char *socket_name)
{
	const char *other = getenv(INJECTION_VARIABLE);
	if (other && *other)
		return error_advise(
			error_new("another profiler is set to run in the command (%s)", other),
			"CUDA takes one at a time: unset " INJECTION_VARIABLE ".");
	int channel[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
		return error_os(errno, "cannot start the command");
	pid_t pid = fork();
	if (pid == 0) {
		close(channel[0]);
		int reason = become_command(channel[1], argv, signals, agent_path, socket_name);
		(void)send(channel[1], &reason, sizeof(reason), MSG_NOSIGNAL);
		/* The child must not return into the recorder's code. */
		_exit(reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	}
	int reason = errno;
	close(channel[1]);
	if (pid < 0) {
		close(channel[0]);
		return error_os(reason, "cannot start the command");
	}
	command->pid = pid;
	command->channel = channel[0];
	return NULL;
}

struct error *command_start(struct command *command, const char *name)
{
	int reason;
	/* A successful exec closes the channel with nothing said. */
	bool failed = send(command->channel, "", 1, MSG_NOSIGNAL) == 1 &&
		      TEMP_FAILURE_RETRY(read(command->channel, &reason, sizeof(reason))) ==
			      sizeof(reason);
	close_descriptor(&command->channel);
	if (!failed)
		return NULL;
	note_end(command, 0);
	return error_advise(error_os(reason, "cannot run %s", name),
			    reason == ENOENT ? "Check its name. A program in this folder is ./NAME."
					     : "Check that it is a program that you may execute.");
}

void command_wait(struct command *command, const struct signals *signals)
{
	if (!command->pid)
		return;
	close_descriptor(&command->channel);
	for (;;) {
		signals_handle(signals, command);
		command_release_signal(command);
		if (command->ended)
			break;
		(void)poll(&(struct pollfd){ .fd = signals->fd, .events = POLLIN }, 1, -1);
	}
	close_descriptor(&command->witness);
}
