#include "sampler/python/thread_names.h"

#include <ctype.h>

#include "base/clock.h"
#include "sampler/os/proc_fields.h"

/* For a thread that Python does not know. */
#define SEARCH_PERIOD SECOND
/* After this long without a stack, its id may be another thread's. */
#define LONGEST_SILENCE (10 * SECOND)

enum {
	MOST_THREADS = 1 << 14
};

struct known_thread {
	uint64_t object, read_since, searched_at, seen_at;
	char name[PYTHON_LONGEST_NAME];
};

void thread_names_deinit(struct thread_names *names)
{
	table_deinit(&names->threads);
	table_deinit(&names->own_ids);
}

/* perf gives the id that the recorder sees. */
static struct error *find_own_id(struct thread_names *names, const struct process *process,
				 uint32_t thread, uint64_t *ret)
{
	bool is_new;
	uint64_t *own = table_put(&names->own_ids, &thread, sizeof(thread), sizeof(*own), &is_new);
	TRY_ALLOC(own);
	if (is_new) {
		AUTO_BYTES struct bytes status = { 0 };
		error_free(process_read(process, &status, "task/%u/status", thread));
		*own = status_own_id(&status);
	}
	*ret = *own;
	return NULL;
}

static bool read_thread(struct python_heap *heap, uint64_t object, uint64_t id,
			struct known_thread *thread)
{
	char name[PYTHON_LONGEST_NAME];
	if (python_small_integer(heap, python_attribute(heap, object, "_native_id")) != id ||
	    !python_string(heap, python_attribute(heap, object, "_name"), name, sizeof(name)))
		return false;
	thread->object = object;
	snprintf(thread->name, sizeof(thread->name), "%s", name);
	return true;
}

static void search_threads(struct python_heap *heap, uint64_t id, struct known_thread *thread)
{
	AUTO_VEC python_items active = { 0 };
	(void)python_dict(
		heap, python_dict_get(heap, python_module_globals(heap, "threading"), "_active"),
		MOST_THREADS, &active);
	vec_each(item, &active) {
		if (read_thread(heap, item->value, id, thread))
			return;
	}
}

/* Python's own names only count threads, and would keep like ones apart. */
static bool is_chosen(const char *name)
{
	static const char *const stems[] = { "Thread-", "Dummy-", "ThreadPoolExecutor-",
					     "asyncio_" };
	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		if (starts_with(name, stems[i]) && isdigit((unsigned char)name[strlen(stems[i])]))
			return false;
	}
	return *name && strcmp(name, "MainThread") != 0;
}

struct error *thread_names_find(struct thread_names *names, struct python_heap *heap,
				const struct snapshot *snapshot, uint64_t outermost,
				const char **ret)
{
	*ret = NULL;
	if (table_count(&names->threads) + table_count(&names->own_ids) >= MOST_THREADS)
		thread_names_deinit(names);
	uint64_t id = snapshot->own_thread;
	if (!id)
		TRY(find_own_id(names, heap->process, snapshot->thread, &id));
	if (!id)
		return NULL;
	struct known_thread *thread =
		table_put(&names->threads, &id, sizeof(id), sizeof(*thread), NULL);
	TRY_ALLOC(thread);
	if (snapshot->time > thread->seen_at + LONGEST_SILENCE)
		*thread = (struct known_thread){ .object = thread->object };
	thread->seen_at = snapshot->time;

	/* Thread._bootstrap is a thread's outermost frame, and leads also to one that has ended. */
	bool is_known = (thread->read_since == heap->read_since && *thread->name) ||
			read_thread(heap, thread->object, id, thread) ||
			read_thread(heap, outermost, id, thread);
	thread->read_since = heap->read_since;
	if (!is_known && heap->read_since > thread->searched_at + SEARCH_PERIOD) {
		thread->searched_at = heap->read_since;
		search_threads(heap, id, thread);
	}
	*ret = is_chosen(thread->name) ? thread->name : NULL;
	return NULL;
}
