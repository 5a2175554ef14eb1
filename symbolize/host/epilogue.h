/*
 * A rule for code that has no unwind table, from the code itself: what it does to the stack between
 * one of its instructions and a `ret` says where the return address is.
 */
#pragma once

#include <stddef.h>

#include "symbolize/host/unwind.h"

/* Gives how many of the `size` bytes it has read. */
typedef size_t code_reader(const void *context, uint64_t address, void *ret, size_t size);

/*
 * `address` is that of the next instruction, which with `after_call` follows a call. Gives all
 * zeroes if no way leads to a `ret` or a `leave`. This is slow: keep the result.
 */
struct unwind_rule epilogue_rule_at(code_reader *read, const void *context, uint64_t address,
				    bool after_call);
/* For code that begins with `push %rbp; mov %rsp, %rbp`. */
struct unwind_rule frame_pointer_rule(void);
