/* Picks the frame by which a stack, or an instruction, is named. */
#pragma once

#include "symbolize/join/profile.h"

static inline bool frame_is_marker(const struct frame *frame, const char *name)
{
	return frame->kind == FRAME_MARKER && strcmp(frame->name, name) == 0;
}

/*
 * The caller of a host stack, for every table, sentence and page: the innermost frame of the user's
 * own code. Where all is installed code, as under `vllm serve`, it is the innermost Python frame
 * outside the tensor library. Failing that, it is the innermost of any Python, of native code that
 * is no framework's, or of anything. Modules, operators and other labels are no code. So in
 * linked backward it is the forward line, unless the user wrote the backward function too. In a
 * wait for the GIL it is the holder's, where that is known.
 */
size_t path_caller_index(const struct path *stack);
const struct frame *path_caller(const struct path *stack);

/*
 * Of GPU code, the index of the innermost frame with a line that is no library's. Failing that, of
 * the innermost with any line, or else of the innermost.
 */
size_t path_own_index(const struct path *path);
const struct frame *path_own_frame(const struct path *path);
