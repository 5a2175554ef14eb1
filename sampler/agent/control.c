#include "sampler/agent/control.h"

#include "base/clock.h"
#include "base/util.h"
#include "sampler/agent/capture.h"
#include "sampler/agent/channel.h"
#include "sampler/agent/gate.h"
#include "sampler/agent/modules.h"
#include "sampler/agent/sampling.h"
#include "sampler/agent/schedule.h"
#include "sampler/agent/shapes.h"
#include "sampler/agent/thread.h"
#include "sampler/agent/tracing.h"

/* Calls that began before we subscribed are unknown to the gate: give them time to end. */
#define SETTLE_TIME (100 * MILLISECOND)
#define DRAIN_INTERVAL (100 * MILLISECOND)
#define FLUSH_INTERVAL (200 * MILLISECOND)
#define SILENCE (500 * MILLISECOND)
/* How long a stop waits for a CUDA call, and twice that for the GPU once a call has come. */
#define STOP_GRACE (500 * MILLISECOND)
#define LEAST_PATIENCE (2 * MILLISECOND)
#define MOST_PATIENCE (64 * MILLISECOND)
#define LAST_CHANCE_PATIENCE (200 * MILLISECOND)

enum phase {
	IDLE,
	ACTIVE,
	SHUT_DOWN, /* the agent's thread has yet to tidy up */
	RETIRED,
};

enum {
	DUE_DRAIN = 1,
	DUE_CHANGE = 2,
	DUE_STOP = 4
};

static struct control {
	_Atomic enum phase phase;
	atomic_uint due;
	atomic_bool want_sampling, want_tracing, want_windows;
	atomic_bool module_was_unloaded, shutting_down, final_flush_done, started_anywhere;
	_Atomic uint64_t next_attempt, patience, last_drain, stop_requested_at;
	bool attached_late, subscribed;
	CUpti_SubscriberHandle subscriber;
	/* The agent thread's own. */
	bool sampling_allowed;
	struct schedule schedule;
	uint64_t last_flush;
} control;

static pthread_mutex_t cupti_lock = PTHREAD_MUTEX_INITIALIZER;

static bool lock_cupti_within(uint64_t patience)
{
	struct timespec deadline = clock_timespec(clock_read(CLOCK_REALTIME) + patience);
	return pthread_mutex_timedlock(&cupti_lock, &deadline) == 0;
}

bool control_lock_cupti(void)
{
	if (!lock_cupti_within(LAST_CHANCE_PATIENCE))
		return false;
	if (control.phase != RETIRED)
		return true;
	control_unlock_cupti();
	return false;
}

void control_unlock_cupti(void)
{
	pthread_mutex_unlock(&cupti_lock);
}

bool control_is_active(void)
{
	return atomic_load_explicit(&control.phase, memory_order_acquire) == ACTIVE;
}

bool control_is_idle(void)
{
	return control.phase == IDLE;
}

static bool change_phase(enum phase from, enum phase to)
{
	return atomic_compare_exchange_strong(&control.phase, &from, to);
}

/* A closed gate with no capture open. The check comes second, when no capture can begin. */
static bool seize(uint64_t patience)
{
	if (capture_is_open() || !gate_close(patience))
		return false;
	if (!capture_is_open() && control_is_active())
		return true;
	gate_open();
	return false;
}

/*
 * A thread may sit in a launch for as long as a kernel runs. Each failure doubles our patience, and
 * the pause after it keeps the other threads' share of waiting at a tenth.
 */
static bool seize_politely(void)
{
	if (clock_coarse() < control.next_attempt || capture_is_open())
		return false;
	uint64_t patience = control.patience, start = clock_now();
	if (seize(patience)) {
		control.patience = LEAST_PATIENCE;
		return true;
	}
	if (clock_now() - start >= patience) {
		control.patience = MIN(patience * 2, MOST_PATIENCE);
		control.next_attempt = clock_coarse() + patience * 10;
	}
	return false;
}

static void drain(bool on_own_thread)
{
	control.due &= ~DUE_DRAIN;
	sampling_drain_all(on_own_thread);
	control.last_drain = clock_coarse();
	if (sampling_needs_repair())
		control.due |= DUE_CHANGE;
}

/* Off before on, because an older CUPTI cannot do both at once. */
static void follow_wishes(struct context *context)
{
	control.due &= ~DUE_CHANGE;
	bool sample = control.want_sampling, trace = control.want_tracing;
	if (control.want_windows)
		tracing_begin_windows();
	if (!sample)
		sampling_finish_all();
	else if (sampling_needs_repair())
		sampling_repair();
	bool exclusive = nvidia.cupti_version < CUPTI_12_9;
	tracing_set(trace && !(exclusive && sampling_is_on()));
	if (context) {
		sampling_attend(context, sample && !(exclusive && tracing_is_on()));
		control.started_anywhere = true;
	}
	uint32_t state = shared->state;
	if (state < AGENT_STOP_PENDING)
		atomic_compare_exchange_strong(&shared->state, &state,
					       sampling_is_on() ? AGENT_SAMPLING : AGENT_WAITING);
}

static CUptiResult set_callbacks(bool on)
{
	static const CUpti_CallbackId resources[] = {
		CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_LOADED,
		CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,   CUPTI_CBID_RESOURCE_MODULE_PROFILED,
		CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
	};
	CUptiResult result = nvidia.cuptiEnableCallback(
		on, control.subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
	for (size_t i = 0; i < ARRAY_SIZE(resources) && result == CUPTI_SUCCESS; i++)
		result = nvidia.cuptiEnableCallback(on, control.subscriber,
						    CUPTI_CB_DOMAIN_RESOURCE, resources[i]);
	/* The gate must see every call, also those of drivers newer than our headers. */
	if (result == CUPTI_SUCCESS)
		result = nvidia.cuptiEnableDomain(on, control.subscriber,
						  CUPTI_CB_DOMAIN_DRIVER_API);
	return result;
}

static void finish(void)
{
	if (change_phase(ACTIVE, SHUT_DOWN))
		shared->state = AGENT_STOPPED;
}

/* From the exit of a driver call, with the gate closed. */
static void shut_down(const CUpti_CallbackData *call)
{
	bool finalize = nvidia.cupti_version >= CUPTI_12_6;
	control.shutting_down = true;
	sampling_finish_all();
	/* Finalize will wait for the GPU anyway. Waiting first gives the last kernels their times.
	 */
	if (finalize && call->context && !control.final_flush_done)
		(void)nvidia.cuCtxSynchronize();
	tracing_set(false);
	/* If our own thread is stuck in CUPTI, the next call tries again. */
	if (!control_lock_cupti())
		return;
	tracing_flush(true);
	if (finalize) {
		gate_hold_captures_only();
		control.subscribed = nvidia.cuptiFinalize() != CUPTI_SUCCESS;
	}
	if (control.subscribed) {
		channel_notice(NOTICE_NOT_FINALIZED, CUPTI_SUCCESS, NULL);
		(void)set_callbacks(false);
	}
	finish();
	control_unlock_cupti();
}

static void serve(struct context *context, const CUpti_CallbackData *exiting_call)
{
	int cancellation;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	if (control.due & DUE_STOP) {
		if (exiting_call)
			shut_down(exiting_call);
	} else {
		if (control.due & DUE_DRAIN)
			drain(false);
		if ((control.due & DUE_CHANGE) || (context && context->needs_attention))
			follow_wishes(context);
	}
	gate_open();
	pthread_setcancelstate(cancellation, NULL);
}

void control_before_launch(struct context *context)
{
	/* After a late attach, only the end of a launch shows that it was not part of a capture. */
	if (context && context->needs_attention && !control.attached_late && seize_politely())
		serve(context, NULL);
}

void control_after_call(const CUpti_CallbackData *call)
{
	struct context *context = context_find(call);
	if ((control.due || (context && context->needs_attention)) && seize_politely())
		serve(context, call);
}

/* Samples are matched to code by address, and a new module may take an old one's. */
void control_module_changed(bool loaded)
{
	if (!sampling_is_on())
		return;
	control.due |= DUE_DRAIN;
	if (atomic_exchange(&control.module_was_unloaded, !loaded) && loaded &&
	    seize(MOST_PATIENCE)) {
		drain(false);
		gate_open();
	}
}

void control_context_ending(CUcontext handle)
{
	struct context *context = context_by_handle(handle);
	if (!context)
		return;
	if (context->sampler && seize(LAST_CHANCE_PATIENCE)) {
		sampling_finish(context);
		gate_open();
	} else if (context->sampler) {
		channel_notice(NOTICE_TAIL_LOST, CUPTI_SUCCESS,
			       "a context ended while other threads were busy");
		sampling_abandon(context);
	}
	context_forget(context);
}

void control_fatal_error(CUptiResult result, const char *message)
{
	channel_notice(NOTICE_CUPTI_FATAL, result, message);
	control.subscribed = false;
	finish();
}

static void publish_wishes(void)
{
	const struct schedule *schedule = &control.schedule;
	bool sample = control.sampling_allowed && schedule->sample;
	if (sample == control.want_sampling && schedule->trace == control.want_tracing &&
	    schedule->windowed == control.want_windows)
		return;
	control.want_windows = schedule->windowed;
	control.want_tracing = schedule->trace;
	control.want_sampling = sample;
	for (size_t i = 0; i < MAX_CONTEXTS; i++)
		contexts[i].needs_attention = true;
	control.due |= DUE_CHANGE;
}

static void plan(bool take_turns)
{
	schedule_init(&control.schedule, settings.kernel_times == KERNEL_TIMES_AUTO, take_turns,
		      clock_coarse(), settings.seed);
}

static bool subscribe(CUpti_CallbackFunc callback)
{
	CUptiResult result = nvidia.cuptiSubscribe(&control.subscriber, callback, NULL);
	control.subscribed = result == CUPTI_SUCCESS;
	if (control.subscribed) {
		control.phase = ACTIVE;
		/* Until tracing is set up, no callback may change anything. */
		control.next_attempt = UINT64_MAX;
		result = set_callbacks(true);
	}
	if (result != CUPTI_SUCCESS) {
		channel_notice(NOTICE_SUBSCRIBE_FAILED, result, NULL);
		finish();
	}
	return result == CUPTI_SUCCESS;
}

void control_begin(CUpti_CallbackFunc callback, bool attached_late)
{
	control = (struct control){ .attached_late = attached_late, .patience = LEAST_PATIENCE };
	gate_reset();
	capture_reset();
	shapes_reset();
	modules_reset();
	contexts_reset();
	sampling_reset();
	tracing_reset();
	if (!libraries_load()) {
		shared->state = AGENT_STOPPED;
		return;
	}
	control.sampling_allowed = settings.pc_sampling && libraries_prepare_sampling();
	plan(control.sampling_allowed && tracing_is_possible() &&
	     nvidia.cupti_version < CUPTI_12_9);
	publish_wishes();
	if (!subscribe(callback)) {
		shared->state = AGENT_STOPPED;
		return;
	}
	if (control.schedule.take_turns) {
		channel_notice(NOTICE_TAKING_TURNS, CUPTI_SUCCESS, NULL);
		tracing_begin_windows();
	}
	tracing_set(control.want_tracing);
	uint32_t starting = AGENT_STARTING;
	atomic_compare_exchange_strong(&shared->state, &starting, AGENT_WAITING);
	control.next_attempt = attached_late ? clock_coarse() + SETTLE_TIME : 0;
}

void control_request_stop(void)
{
	if (!control_is_active() || (control.due & DUE_STOP))
		return;
	if (!control.started_anywhere && contexts[0].key && settings.pc_sampling)
		channel_notice(NOTICE_NO_SAFE_MOMENT, CUPTI_SUCCESS, NULL);
	control.stop_requested_at = clock_coarse();
	control.patience = MOST_PATIENCE;
	if (control.started_anywhere)
		control.next_attempt = 0;
	control.due |= DUE_STOP;
}

static void drain_on_own_thread(void)
{
	if (sampling_is_on() && seize_politely()) {
		drain(true);
		gate_open();
	}
}

/* No callback has come, or it is waiting for the GPU: send what can be had without one. */
static void declare_stop_pending(void)
{
	drain_on_own_thread();
	control.final_flush_done = true;
	tracing_flush(true);
	shared->state = AGENT_STOP_PENDING;
}

static void run_recording(uint64_t now)
{
	if (control.sampling_allowed && (shared->sampling_withdrawn ||
					 (control.schedule.take_turns && sampling_is_hopeless()))) {
		control.sampling_allowed = false;
		if (control.schedule.take_turns) {
			plan(false);
			control.schedule.windowed = true;
		}
	}
	/* A turn that the target's threads have not begun yet is not over. */
	if (tracing_is_possible() && !(control.due & DUE_CHANGE))
		schedule_advance(&control.schedule, now);
	publish_wishes();

	uint64_t last_drain = control.last_drain;
	if (!sampling_is_on())
		control.last_drain = now;
	else if (now >= last_drain + SILENCE)
		drain_on_own_thread();
	else if (now >= last_drain + DRAIN_INTERVAL)
		control.due |= DUE_DRAIN;
	if (now >= control.last_flush + FLUSH_INTERVAL) {
		control.last_flush = now;
		tracing_flush(false);
	}
}

void control_tick(void)
{
	if (!control_lock_cupti())
		return;
	uint64_t now = clock_coarse();
	if (control.phase == SHUT_DOWN) {
		/* Not from a callback, which CUPTI may wait for. */
		if (control.subscribed)
			(void)nvidia.cuptiUnsubscribe(control.subscriber);
		change_phase(SHUT_DOWN, IDLE);
	} else if (control_is_active() && !(control.due & DUE_STOP)) {
		run_recording(now);
	} else if (control_is_active() && !control.final_flush_done &&
		   now >= control.stop_requested_at + STOP_GRACE * (1 + control.shutting_down)) {
		declare_stop_pending();
	}
	control_unlock_cupti();
}

bool control_at_exit(void)
{
	/* A signal handler may call exit() from inside our callback, with our locks held. */
	if (in_agent || !control_is_active() || !channel_is_open())
		return false;
	in_agent = true;
	uint64_t deadline = clock_now() + LAST_CHANCE_PATIENCE;
	while (sampling_is_on() && control_is_active() && clock_now() < deadline) {
		if (seize(MOST_PATIENCE)) {
			sampling_finish_all();
			/* No other thread may start it again. */
			control.next_attempt = UINT64_MAX;
			gate_open();
		} else {
			clock_sleep(MILLISECOND);
		}
	}
	if (sampling_is_on())
		channel_notice(NOTICE_TAIL_LOST, CUPTI_SUCCESS,
			       "the process exited while other threads were busy");
	if (control_lock_cupti()) {
		if (control_is_active())
			tracing_flush(true);
		control.subscribed = false;
		finish();
		control_unlock_cupti();
	}
	in_agent = false;
	return true;
}

void control_retire(void)
{
	bool locked = lock_cupti_within(LAST_CHANCE_PATIENCE);
	control.phase = RETIRED;
	if (locked)
		control_unlock_cupti();
}

void control_after_fork(void)
{
	pthread_mutex_init(&cupti_lock, NULL);
	control.phase = IDLE;
}
