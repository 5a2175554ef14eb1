/* Where each version of CPython keeps what gpusample reads. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "bpf/python_layout.h"

/* Addresses are the file's own, until they are relocated. */
struct python_runtime {
	unsigned minor_version;
	uint64_t code_type;
	struct python_layout layout;
	/* Further offsets, which only the recorder needs. 0 is a missing member. */
	uint16_t c_frame_previous, code_first_line, code_first_traceable, code_instructions;
	uint16_t interpreter_modules, frame_globals, code_local_names, tuple_items,
		type_shared_keys;
	/* Up to 3.11 the GIL lies this far behind `first_interpreter`. Then each has a pointer to
	 * one. */
	uint16_t runtime_gil, interpreter_gil;
};

/*
 * The offsets of 3.10 to 3.12, or NULL. There are no addresses, and `first_interpreter` is an
 * offset in _PyRuntime.
 */
const struct python_runtime *python_offsets_of_version(unsigned minor_version);
/* The same for a later version, from the untrusted bytes of its _PyRuntime. */
struct error *python_offsets_read(struct cursor runtime, struct python_runtime *ret);
