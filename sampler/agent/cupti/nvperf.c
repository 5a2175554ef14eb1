#include "sampler/agent/cupti/nvperf.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/util.h"
#include "sampler/agent/cupti/call_log.h"
#include "sampler/agent/cupti/cupti_search.h"
#include "sampler/agent/cupti/libraries.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/runtime/per_thread.h"
#include "sampler/agent/runtime/thread.h"
#include "sampler/agent/state/driver_lock.h"

/* Those of CUDA 13.0 load in 0.2 to 0.4 s, and at once if the target has them already. */
#define LOADING_PATIENCE SECOND
#define RUNNING_JOBS_PATIENCE (50 * MILLISECOND)

static atomic_bool is_loading;
/* The loading thread's, while `is_loading` is set. */
static struct {
	bool is_done, has_failed;
	enum agent_notice notice;
	char detail[PATH_MAX];
} loading;

static bool fail(enum agent_notice notice, const char *detail)
{
	loading.notice = notice;
	snprintf(loading.detail, sizeof(loading.detail), "%s", detail ? detail : "");
	return false;
}

/*
 * CUPTI opens these by name alone. It samples nothing if that fails, and crashes if it gets another
 * installation's (gpufl-client's notes), so its own siblings are loaded first.
 */
static bool load_siblings(void)
{
	static const char *const names[] = { NVPERF_LIBRARIES };
	char cupti[PATH_MAX] = "", sibling[PATH_MAX + 32], loaded[PATH_MAX];
	Dl_info library;
	if (dladdr((void *)nvidia.cuptiPCSamplingEnable, &library))
		snprintf(cupti, sizeof(cupti), "%s", library.dli_fname);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		snprintf(sibling, sizeof(sibling), "%.*s%s", (int)(path_base(cupti) - cupti), cupti,
			 names[i]);
		bool is_loaded = find_loaded_library(names[i], loaded);
		if (is_loaded && !is_same_file(loaded, sibling))
			return fail(NOTICE_NVPERF_MISMATCH, loaded);
		/* Every CUPTI has the first. Without its own, it would take whichever it finds. */
		if (!is_loaded && !dlopen(sibling, RTLD_NOW) && i == 0)
			return fail(stat(sibling, &(struct stat){ 0 }) == 0 ? NOTICE_NVPERF_UNUSABLE
									    : NOTICE_NO_NVPERF,
				    dlerror());
	}
	return true;
}

static void *load(void *unused)
{
	this_thread()->in_agent = true;
	loading.has_failed = !libraries_between_forks(load_siblings);
	loading.is_done = true;
	is_loading = false;
	return NULL;
}

/* On a thread of its own: the loader's lock may be held by a thread that waits for the driver lock.
 */
enum nvperf_outcome nvperf_load(bool may_hold_target)
{
	COST(COUNTER_HELD_NS);
	if (!is_loading && !loading.is_done) {
		LOG("loading libnvperf");
		is_loading = true;
		pthread_t thread;
		if (!thread_start(load, NULL, &thread)) {
			is_loading = false;
			channel_notice(NOTICE_SAMPLING_FAILED, CUPTI_SUCCESS,
				       "the target cannot start another thread");
			return NVPERF_FAILED;
		}
		pthread_detach(thread);
	}
	uint64_t patience = may_hold_target ? LOADING_PATIENCE : RUNNING_JOBS_PATIENCE;
	for (uint64_t end = clock_now() + patience; is_loading && clock_now() < end;) {
		driver_lock_extend();
		thread_pause(100 * MICROSECOND);
	}
	if (is_loading)
		return NVPERF_NOT_YET;
	if (!loading.has_failed)
		return NVPERF_LOADED;
	/* The cause may be gone by the next recording. */
	loading.is_done = false;
	channel_notice(loading.notice, CUPTI_SUCCESS, loading.detail);
	return NVPERF_FAILED;
}

bool nvperf_is_loading(void)
{
	return is_loading;
}
