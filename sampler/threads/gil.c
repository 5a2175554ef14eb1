#include "sampler/threads/gil.h"

#include <sys/syscall.h>
#include <sys/uio.h>

#include "sampler/os/perf_event.h"
#include "sampler/threads/thread_copy.h"

enum {
	MOST_INTERPRETERS = 16
};

/* struct _gil_runtime_state (pycore_gil.h), up to where its conditions and mutexes begin. */
struct gil_head {
	uint64_t interval, last_holder;
	int32_t is_locked;
	uint64_t switches;
};

#define GIL_SIZE (sizeof(struct gil_head) + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t)))

static bool read_memory(pid_t thread, uint64_t address, void *ret, size_t size)
{
	return process_vm_readv(thread, &(struct iovec){ ret, size }, 1,
				&(struct iovec){ (void *)(uintptr_t)address, size }, 1,
				0) == (ssize_t)size;
}

static uint64_t word_at(pid_t thread, uint64_t address)
{
	uint64_t word = 0;
	return read_memory(thread, address, &word, sizeof(word)) ? word : 0;
}

/* A wrong offset can only find nothing, since the futex must lie within what it leads to. */
static uint64_t gil_around(const struct python_runtime *runtime, pid_t thread, uint64_t futex)
{
	uint64_t gil = runtime->layout.first_interpreter + runtime->runtime_gil;
	if (runtime->runtime_gil)
		return futex - gil < GIL_SIZE ? gil : 0;
	uint64_t interpreter = word_at(thread, runtime->layout.first_interpreter);
	for (int i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
		gil = word_at(thread, interpreter + runtime->interpreter_gil);
		if (futex - gil < GIL_SIZE)
			return gil;
		interpreter = word_at(thread, interpreter + runtime->layout.interpreter_next);
	}
	return 0;
}

struct gil_state gil_awaited(const struct python_runtime *runtime, const struct thread_view *waiter)
{
	struct gil_state gil = { waiter->system_call == SYS_futex
					 ? gil_around(runtime, waiter->id, waiter->arguments[0])
					 : 0 };
	struct gil_head head = { 0 };
	if (gil.address && read_memory(waiter->id, gil.address, &head, sizeof(head)) &&
	    head.is_locked == 1)
		gil.holder = word_at(waiter->id, head.last_holder + runtime->layout.thread_id);
	gil.switches = head.switches;
	return gil;
}

bool gil_is_unchanged(const struct gil_state *gil, pid_t thread)
{
	struct gil_head head = { 0 };
	return read_memory(thread, gil->address, &head, sizeof(head)) && head.is_locked == 1 &&
	       head.switches == gil->switches;
}

struct error *gil_find_holder(const struct gil_state *gil, pid_t process, pid_t *thread)
{
	if (gil->holder && *thread && pthread_of(*thread) == gil->holder)
		return NULL;
	*thread = 0;
	AUTO_VEC thread_list ids = { 0 };
	if (gil->holder)
		TRY(list_threads(process, &ids));
	vec_each(id, &ids) {
		if (!*thread && pthread_of(*id) == gil->holder)
			*thread = *id;
	}
	return NULL;
}
