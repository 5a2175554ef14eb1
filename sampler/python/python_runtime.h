/* Recognises CPython in a program or library, and finds its layout. */
#pragma once

#include "sampler/python/python_offsets.h"
#include "symbolize/host/module.h"

bool python_is_in(const struct host_module *file);
/* For a file that holds Python. The error says why its frames cannot be read. */
struct error *python_runtime_read(const struct host_module *file, struct python_runtime *ret);
void python_runtime_relocate(struct python_runtime *runtime, uint64_t distance);
/* Whether a function, by its symbol, is the loop that runs bytecode. Accepts NULL. */
bool python_is_evaluator(const char *symbol);
/* Whether all of a file counts as the interpreter: Python itself, its standard library, and libffi.
 */
bool python_owns_file(const char *path);
/* For a program that has Python linked in: whether an address is the interpreter's. */
struct error *python_owns_address(struct host_module *file, uint64_t address, bool *ret);
