/* Recognises the code of CPython's garbage collector, also in a stripped interpreter. */
#pragma once

#include "symbolize/host/module.h"

/* The function that runs a collection, and the parts that the compiler has split off it. */
struct python_collector {
	struct function_range {
		uint64_t start, end;
	} parts[8];
	size_t count;
};

/* Searches the code of a file that has no table of symbols. For any other it finds no parts. */
struct python_collector python_collector_find(const struct host_module *file);
/* `symbol` is that of the function at `address`, or NULL. */
bool python_is_collector(const struct python_collector *collector, const char *symbol,
			 uint64_t address);
