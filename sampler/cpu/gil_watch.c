#include "sampler/cpu/gil_watch.h"

#include "sampler/stacks/stacks.h"
#include "sampler/threads/gil.h"

void gil_watch_deinit(struct gil_watch *watch)
{
	free(TAKE(watch->copier));
}

static const struct snapshot *copy(struct gil_watch *watch, const struct host_program *program,
				   const struct thread_view *view)
{
	struct thread_identity identity;
	(void)thread_identity_read(program->process, view->id, &identity);
	return thread_copy(watch->copier,
			   (struct thread_to_copy){
				   program->process, view, &identity,
				   &stack_source_reader(program->source)->python.runtime.layout });
}

/* Of this round or the one before; 0 if there is none. */
static int64_t last_cpu_sample(const struct host_sampler *host, pid_t thread)
{
	int64_t stack_id = 0;
	vec_each(sample, &host->last_round)
		stack_id = (pid_t)sample->thread == thread ? sample->stack_id : stack_id;
	vec_each(sample, &host->samples)
		stack_id = (pid_t)sample->thread == thread ? sample->stack_id : stack_id;
	return stack_id;
}

/*
 * A CPU sample of the holder may be from when it did not hold the GIL, and without eBPF it has no
 * Python frames. So those are read now. Only the native frames show a collection, though.
 */
static struct error *read_holder(struct gil_watch *watch, const struct host_program *program,
				 const struct gil_state *gil, int64_t *ret)
{
	*ret = 0;
	TRY(gil_find_holder(gil, program->process->pid, &watch->last_holder));
	struct thread_view view;
	if (!watch->last_holder || !thread_view_read(program->process, watch->last_holder, &view))
		return NULL;
	const struct snapshot *snapshot = copy(watch, program, &view);
	if (!gil_is_unchanged(gil, view.id))
		return NULL;
	TRY(stack_source_read(program->source, snapshot, ret));
	return view.sp ? NULL
		       : stack_tree_copy_collection(watch->host->tree,
						    last_cpu_sample(watch->host, view.id), ret);
}

struct error *gil_watch_poll(struct gil_watch *watch, pid_t pid, pid_t thread, struct gil_poll *ret)
{
	*ret = (struct gil_poll){ 0 };
	struct host_program program;
	TRY(host_sampler_find(watch->host, pid, &program));
	struct thread_view view, after;
	if (!program.source || !stack_source_has_python(program.source) ||
	    !thread_view_read(program.process, thread, &view) || !view.sp)
		return NULL;
	struct gil_poll poll = { session_elapsed(watch->host->tree->session) };
	struct gil_state gil =
		gil_awaited(&stack_source_reader(program.source)->python.runtime, &view);
	if (gil.address) {
		if (!watch->copier)
			TRY_ALLOC(watch->copier = thread_copier_new());
		const struct snapshot *snapshot = copy(watch, &program, &view);
		if (!thread_view_read(program.process, thread, &after) ||
		    !thread_view_is_unchanged(&view, &after))
			return NULL;
		TRY(stack_source_read(program.source, snapshot, &poll.waiter_id));
		TRY(read_holder(watch, &program, &gil, &poll.holder_id));
	}
	*ret = poll;
	return NULL;
}

struct error *gil_watch_add_holder(struct gil_watch *watch, const struct host_program *program,
				   const struct thread_view *view, int64_t *stack_id)
{
	if (!*stack_id || !stack_source_has_python(program->source))
		return NULL;
	struct gil_state gil =
		gil_awaited(&stack_source_reader(program->source)->python.runtime, view);
	if (!gil.address)
		return NULL;
	if (!watch->copier)
		TRY_ALLOC(watch->copier = thread_copier_new());
	int64_t holder_id;
	TRY(read_holder(watch, program, &gil, &holder_id));
	return stack_tree_add_holder(watch->host->tree, holder_id, stack_id);
}
