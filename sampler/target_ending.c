#include "sampler/target_ending.h"

#include <sys/wait.h>

static struct error *describe_vanishing(struct process_end end)
{
	if (end.kind == END_NOT_YET)
		return error_new("closed descriptors that were not its own");
	if (end.kind == END_PERHAPS_BY_EXEC)
		return error_new(
			"executed another program, or closed descriptors that were not its own");
	if (end.kind == END_BY_EXEC)
		return error_new("executed another program");
	if (end.kind == END_WITH_STATUS && WIFSIGNALED(end.status))
		return error_new("ended abruptly, by signal %d (%s)", WTERMSIG(end.status),
				 strsignal(WTERMSIG(end.status)));
	if (end.kind == END_WITH_STATUS && end.status)
		return error_new("ended abruptly, with status %d", WEXITSTATUS(end.status));
	/* multiprocessing/popen_fork.py ends each worker with os._exit. */
	return error_advise(
		error_new(
			"ended without running exit handlers, as the forked workers of Python's multiprocessing always do%s",
			end.kind == END_UNKNOWN ? ", or else was killed" : ""),
		"To keep them, start such workers with the method spawn, or end the recording before the process, with -d.");
}

static struct error *describe_ending(const struct target *target)
{
	pid_t pid = target->process.pid;
	if (target->vanished) {
		struct error *how = describe_vanishing(target->end);
		struct error *warning = error_advise(
			error_new(
				"Process %d %s, so the samples and kernel times that CUPTI still held are missing.",
				pid, how->message),
			"%s",
			how->remedy
				?: "To keep them, end the recording before the process, with -d.");
		error_free(how);
		return warning;
	}
	if (target->state < AGENT_STOP_PENDING && target->suspension.is_stopped)
		return error_advise(
			error_new(
				"Process %d is still stopped, so its last samples and kernel times are missing.",
				pid),
			"Nothing need be done: it switches the profiler off once it is continued.");
	if (target->state != AGENT_STOPPED && target->state != AGENT_STARTING)
		return error_advise(
			error_new("The stop is pending in process %d, which is idle or waiting "
				  "for the GPU, and its last samples are missing.",
				  pid),
			"Nothing need be done: it switches the profiler off at its next CUDA call, once its running kernels have ended.");
	return NULL;
}

struct error *target_ending_explain(struct target *target)
{
	struct error *ending = describe_ending(target);
	/* A process that is still there needs nothing from the user. */
	return ending ? session_warn(target->session,
				     ON_SAMPLES | ON_TRACING | (target->vanished ? 0 : IS_MINOR),
				     ending)
		      : NULL;
}
