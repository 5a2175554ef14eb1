/* The formats inside CPython's objects. The bytes are untrusted. */
#pragma once

#include "base/cursor.h"

/*
 * The line of the instruction at `index`, which counts units of two bytes, by a code object's
 * co_linetable. Gives 0 where the table has none.
 */
uint32_t python_line(unsigned minor_version, struct cursor table, int32_t first_line,
		     int64_t index);
/* Writes characters of `width` bytes as UTF-8, as many as fit, and a zero byte. Gives whether all
 * did. */
bool python_text(struct cursor characters, unsigned width, char *ret, size_t size);
