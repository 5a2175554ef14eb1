#include "report/hang/thread_likeness.h"

#include "base/util.h"
#include "symbolize/join/library_files.h"

/* NCCL and CUPTI poll as the driver does, and have threads of their own. So has our agent. */
static bool is_of_driver(const struct frame *frame)
{
	static const char *const libraries[] = { "libcuda.so", "libcudart", "libnvidia-",
						 "libnccl",    "libcupti",  "libgpusample-agent" };
	for (size_t i = 0; frame->kind == FRAME_HOST && i < ARRAY_SIZE(libraries); i++) {
		if (starts_with(path_base(frame->module), libraries[i]))
			return true;
	}
	return frame->kind == FRAME_HOST && function_is_cudas(frame->name, frame->short_name);
}

static bool is_of_program(const struct frame *frame)
{
	return frame->kind == FRAME_PYTHON ||
	       (frame->kind == FRAME_HOST && frame->owner != OWNER_FRAMEWORK);
}

struct standing_thread standing_thread_of(int64_t id, enum host_state state,
					  const struct path *stack)
{
	size_t named = stack->frames[0]->kind == FRAME_THREAD;
	struct standing_thread thread = { id,
					  state,
					  named ? stack->frames[0]->name : "",
					  { stack->frames + named, stack->depth - named } };
	bool has_program = false;
	for (; thread.own_depth < thread.stack.depth &&
	       !is_of_driver(thread.stack.frames[thread.own_depth]);
	     thread.own_depth++)
		has_program |= is_of_program(thread.stack.frames[thread.own_depth]);
	thread.is_of_driver = !has_program && thread.own_depth < thread.stack.depth;
	return thread;
}

size_t threads_shared_frames(const struct standing_thread *a, const struct standing_thread *b)
{
	size_t count = 0;
	while (count < MIN(a->own_depth, b->own_depth) &&
	       a->stack.frames[count] == b->stack.frames[count])
		count++;
	return count;
}

static bool is_at_work(const struct standing_thread *thread)
{
	return thread->state == HOST_RUNNING && thread->own_depth == thread->stack.depth;
}

static bool has_python(const struct standing_thread *thread)
{
	for (size_t i = 0; i < thread->own_depth; i++) {
		if (thread->stack.frames[i]->kind == FRAME_PYTHON)
			return true;
	}
	return false;
}

/* Python's frames, or without any the program's own; NULL after the last. */
static const struct frame *next_call(const struct standing_thread *thread, bool is_python,
				     size_t *index)
{
	while (*index < thread->own_depth) {
		const struct frame *frame = thread->stack.frames[(*index)++];
		if (is_python ? frame->kind == FRAME_PYTHON : is_of_program(frame))
			return frame;
	}
	return NULL;
}

/* The inner frames of one that runs change all the time. Two in one loop differ from its line on.
 */
static bool are_in_like_calls(const struct standing_thread *a, const struct standing_thread *b)
{
	bool is_python = has_python(a) || has_python(b), both_run = is_at_work(a) && is_at_work(b);
	size_t i = 0, j = 0, shared = 0;
	const struct frame *left, *right;
	for (;; shared++) {
		left = next_call(a, is_python, &i);
		right = next_call(b, is_python, &j);
		if (!left || left != right)
			break;
	}
	if (!left || !right)
		return left == right || (both_run && shared);
	return both_run && left->name == right->name && left->file == right->file &&
	       (!next_call(a, is_python, &i) || !next_call(b, is_python, &j));
}

bool threads_stand_alike(const struct standing_thread *a, const struct standing_thread *b)
{
	/* A rank that a signal or a debugger has stopped holds up others that are in the same call.
	 */
	if ((a->state == HOST_STOPPED) != (b->state == HOST_STOPPED))
		return false;
	if (is_at_work(a) || is_at_work(b))
		return are_in_like_calls(a, b);
	return a->own_depth == b->own_depth && threads_shared_frames(a, b) == a->own_depth;
}

bool helper_threads_stand_alike(const struct standing_thread *a, const struct standing_thread *b)
{
	return threads_stand_alike(a, b) ||
	       ((is_at_work(a) || is_at_work(b)) && a->name == b->name && !has_python(a) &&
		!has_python(b));
}
