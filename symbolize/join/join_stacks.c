/* Turns a recorded stack into the frames that users see. */
#include <inttypes.h>
#include <limits.h>

#include "symbolize/host/aten_operators.h"
#include "symbolize/join/join_state.h"
#include "symbolize/join/namesakes.h"
#include "symbolize/join/own_code.h"

typedef VEC(const struct frame *) frame_list;

struct named_location {
	size_t first_row; /* of the recording's frames */
	/* Its part of the join's `named_frames`. */
	uint32_t first, count;
	bool is_named, is_joint;
};

/* A stack is mostly asked for with one kernel, again and again. */
struct named_stack {
	const struct kernel *kernel;
	const struct path *path;
};

static bool is_device_stub(const struct frame *frame)
{
	return strstr(frame->name, "__device_stub_") != NULL;
}

/* All that runs inside one of these is CUDA's, whether or not it has a name. */
static bool enters_cuda(const struct frame *frame)
{
	static const char *const modules[] = { "libcuda.so", "libcudart" };
	static const char *const functions[] = { "cudaLaunchKernel",
						 "__cudaLaunchKernel",
						 "cudaLaunchCooperativeKernel",
						 "cudaGraphLaunch",
						 "cudaMemcpy",
						 "cudaMemset",
						 "cudaFree",
						 "cudaDeviceSynchronize",
						 "cudaStreamSynchronize",
						 "cudaEventSynchronize" };
	if (frame->kind != FRAME_HOST)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++) {
		if (starts_with(frame->module, modules[i]))
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (starts_with(frame->short_name, functions[i]))
			return true;
	}
	return is_device_stub(frame);
}

/* Without scope or template arguments. */
static bool has_bare_name(const struct kernel *kernel, const char *name)
{
	const char *scope_end = strrchr(kernel->short_name, ':');
	const char *bare = scope_end ? scope_end + 1 : kernel->short_name;
	size_t length = strcspn(name, "<");
	return strcspn(bare, "< ") == length && strncmp(bare, name, length) == 0;
}

static struct error *add_named_frame(struct join *join, const struct frame *frame)
{
	TRY_ALLOC(frame);
	return vec_add(&join->named_frames, (struct named_frame){ frame, enters_cuda(frame) });
}

static const struct frame *marker(struct join *join, const char *name)
{
	return profile_frame(join->profile, FRAME_MARKER, name, "", "", 0, false);
}

static struct error *add_operator(struct join *join, const char *name)
{
	return add_named_frame(
		join, profile_frame(join->profile, FRAME_OPERATOR, name, "", "", 0, false));
}

static struct error *add_row(struct join *join, const struct frame_row *row, const char *module,
			     bool inlined)
{
	static const enum frame_kind kinds[ROLE_COUNT] = {
		[ROLE_NATIVE] = FRAME_HOST,
		[ROLE_PYTHON] = FRAME_PYTHON,
		[ROLE_INTERPRETER] = FRAME_HOST,
		[ROLE_THREAD] = FRAME_THREAD,
		[ROLE_RANGE] = FRAME_RANGE,
		[ROLE_CAPTURE] = FRAME_CAPTURE,
		[ROLE_MODULE] = FRAME_MODULE,
		[ROLE_BACKWARD] = FRAME_BACKWARD,
		[ROLE_UNLINKED_BACKWARD] = FRAME_UNLINKED_BACKWARD,
		[ROLE_RECOMPUTED] = FRAME_RECOMPUTED,
		[ROLE_PYTHON_STALL] = FRAME_MARKER,
	};
	char name[LONGEST_OPERATOR];
	if (row->role == ROLE_OPERATOR)
		return add_operator(join, row->function);
	if (row->role == ROLE_NATIVE && operator_of_function(row->function, name))
		TRY(add_operator(join, name));
	bool is_module = row->role == ROLE_MODULE;
	const char *home = is_module || row->role == ROLE_PYTHON ? row->file : module;
	return add_named_frame(join, profile_frame(join->profile, kinds[row->role], row->function,
						   home, is_module ? "" : row->file,
						   (uint32_t)row->line, inlined));
}

static struct error *name_location(struct join *join, int64_t location_id)
{
	if (!location_id)
		return add_named_frame(join, marker(join, "[truncated]"));
	const struct recording *recording = join->recording;
	const struct location_row *location = recording_row(recording, location, location_id);
	const char *module = recording_row(recording, module, location->module_id)->path;
	size_t first = join->locations[location_id].first_row, i = first;
	for (; i < recording->frame.count && recording->frame.items[i].location_id == location_id;
	     i++) {
		const struct frame_row *row = &recording->frame.items[i];
		join->locations[location_id].is_joint |=
			i == first && (row->role == ROLE_CAPTURE || row->role == ROLE_BACKWARD ||
				       row->role == ROLE_PYTHON_STALL);
		if (row->role != ROLE_INTERPRETER || join->profile->keeps_interpreter_frames)
			TRY(add_row(join, row, module, i > first));
	}
	if (i > first)
		return NULL;
	/* The recorder was cut off before it had named the location. */
	char name[NAME_MAX + 32];
	snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, path_base(module),
		 (uint64_t)location->address);
	return add_named_frame(
		join, profile_frame(join->profile, FRAME_HOST, name, module, "", 0, false));
}

static struct error *add_location(struct join *join, int64_t id)
{
	struct named_location *location = &join->locations[id];
	location->first = (uint32_t)join->named_frames.count;
	TRY(name_location(join, id));
	location->count = (uint32_t)join->named_frames.count - location->first;
	location->is_named = true;
	return NULL;
}

/* One stack on its way to a call into CUDA. */
struct call {
	bool has_code;
	size_t first_code; /* after the names of the thread and of ranges */
	size_t entry; /* the first frame inside CUDA, or 0. The first frame of code is never it. */
	const struct frame *last_operator;
};

static void note_frame(struct call *call, const struct named_frame *named, size_t index)
{
	if (call->has_code && !call->entry && named->enters_cuda)
		call->entry = index;
	else if (!call->has_code && !frame_is_label(named->frame))
		*call = (struct call){ true, index, 0, call->last_operator };
}

/* An operator is dispatched again below autograd, autocast and the like. It stands once. */
static bool repeats_operator(struct call *call, const struct frame *frame)
{
	if (!frame_is_label(frame))
		return false;
	bool repeats = frame == call->last_operator;
	call->last_operator = frame->kind == FRAME_OPERATOR ? frame : NULL;
	return repeats;
}

/*
 * Between `kernel<<<...>>>()` and the GPU stand a host function with the kernel's own name, nvcc's
 * stubs, the runtime and the driver. They are the same for every launch, so they are left out.
 */
static void cut_at_call_site(frame_list *frames, const struct call *call,
			     const struct kernel *kernel)
{
	size_t end = call->entry;
	if (!end)
		return;
	/* The host's time is spent in that call, so its name stays. */
	if (kernel->kind == WORK_HOST) {
		frames->count = end + 1;
		return;
	}
	const struct frame *last = frames->items[end - 1];
	/* DWARF gives an inlined static function its bare name. */
	bool is_host_twin = kernel_has_name(kernel, last->name) ||
			    (last->inlined && is_device_stub(frames->items[end]) &&
			     has_bare_name(kernel, last->name));
	frames->count =
		end - (end > call->first_code + 1 && last->kind == FRAME_HOST && is_host_twin);
}

static struct error *name_stack(struct join *join, int64_t stack_id, const struct kernel *kernel,
				const struct path **ret)
{
	/* A first walk finds the sizes, which spares the second a check for each frame. */
	size_t depth = 0, most_frames = 1;
	for (int64_t id = stack_id; id; depth++) {
		const struct stack_row *row = recording_row(join->recording, stack, id);
		if (!join->locations[row->location_id].is_named)
			TRY(add_location(join, row->location_id));
		most_frames += join->locations[row->location_id].count;
		id = row->parent_id;
	}
	AUTO_FREE const struct named_location **locations = malloc((depth + 1) * sizeof(void *));
	AUTO_VEC frame_list frames = { 0 };
	TRY_ALLOC(locations);
	TRY(vec_reserve(&frames, most_frames));
	for (int64_t id = stack_id, i = 0; i < (int64_t)depth; i++) {
		const struct stack_row *row = recording_row(join->recording, stack, id);
		locations[i] = &join->locations[row->location_id];
		id = row->parent_id;
	}
	struct call call = { 0 };
	while (depth--) {
		const struct named_location *location = locations[depth];
		/* What stands before and after it are two stacks, each with a call into CUDA. */
		if (location->is_joint) {
			cut_at_call_site(&frames, &call, kernel);
			call = (struct call){ 0 };
		}
		for (size_t j = location->first; j < location->first + location->count; j++) {
			if (repeats_operator(&call, join->named_frames.items[j].frame))
				continue;
			note_frame(&call, &join->named_frames.items[j], frames.count);
			frames.items[frames.count++] = join->named_frames.items[j].frame;
		}
	}
	cut_at_call_site(&frames, &call, kernel);
	/* A stall of Python's that is the activity stands once. */
	if (frames.count > 1 && kernel->symbol &&
	    frame_is_marker(frames.items[frames.count - 1], kernel->symbol))
		frames.count--;
	if (!frames.count)
		TRY_ALLOC(frames.items[frames.count++] = marker(join, "[unattributed]"));
	TRY_ALLOC(*ret = profile_path(join->profile, frames.items, frames.count));
	return NULL;
}

static struct error *make_indexes(struct join *join)
{
	const struct recording *recording = join->recording;
	TRY_ALLOC(join->locations =
			  calloc(recording->location.count + 1, sizeof(*join->locations)));
	TRY_ALLOC(join->stacks = calloc(recording->stack.count + 1, sizeof(*join->stacks)));
	for (size_t i = recording->frame.count; i--;)
		join->locations[recording->frame.items[i].location_id].first_row = i;
	return NULL;
}

struct error *join_stack(struct join *join, int64_t stack_id, const struct kernel *kernel,
			 const struct path **ret)
{
	if (!join->locations)
		TRY(make_indexes(join));
	struct named_stack *named = &join->stacks[stack_id];
	if (named->kernel != kernel) {
		TRY(name_stack(join, stack_id, kernel, &named->path));
		named->kernel = kernel;
	}
	*ret = named->path;
	return NULL;
}
