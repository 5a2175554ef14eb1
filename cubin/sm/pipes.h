/* The pipes of an SM to which its schedulers issue instructions. */
#pragma once

#include <stdbool.h>

enum sass_pipe {
	PIPE_UNKNOWN,
	PIPE_FMA, /* single precision, and integer multiplies */
	PIPE_ALU, /* other integer work, logic, comparisons and moves */
	PIPE_FP16,
	PIPE_FP64,
	PIPE_TENSOR,
	PIPE_SPECIAL, /* Nsight Compute's XU: special functions, and most conversions */
	PIPE_MEMORY,  /* loads, stores, atomics, copies, textures and shuffles */
	PIPE_UNIFORM,
	PIPE_CONTROL, /* branches, barriers and all others */
	PIPE_COUNT
};

struct pipe_name {
	const char *key, *title; /* "fp64" and "FP64" */
};

extern const struct pipe_name pipe_names[PIPE_COUNT];

/* `opcode` is a name of sass_opcode_name's, or "". */
enum sass_pipe pipe_of(const char *opcode);
/*
 * For how many of a scheduler's cycles one instruction keeps the pipe busy, at least. 0 where that
 * depends on its operands, or is not known.
 */
double pipe_cycles(enum sass_pipe pipe, unsigned architecture);
/* Whether it starts a bulk copy or a matrix multiply that runs on while its warp does other things.
 */
bool sass_is_asynchronous(const char *opcode);
