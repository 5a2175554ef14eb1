/*
 * Go writes no .eh_frame. Its runtime has a table of all functions instead, which stripping leaves
 * in place. This reads that of Go 1.18 and later (pcHeader and _func in Go's runtime).
 */
#pragma once

#include "base/cursor.h"
#include "symbolize/host/module.h"
#include "symbolize/host/unwind.h"

/* It lives as long as its module. All zeroes is that of a module without Go. */
struct go_table {
	struct cursor bytes;
	uint64_t count, text, names, programs, functions;
	unsigned flags_offset;
};

struct go_function {
	const char *name;
	uint64_t start, end;
	/* It moves the stack pointer to another stack, so `rule` holds only on the first. */
	bool switches_stacks;
	struct unwind_rule rule; /* at the address that was asked for */
};

struct go_table go_table_of(const struct host_module *module);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret);
/* The function that leaves a goroutine's stack for the thread's, and calls C there. */
bool go_find_cgo_switch(const struct go_table *table, struct go_function *ret);
