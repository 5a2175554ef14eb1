#include "sampler/hang/thread_stacks.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "sampler/hang/thread_pause.h"
#include "sampler/stacks/perf_snapshot.h"
#include "sampler/stacks/stacks.h"

/* For threads that are ready to run to get a CPU. */
#define PATIENCE (500 * MILLISECOND)
#define SAMPLE_PERIOD (500 * MICROSECOND)
/* A thread that polls is mostly asleep, and is shown there if it blocks within this much CPU time.
 */
#define LEAST_RUN (2 * MILLISECOND)
#define ROUND (2 * MILLISECOND)

enum {
	RING_SIZE = 128 * 1024
};

struct wanted_thread {
	struct host_program program;
	struct thread_stack_row row;
	bool is_done;
	/* From when it was first seen running. */
	bool has_run;
	struct perf_event event;
	uint64_t cpu_ns, transfers;
};

struct search {
	struct host_sampler *host;
	bool may_pause;
	uint64_t deadline;
	VEC(struct wanted_thread) threads;
	struct thread_copier *copier;
	struct snapshot *sample;
};

static struct error *warn_of_rights(struct search *search, pid_t pid)
{
	return session_warn(
		search->host->tree->session, ON_HOST | IN_STACKS,
		error_advise(
			error_new("The stacks of process %d cannot be read.", pid),
			"Run gpusample as root, with sudo (in a container, with CAP_SYS_PTRACE)."));
}

static struct error *add_process(struct search *search, const struct member *member)
{
	struct host_program program;
	TRY(host_sampler_find(search->host, member->pid, &program));
	AUTO_VEC thread_list ids = { 0 };
	TRY(list_threads(member->pid, &ids));
	AUTO_CLOSE int memory =
		program.source ? openat(program.process->folder_fd, "mem", O_RDONLY | O_CLOEXEC)
			       : -1;
	if (memory < 0) {
		/* One that has ended has no memory either. */
		AUTO_BYTES struct bytes status = { 0 };
		read_process_status(member->pid, &status);
		return *status_field(&status, "VmSize") ? warn_of_rights(search, member->pid)
							: NULL;
	}
	vec_each(id, &ids)
		TRY(vec_add(&search->threads,
			    (struct wanted_thread){ program,
						    { .process_id = program.process_id,
						      .parent_pid = member->parent,
						      .uses_cuda = member->started_cuda_at != 0,
						      .thread = *id },
						    .event.fd = -1 }));
	return NULL;
}

/* Without the right to sample the kernel, a sample comes only while the thread is outside it. */
static void start_sampling(struct wanted_thread *thread)
{
	for (int excludes = 0; excludes < 2 && thread->event.fd < 0; excludes++) {
		struct perf_request request = { { .config = PERF_COUNT_SW_CPU_CLOCK,
						  .sample_period = SAMPLE_PERIOD,
						  .exclude_kernel = excludes & 1 },
						-1,
						RING_SIZE };
		perf_snapshot_request(&request.attributes);
		error_free(perf_event_start(&thread->event, (pid_t)thread->row.thread, request));
	}
}

/* Some kernels would free the timer while it is armed: see kernel_may_free_armed_timers. */
static void stop_sampling(struct search *search)
{
	bool has_events = false;
	vec_each(thread, &search->threads)
		has_events |= thread->event.fd >= 0 &&
			      ioctl(thread->event.fd, PERF_EVENT_IOC_DISABLE, 0) == 0;
	if (has_events)
		clock_sleep(10 * SAMPLE_PERIOD);
	vec_each(thread, &search->threads)
		perf_event_close(&thread->event);
}

static struct error *take_record(void *sample, const struct perf_event_header *record)
{
	if (record->type == PERF_RECORD_SAMPLE)
		perf_snapshot_convert(record, sample);
	return NULL;
}

/* Gives NULL while it is better to wait. */
static struct error *copy_running(struct search *search, struct wanted_thread *thread,
				  struct thread_to_copy request, const struct snapshot **ret)
{
	struct thread_view view = *request.view;
	*ret = NULL;
	if (!thread->has_run) {
		thread->has_run = true;
		thread->cpu_ns = view.cpu_ns;
		thread->transfers = thread_count_transfers(request.process, view.id);
		start_sampling(thread);
		return NULL;
	}
	if (view.timeslices && view.cpu_ns < thread->cpu_ns + LEAST_RUN)
		return NULL;
	search->sample->page_count = 0;
	TRY(perf_event_consume(&thread->event, take_record, search->sample));
	if (search->sample->page_count) {
		view.sp = search->sample->sp;
		view.ip = search->sample->ip;
		*ret = thread_copy(search->copier, (struct thread_to_copy){
							   request.process, &view, request.identity,
							   request.python, search->sample->bp,
							   search->sample->bx, search->sample });
	} else if (search->may_pause && thread->event.fd < 0) {
		uint64_t transfers = thread_count_transfers(request.process, view.id);
		if (transfers == thread->transfers)
			*ret = thread_pause_and_copy(search->copier, request, search->deadline);
		thread->transfers = transfers;
		thread->cpu_ns = view.cpu_ns;
	}
	return NULL;
}

/* With `is_last`, it settles for what can be had. */
static struct error *try_thread(struct search *search, struct wanted_thread *thread, bool is_last)
{
	const struct process *process = thread->program.process;
	struct thread_view view, after;
	struct thread_identity identity;
	pid_t id = (pid_t)thread->row.thread;
	thread->is_done = !thread_view_read(process, id, &view) ||
			  !thread_identity_read(process, id, &identity);
	if (thread->is_done)
		return NULL;
	const struct python_process *python = &stack_source_reader(thread->program.source)->python;
	struct thread_to_copy request = { process, &view, &identity,
					  python->module_id ? &python->runtime.layout : NULL };
	const struct snapshot *snapshot = NULL;
	if (view.state == HOST_RUNNING) {
		TRY(copy_running(search, thread, request, &snapshot));
	} else {
		snapshot = thread_copy(search->copier, request);
		if (!thread_view_read(process, id, &after) ||
		    !thread_view_is_unchanged(&view, &after))
			snapshot = NULL;
	}
	if (!snapshot && !is_last)
		return NULL;
	if (!snapshot) {
		view.sp = view.ip = 0;
		snapshot = thread_copy(search->copier, request);
		TRY(session_warn(
			search->host->tree->session, ON_HOST | IN_STACKS,
			error_advise(
				error_new("Some threads that were running have no native frames."),
				"They got no CPU in time, or perf_event was refused and they could not be paused safely. Try again, as root.")));
	}
	thread->is_done = true;
	thread->row.state = identity.is_stopped ? HOST_STOPPED : view.state;
	if (thread->event.fd >= 0)
		(void)ioctl(thread->event.fd, PERF_EVENT_IOC_DISABLE, 0);
	return stack_source_read(thread->program.source, snapshot, &thread->row.stack_id);
}

static struct error *search_threads(struct search *search, const struct process_tree *process_tree)
{
	TRY_ALLOC(search->copier = thread_copier_new());
	TRY_ALLOC(search->sample = malloc(PERF_SNAPSHOT_SIZE));
	vec_each(member, &process_tree->members)
		TRY(add_process(search, member));
	/* The first round opens the libraries, however long that takes. */
	for (bool is_first = true, is_done = false; !is_done; is_first = false) {
		bool is_last = !is_first && clock_now() > search->deadline;
		is_done = true;
		vec_each(thread, &search->threads) {
			if (!thread->is_done)
				TRY(try_thread(search, thread, is_last));
			is_done &= thread->is_done;
		}
		if (is_first)
			search->deadline = clock_now() + PATIENCE;
		if (!is_done)
			clock_sleep(ROUND);
	}
	return NULL;
}

struct error *thread_stacks_write(struct host_sampler *host,
				  const struct process_tree *process_tree, bool may_pause,
				  size_t *count_ret)
{
	struct search search = { host, may_pause };
	struct error *error = search_threads(&search, process_tree);
	stop_sampling(&search);
	*count_ret = 0;
	vec_each(thread, &search.threads) {
		if (!thread->row.stack_id)
			continue;
		writer_put(host->tree->session->writer, thread_stack, &thread->row);
		++*count_ret;
	}
	vec_free(&search.threads);
	free(search.copier);
	free(search.sample);
	return error;
}
