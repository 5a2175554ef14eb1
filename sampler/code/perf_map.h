/*
 * /tmp/perf-PID.map, in which JIT compilers name their code: "START SIZE NAME" on each line, with
 * both numbers in hexadecimal (tools/perf/Documentation/jit-interface.txt in Linux).
 */
#pragma once

#include "base/table.h"
#include "sampler/os/process.h"

enum {
	LONGEST_MAP_LINE = 4096
};

struct perf_map {
	char path[40];
	int64_t process_start; /* on the wall clock, in seconds */
	int fd;
	uint64_t inode, read_up_to;
	struct table pages; /* from a page of code to the lines that name a part of it */
	size_t entries;
};

/* While the process lives. Opens nothing yet. */
void perf_map_init(struct perf_map *map, const struct process *process);
void perf_map_deinit(struct perf_map *map);
/* Reads what has been added, with the rights of `process`. No map is no error. */
struct error *perf_map_update(struct perf_map *map, const struct process *process, bool *grew_ret);
/* The last line that covers the address counts. */
bool perf_map_find(struct perf_map *map, uint64_t address, char name_ret[LONGEST_MAP_LINE]);
