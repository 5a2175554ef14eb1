#include "sampler/cpu/thread_watch.h"

#include <errno.h>

#include "base/clock.h"
#include "sampler/os/perf_event.h"
#include "sampler/os/proc_fields.h"

#define POLL_INTERVAL (10 * MILLISECOND)

enum {
	MOST_POLLS = 4,
	MOST_THREADS = 256,
	/* 16 bytes a switch. Without rights, rings count against the limit on locked memory. */
	RING_SIZE = 512 * 1024,
	SMALL_RING_SIZE = 64 * 1024,
};

struct watched_thread {
	uint32_t own_id;
	pid_t seen_id; /* 0 if it had ended */
	struct perf_event event;
	uint64_t ended_at; /* or 0 */
	bool has_switched;
	struct thread_log log;
};

static void release(struct thread_watch *watch, struct watched_thread *thread)
{
	if (watch->probe && thread->event.fd >= 0)
		stack_probe_allow_blocks(watch->probe, thread->seen_id, 0);
	perf_event_close(&thread->event);
	thread->ended_at = session_elapsed(watch->session) + 1;
}

void thread_watch_deinit(struct thread_watch *watch)
{
	vec_each(thread, &watch->threads) {
		release(watch, thread);
		thread_log_deinit(&thread->log);
	}
	vec_free(&watch->threads);
}

static struct watched_thread *find(const struct thread_watch *watch, uint32_t own_id)
{
	vec_each(thread, &watch->threads) {
		if (thread->own_id == own_id)
			return thread;
	}
	return NULL;
}

const struct thread_log *thread_watch_log(const struct thread_watch *watch, uint32_t own_id)
{
	const struct watched_thread *thread = find(watch, own_id);
	return thread ? &thread->log : NULL;
}

struct thread_log *thread_watch_log_of_seen(struct thread_watch *watch, uint32_t seen_id)
{
	vec_each(thread, &watch->threads) {
		if (seen_id && (uint32_t)thread->seen_id == seen_id)
			return &thread->log;
	}
	return NULL;
}

/* Gives its own id, or 0 if the process has no such thread. */
static uint32_t read_thread(const struct process *process, pid_t seen_id,
			    enum thread_state *state_ret)
{
	AUTO_BYTES struct bytes status = { 0 };
	error_free(process_read(process, &status, "task/%d/status", seen_id));
	*state_ret = *status_field(&status, "State") == 'R' ? THREAD_RUNNING : THREAD_BLOCKED;
	return status_own_id(&status);
}

/* The id comes from the target, so only a thread of its own may match. */
static struct error *identify(const struct process *process, struct watched_thread *thread)
{
	enum thread_state unused;
	AUTO_VEC thread_list candidates = { 0 };
	if (read_thread(process, (pid_t)thread->own_id, &unused) == thread->own_id)
		TRY(vec_add(&candidates, (pid_t)thread->own_id));
	else if (read_thread(process, process->pid, &unused) != (uint32_t)process->pid)
		TRY(list_threads(process->pid, &candidates));
	vec_each(id, &candidates) {
		if (!thread->seen_id && read_thread(process, *id, &unused) == thread->own_id)
			thread->seen_id = *id;
	}
	return NULL;
}

/* The records of switches need no rights over the kernel. The event that takes stacks does. */
static struct error *start_event(struct thread_watch *watch, struct watched_thread *thread)
{
	struct perf_request request = { { .config = PERF_COUNT_SW_DUMMY,
					  .sample_period = 1,
					  .sample_type = PERF_SAMPLE_TIME,
					  .sample_id_all = 1,
					  .context_switch = 1,
					  .exclude_kernel = !watch->probe },
					-1,
					SMALL_RING_SIZE };
	if (watch->probe) {
		request.attributes.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
		request.program = stack_probe_host_program(watch->probe);
		request.ring_size = watch->threads.count <= 8 ? RING_SIZE : SMALL_RING_SIZE;
	}
	uint64_t started_at = session_elapsed(watch->session);
	TRY(perf_event_start(&thread->event, thread->seen_id, request));
	if (watch->probe)
		stack_probe_allow_blocks(watch->probe, thread->seen_id, watch->block_stacks);
	enum thread_state state;
	(void)read_thread(watch->process, thread->seen_id, &state);
	return thread_log_enter(&thread->log, started_at, state);
}

struct error *thread_watch_add(struct thread_watch *watch, uint32_t own_id)
{
	if (own_id == watch->last_added || !own_id || watch->is_refused ||
	    watch->threads.count == MOST_THREADS || find(watch, own_id))
		return NULL;
	watch->last_added = own_id;
	TRY(vec_add(&watch->threads, (struct watched_thread){ own_id, .event.fd = -1 }));
	struct watched_thread *thread = &watch->threads.items[watch->threads.count - 1];
	TRY(identify(watch->process, thread));
	struct error *error = thread->seen_id ? start_event(watch, thread) : NULL;
	if (error || !thread->seen_id)
		release(watch, thread);
	if (!error || error->os_code == ESRCH) {
		error_free(error);
		return NULL;
	}
	watch->is_refused = true;
	return session_warn(watch->session, ON_HOST,
			    error_wrap(error, "Idle time stands under the launches that ended it"));
}

struct collection {
	const struct session *session;
	struct watched_thread *thread;
};

static struct error *take_record(void *argument, const struct perf_event_header *record)
{
	const struct collection *collection = argument;
	struct watched_thread *thread = collection->thread;
	struct thread_log *log = &thread->log;
	struct stretch *last = &log->stretches.items[log->stretches.count - 1];
	if (record->type == PERF_RECORD_LOST)
		last->state = THREAD_UNKNOWN;
	if (record->type != PERF_RECORD_SWITCH)
		return NULL;
	enum thread_state state = THREAD_RUNNING;
	if (record->misc & PERF_RECORD_MISC_SWITCH_OUT)
		state = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? THREAD_PREEMPTED
									   : THREAD_BLOCKED;
	/* The state at the start was read a moment after it. */
	if (!thread->has_switched && state != THREAD_RUNNING)
		last->state = THREAD_RUNNING;
	else if (!thread->has_switched)
		last->state = THREAD_UNKNOWN;
	thread->has_switched = true;
	return thread_log_enter(
		log, session_moment(collection->session, *(const uint64_t *)(record + 1)), state);
}

struct error *thread_watch_collect(struct thread_watch *watch)
{
	vec_each(thread, &watch->threads)
		TRY(perf_event_consume(&thread->event, take_record,
				       &(struct collection){ watch->session, thread }));
	return NULL;
}

struct error *thread_watch_poll_gil(struct thread_watch *watch, struct gil_watch *gil)
{
	if (clock_now() < watch->polled_at + POLL_INTERVAL)
		return NULL;
	watch->polled_at = clock_now();
	for (size_t i = 0, polls = 0; i < watch->threads.count && polls < MOST_POLLS; i++) {
		struct watched_thread *thread =
			&watch->threads.items[watch->next_polled++ % watch->threads.count];
		struct thread_log *log = &thread->log;
		if (thread->ended_at ||
		    log->stretches.items[log->stretches.count - 1].state != THREAD_BLOCKED)
			continue;
		polls++;
		struct gil_poll poll;
		TRY(gil_watch_poll(gil, watch->process->pid, thread->seen_id, &poll));
		if (poll.at)
			TRY(thread_log_add_gil_poll(log, poll));
	}
	return NULL;
}

void thread_watch_renew(struct thread_watch *watch, uint32_t block_stacks)
{
	watch->block_stacks = block_stacks;
	vec_each(thread, &watch->threads) {
		if (watch->probe && thread->event.fd >= 0)
			stack_probe_allow_blocks(watch->probe, thread->seen_id, block_stacks);
	}
}

void thread_watch_forget(struct thread_watch *watch, uint64_t horizon)
{
	size_t kept = 0;
	vec_each(thread, &watch->threads) {
		bool is_read = thread->event.ring &&
			       thread->event.ring->data_tail == thread->event.ring->data_head;
		if (is_read && perf_event_has_ended(&thread->event))
			release(watch, thread);
		thread_log_forget(&thread->log, horizon);
		if (thread->ended_at && thread->ended_at < horizon)
			thread_log_deinit(&thread->log);
		else
			watch->threads.items[kept++] = *thread;
	}
	watch->threads.count = kept;
	watch->last_added = 0;
}
