#include "symbolize/join/own_code.h"

#include <fnmatch.h>

#include "base/util.h"
#include "profile/rows.h"

/* How well a frame serves as the caller; the later, the better. */
enum fitness {
	LABEL,
	ANY_FRAME,
	NATIVE_PACKAGE,
	/* In a Python program, such a frame is more likely of what embeds the interpreter. */
	PROGRAM_WITHOUT_SOURCE,
	PYTHON_FRAMEWORK,
	PYTHON_PACKAGE,
	OWN_CODE,
};

/*
 * What pip writes for a command, or what multiprocessing starts a worker with. They lie outside the
 * packages that they start. `callee` is the next Python frame inwards, or NULL.
 */
static bool is_launcher(const struct frame *frame, const struct frame *callee)
{
	if (!callee || strcmp(frame->name, "<module>") != 0)
		return false;
	if (strcmp(frame->file, "<string>") == 0)
		return strstr(callee->file, "/multiprocessing/");
	return fnmatch("*/bin/*", frame->file, 0) == 0 && !ends_with(frame->file, ".py") &&
	       callee->owner != OWNER_USER;
}

/*
 * What exec made, such as the launcher of each of Inductor's kernels, has the same file name as the
 * program of python -c. But no frame from a file stands above that.
 */
static bool is_generated(const struct path *stack, size_t index)
{
	if (strcmp(stack->frames[index]->file, "<string>") != 0)
		return false;
	for (size_t i = 0; i < index; i++) {
		if (stack->frames[i]->kind == FRAME_PYTHON &&
		    strcmp(stack->frames[i]->file, "<string>") != 0)
			return true;
	}
	return false;
}

static enum fitness python_fitness(const struct path *stack, size_t index,
				   const struct frame *callee)
{
	const struct frame *frame = stack->frames[index];
	if (frame->owner == OWNER_USER && !is_launcher(frame, callee) &&
	    !is_generated(stack, index))
		return OWN_CODE;
	return frame->owner == OWNER_PACKAGE ? PYTHON_PACKAGE : PYTHON_FRAMEWORK;
}

static enum fitness native_fitness(const struct path *stack, size_t index)
{
	const struct frame *frame = stack->frames[index];
	if (frame_is_label(frame))
		return LABEL;
	/* A stub's caller is a host function that nvcc has made and named like the kernel. */
	if (frame->kind != FRAME_HOST || frame->owner == OWNER_FRAMEWORK ||
	    (index + 1 < stack->depth && strstr(stack->frames[index + 1]->name, "__device_stub_")))
		return ANY_FRAME;
	if (frame->owner == OWNER_PACKAGE)
		return NATIVE_PACKAGE;
	return *frame->file ? OWN_CODE : PROGRAM_WITHOUT_SOURCE;
}

size_t path_caller_index(const struct path *stack)
{
	size_t caller = stack->depth - 1;
	enum fitness best = LABEL;
	const struct frame *callee = NULL;
	for (size_t i = stack->depth; best != OWN_CODE && i--;) {
		const struct frame *frame = stack->frames[i];
		if (frame_is_marker(frame, LABEL_GIL_HOLDER))
			break;
		bool is_python = frame->kind == FRAME_PYTHON;
		enum fitness fitness =
			is_python ? python_fitness(stack, i, callee) : native_fitness(stack, i);
		if (fitness > best) {
			best = fitness;
			caller = i;
		}
		callee = is_python ? frame : callee;
	}
	return caller;
}

const struct frame *path_caller(const struct path *stack)
{
	return stack->frames[path_caller_index(stack)];
}

size_t path_own_index(const struct path *path)
{
	size_t with_line = path->depth;
	for (size_t i = path->depth; i--;) {
		const struct frame *frame = path->frames[i];
		if (!frame->line)
			continue;
		if (frame->owner == OWNER_USER)
			return i;
		with_line = with_line < path->depth ? with_line : i;
	}
	return MIN(with_line, path->depth - 1);
}

const struct frame *path_own_frame(const struct path *path)
{
	return path->frames[path_own_index(path)];
}
