/* How many blocks of a kernel fit on one SM at a time, with the driver's default carve-out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	WARP_THREADS = 32,
	SM_SCHEDULERS = 4,
	MOST_SM_WARPS = 64
};

/* Of limits that allow equally many blocks, the first is named. */
enum occupancy_limit {
	OCCUPANCY_FULL, /* the SM holds no more warps */
	OCCUPANCY_REGISTERS,
	OCCUPANCY_SHARED_MEMORY,
	/* Blocks are so small that the SM holds no more of them, or leave a rest of warps. */
	OCCUPANCY_BLOCK_SIZE,
	OCCUPANCY_BARRIERS,
	OCCUPANCY_LIMITS
};

struct block_needs {
	uint64_t threads, registers; /* the registers are of one thread */
	uint64_t shared_bytes; /* static and dynamic, without those that the driver reserves */
	uint64_t barriers;
};

struct occupancy {
	uint32_t blocks, warps, most_warps; /* on one SM */
	enum occupancy_limit limit;
	uint32_t
		blocks_by[OCCUPANCY_LIMITS]; /* what each alone allows; UINT32_MAX for any number */
};

/* False for an architecture that we do not know, and for a block that cannot run there. */
bool occupancy_find(unsigned architecture, const struct block_needs *needs, struct occupancy *ret);
/* That one SM can hold; 0 if unknown. */
unsigned occupancy_most_warps(unsigned architecture);
