#include "sampler/agent/idle.h"

#include "base/clock.h"
#include "base/util.h"
#include "sampler/agent/contexts.h"
#include "sampler/agent/gate.h"
#include "sampler/agent/thread.h"

#define LONGEST_PATIENCE (30 * SECOND)
#define POLL_INTERVAL (50 * MICROSECOND)

static atomic_bool under_way;
static _Atomic uint64_t last_wait_ns;
/* The waiting thread's, while `under_way` is set. */
static CUcontext awaited[MAX_CONTEXTS + 1];
static size_t awaited_count;

void idle_reset(void)
{
	last_wait_ns = 0;
}

/* A context that fails to synchronise is dead, and runs nothing either. */
static void *synchronise(void *unused)
{
	in_agent = true;
	uint64_t start = clock_now();
	for (size_t i = 0; i < awaited_count; i++) {
		if (nvidia.cuCtxSetCurrent(awaited[i]) == CUDA_SUCCESS)
			(void)nvidia.cuCtxSynchronize();
	}
	(void)nvidia.cuCtxSetCurrent(NULL);
	last_wait_ns = clock_now() - start;
	under_way = false;
	return NULL;
}

static bool outlasts(uint64_t patience_ns, bool holding_gate)
{
	for (uint64_t end = clock_now() + patience_ns; under_way && clock_now() < end;) {
		if (holding_gate)
			gate_keep_closed();
		thread_pause(POLL_INTERVAL);
	}
	return under_way;
}

bool idle_is_far_off(uint64_t patience_ns)
{
	return under_way && outlasts(patience_ns, false);
}

bool idle_await(CUcontext current, uint64_t patience_ns, bool may_wait_longer)
{
	if (atomic_exchange(&under_way, true))
		return false;
	awaited_count = 0;
	if (current && !context_by_handle(current))
		awaited[awaited_count++] = current;
	for (size_t i = 0; i < MAX_CONTEXTS; i++) {
		if (contexts[i].key)
			awaited[awaited_count++] = contexts[i].handle;
	}
	/* A target that always keeps a long queue is idle only if it is held for that long. */
	if (may_wait_longer)
		patience_ns = MAX(patience_ns, MIN(last_wait_ns / 2 * 3, LONGEST_PATIENCE));
	pthread_t thread;
	if (!thread_start(synchronise, NULL, &thread)) {
		under_way = false;
		return false;
	}
	pthread_detach(thread);
	return !outlasts(patience_ns, true);
}
