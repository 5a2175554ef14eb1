#include "cubin/sm/occupancy.h"

#include "base/util.h"

enum {
	KIB = 1024,
	MOST_BLOCK_THREADS = 1024,
	MOST_THREAD_REGISTERS = 256,
	SCHEDULER_REGISTERS = 16384,
	REGISTER_UNIT = 256,
};

/* From the CUDA Programming Guide's table of compute capabilities, and cuda_occupancy.h. */
static const struct sm {
	unsigned architecture, warps, blocks, shared_kib;
	unsigned barriers; /* 0 where they set no limit */
} sms[] = {
	{ 70, 64, 32, 96 },	  { 72, 64, 32, 96 },	    { 75, 32, 16, 64 },
	{ 80, 64, 32, 164 },	  { 86, 48, 16, 100 },	    { 87, 48, 16, 164 },
	{ 88, 48, 16, 100 },	  { 89, 48, 24, 100 },	    { 90, 64, 32, 228, 64 },
	{ 100, 64, 32, 228, 64 }, { 101, 48, 24, 228, 24 }, { 103, 64, 32, 228, 64 },
	{ 110, 48, 24, 228, 24 }, { 120, 48, 24, 100, 24 }, { 121, 48, 24, 100, 24 },
};

static const struct sm *sm_of(unsigned architecture)
{
	for (size_t i = 0; i < ARRAY_SIZE(sms); i++) {
		if (sms[i].architecture == architecture)
			return &sms[i];
	}
	return NULL;
}

unsigned occupancy_most_warps(unsigned architecture)
{
	const struct sm *sm = sm_of(architecture);
	return sm ? sm->warps : 0;
}

static uint64_t units_of(uint64_t amount, uint64_t unit)
{
	return amount / unit + (amount % unit > 0);
}

/* A warp takes all its registers from one scheduler's. */
static uint32_t blocks_by_registers(uint64_t registers, uint32_t block_warps)
{
	if (!registers)
		return UINT32_MAX;
	uint64_t units = units_of(registers * WARP_THREADS, REGISTER_UNIT);
	return (uint32_t)(SCHEDULER_REGISTERS / REGISTER_UNIT / units * SM_SCHEDULERS /
			  block_warps);
}

static uint32_t blocks_by_shared_memory(const struct sm *sm, uint64_t bytes)
{
	bool is_ampere_or_later = sm->architecture >= 80;
	uint64_t unit = is_ampere_or_later ? 128 : 256;
	uint64_t units = units_of(bytes, unit) + (is_ampere_or_later ? KIB / unit : 0);
	return units ? (uint32_t)((uint64_t)sm->shared_kib * KIB / unit / units) : UINT32_MAX;
}

bool occupancy_find(unsigned architecture, const struct block_needs *needs, struct occupancy *ret)
{
	const struct sm *sm = sm_of(architecture);
	if (!sm || !needs->threads || needs->threads > MOST_BLOCK_THREADS ||
	    needs->registers > MOST_THREAD_REGISTERS)
		return false;
	uint32_t block_warps = (uint32_t)units_of(needs->threads, WARP_THREADS);
	*ret = (struct occupancy){ .blocks = UINT32_MAX, .most_warps = sm->warps };
	uint32_t *by = ret->blocks_by;
	by[OCCUPANCY_FULL] = (uint32_t)units_of(sm->warps, block_warps);
	by[OCCUPANCY_REGISTERS] = blocks_by_registers(needs->registers, block_warps);
	by[OCCUPANCY_SHARED_MEMORY] = blocks_by_shared_memory(sm, needs->shared_bytes);
	by[OCCUPANCY_BLOCK_SIZE] = MIN(sm->blocks, sm->warps / block_warps);
	by[OCCUPANCY_BARRIERS] = sm->barriers && needs->barriers
					 ? (uint32_t)(sm->barriers / needs->barriers)
					 : UINT32_MAX;
	for (enum occupancy_limit limit = 0; limit < OCCUPANCY_LIMITS; limit++) {
		if (by[limit] < ret->blocks) {
			ret->blocks = by[limit];
			ret->limit = limit;
		}
	}
	ret->warps = ret->blocks * block_warps;
	return ret->blocks > 0;
}
