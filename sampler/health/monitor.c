#include "sampler/health/monitor.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "sampler/os/child.h"

/* nvmlInit takes seconds where it has to wake other GPUs. */
#define PATIENCE (10 * SECOND)
#define REMEDY "See whether nvidia-smi works here. --no-nvml records without trying."

enum {
	MOST_NAMED_PIDS = 64
};

static struct error *warn(struct health_monitor *monitor, struct error *cause)
{
	return session_warn(
		monitor->session, ON_TARGET | IS_MINOR,
		error_advise(
			error_wrap(cause, "Readings of clocks, power and temperature are missing"),
			REMEDY));
}

static void stop_reader(struct health_monitor *monitor)
{
	if (!monitor->reader)
		return;
	close_descriptor(&monitor->socket);
	child_kill(monitor->reader, 100 * MILLISECOND);
	monitor->reader = 0;
}

void health_monitor_deinit(struct health_monitor *monitor)
{
	stop_reader(monitor);
	vec_each(gpu, &monitor->gpus) {
		vec_free(&gpu->pids);
		table_deinit(&gpu->named_pids);
	}
	vec_free(&monitor->gpus);
}

static struct error *start_reader(struct health_monitor *monitor)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "socketpair");
	AUTO_CLOSE int theirs = ends[1];
	monitor->socket = ends[0];
	struct child_program program = { .argv = (char *[]){ (char *)monitor->program, NULL },
					 .environment = environ,
					 .fds = (int[]){ theirs, -1, -1 },
					 .fd_count = 3 };
	monitor->heard_at = clock_now();
	struct error *error = child_start(&program, &monitor->reader);
	if (error) {
		monitor->reader = 0;
		close_descriptor(&monitor->socket);
	}
	return error;
}

static struct error *watch(struct health_monitor *monitor, const char *uuid, pid_t pid,
			   struct health_cursor *cursor)
{
	size_t index = 0;
	while (index < monitor->gpus.count &&
	       strcmp(monitor->gpus.items[index].request.uuid, uuid) != 0)
		index++;
	if (index == HEALTH_MOST_GPUS)
		return NULL;
	if (index == monitor->gpus.count) {
		struct watched_gpu gpu = { 0 };
		snprintf(gpu.request.uuid, sizeof(gpu.request.uuid), "%s", uuid);
		TRY(vec_add(&monitor->gpus, gpu));
		/* The socket has room for all requests. A reader that has ended shows in collect.
		 */
		(void)send(monitor->socket, &gpu.request, sizeof(gpu.request),
			   MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	cursor->gpu = index + 1;
	return vec_add(&monitor->gpus.items[index].pids, pid);
}

static struct error *reap_reader(struct health_monitor *monitor)
{
	int status;
	if (waitpid(monitor->reader, &status, WNOHANG) != monitor->reader)
		return NULL;
	monitor->reader = 0;
	close_descriptor(&monitor->socket);
	if (WIFSIGNALED(status))
		return warn(monitor, error_new("NVML crashed (%s)", strsignal(WTERMSIG(status))));
	if (WEXITSTATUS(status) == NVML_READER_NO_LIBRARY) {
		writer_set_meta(monitor->session->writer, "nvml", "not found");
		return NULL;
	}
	return warn(monitor,
		    error_new("%s ended with status %d", NVML_READER_NAME, WEXITSTATUS(status)));
}

struct error *health_monitor_collect(struct health_monitor *monitor)
{
	struct health_reading reading;
	while (monitor->reader) {
		ssize_t size = recv(monitor->socket, &reading, sizeof(reading), MSG_DONTWAIT);
		if (size < 0 && errno == EAGAIN)
			break;
		if (size != sizeof(reading) || reading.gpu >= monitor->gpus.count)
			return reap_reader(monitor);
		monitor->gpus.items[reading.gpu].last = reading;
		monitor->heard_at = clock_now();
		if (!reading.known)
			TRY(warn(monitor,
				 error_new("%.*s", (int)sizeof(reading.failure), reading.failure)));
	}
	if (monitor->reader && clock_now() > monitor->heard_at + PATIENCE)
		return warn(monitor, error_new("NVML gave no answer for 10 s"));
	return NULL;
}

static bool is_recorded(const struct watched_gpu *gpu, uint64_t pid)
{
	vec_each(recorded, &gpu->pids) {
		if ((uint64_t)*recorded == pid)
			return true;
	}
	return false;
}

/* NVML's pids may be those of the host. In a container the others can then only be counted. */
static struct error *record_others(struct health_monitor *monitor, struct watched_gpu *gpu,
				   int64_t gpu_id, pid_t own_pid, uint64_t *count_ret)
{
	const struct health_reading *reading = &gpu->last;
	uint64_t all = reading->figures[HEALTH_OTHER_PROCESSES];
	size_t listed = MIN(all, HEALTH_MOST_PROCESSES);
	bool knows_our_pids = false;
	for (size_t i = 0; i < listed; i++)
		knows_our_pids |= reading->processes[i].pid == (uint64_t)own_pid;
	*count_ret = knows_our_pids ? 0 : all - MIN(all, gpu->pids.count);
	for (size_t i = 0; knows_our_pids && i < listed; i++) {
		uint64_t pid = reading->processes[i].pid;
		if (is_recorded(gpu, pid))
			continue;
		++*count_ret;
		if (table_count(&gpu->named_pids) < MOST_NAMED_PIDS)
			TRY_ALLOC(table_put(&gpu->named_pids, &pid, sizeof(pid), 0, NULL));
		if (table_find(&gpu->named_pids, &pid, sizeof(pid)))
			writer_add(monitor->session->writer, other_process, gpu_id, (int64_t)pid, 1,
				   (int64_t)reading->processes[i].memory_kib);
	}
	return NULL;
}

static struct error *write_reading(struct health_monitor *monitor, struct watched_gpu *gpu,
				   int64_t gpu_id, pid_t pid)
{
	struct writer *writer = monitor->session->writer;
	int64_t slice = writer_slice(writer, session_moment(monitor->session, gpu->last.at_ns));
	for (enum health_figure figure = 0; figure < HEALTH_FIGURES; figure++) {
		uint64_t value = gpu->last.figures[figure];
		if (!(gpu->last.known & 1U << figure))
			continue;
		if (figure == HEALTH_OTHER_PROCESSES)
			TRY(record_others(monitor, gpu, gpu_id, pid, &value));
		writer_add(writer, health, gpu_id, figure, slice, 1, (int64_t)value);
	}
	return NULL;
}

struct error *health_monitor_record(struct health_monitor *monitor, const struct gpu_row *gpu,
				    pid_t pid, bool is_in_range, struct health_cursor *cursor)
{
	if (monitor->program && !monitor->has_started) {
		monitor->has_started = true;
		struct error *error = start_reader(monitor);
		if (error)
			return warn(monitor, error);
	}
	if (monitor->reader && !cursor->gpu)
		TRY(watch(monitor, gpu->uuid, pid, cursor));
	if (!cursor->gpu)
		return NULL;
	struct watched_gpu *watched = &monitor->gpus.items[cursor->gpu - 1];
	bool is_new = watched->last.at_ns != cursor->at_ns;
	cursor->at_ns = watched->last.at_ns;
	return is_new && is_in_range ? write_reading(monitor, watched, gpu->id, pid) : NULL;
}
