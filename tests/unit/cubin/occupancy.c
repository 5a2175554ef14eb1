/* Our occupancy against the CUDA Toolkit's calculator. */
#include "cubin/sm/occupancy.h"

#include <cuda_occupancy.h>

#include "base/util.h"
#include "tests/support/child.h"

/* The calculator takes an SM's threads from the device. These are the Programming Guide's. */
static const int devices[][2] = { { 70, 2048 },	 { 72, 2048 },	{ 75, 1024 },  { 80, 2048 },
				  { 86, 1536 },	 { 87, 1536 },	{ 88, 1536 },  { 89, 1536 },
				  { 90, 2048 },	 { 100, 2048 }, { 101, 1536 }, { 103, 2048 },
				  { 110, 1536 }, { 120, 1536 }, { 121, 1536 } };

static cudaOccDeviceProp properties_of(int architecture, int threads)
{
	cudaOccDeviceProp device = { .computeMajor = architecture / 10,
				     .computeMinor = architecture % 10,
				     .maxThreadsPerBlock = 1024,
				     .maxThreadsPerMultiprocessor = threads,
				     .regsPerBlock = 65536,
				     .regsPerMultiprocessor = 65536,
				     .warpSize = 32,
				     .sharedMemPerBlock = 48 << 10,
				     .numSms = 1,
				     .reservedSharedMemPerBlock = architecture >= 80 ? 1024 : 0 };
	/* Its shared memory is the largest carve-out that the calculator knows. */
	for (size_t size = 1024;
	     cudaOccAlignUpShmemSizeVoltaPlus(&size, &device) == CUDA_OCC_SUCCESS; size++)
		device.sharedMemPerMultiprocessor = size;
	device.sharedMemPerBlockOptin =
		device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
	return device;
}

static bool is_equal(const cudaOccDeviceProp *device, const struct block_needs *needs)
{
	static const unsigned factors[OCCUPANCY_LIMITS] = {
		[OCCUPANCY_FULL] = OCC_LIMIT_WARPS,
		[OCCUPANCY_REGISTERS] = OCC_LIMIT_REGISTERS,
		[OCCUPANCY_SHARED_MEMORY] = OCC_LIMIT_SHARED_MEMORY,
		[OCCUPANCY_BLOCK_SIZE] = OCC_LIMIT_WARPS | OCC_LIMIT_BLOCKS,
		[OCCUPANCY_BARRIERS] = OCC_LIMIT_BARRIERS,
	};
	cudaOccFuncAttributes kernel = { .maxThreadsPerBlock = 1024,
					 .numRegs = (int)needs->registers,
					 .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
					 .maxDynamicSharedSizeBytes = needs->shared_bytes,
					 .numBlockBarriers = (int)needs->barriers };
	cudaOccDeviceState state = { CACHE_PREFER_NONE, SHAREDMEM_CARVEOUT_DEFAULT };
	cudaOccResult theirs;
	if (cudaOccMaxActiveBlocksPerMultiprocessor(&theirs, device, &kernel, &state,
						    (int)needs->threads, needs->shared_bytes))
		return false;
	struct occupancy ours;
	unsigned architecture = (unsigned)(10 * device->computeMajor + device->computeMinor);
	if (!occupancy_find(architecture, needs, &ours))
		return !theirs.activeBlocksPerMultiprocessor;
	return (int)ours.blocks == theirs.activeBlocksPerMultiprocessor &&
	       ours.warps == ours.blocks * ((needs->threads + 31) / 32) &&
	       (int)ours.most_warps * 32 == device->maxThreadsPerMultiprocessor &&
	       theirs.limitingFactors & factors[ours.limit] &&
	       (ours.limit == OCCUPANCY_FULL) == (ours.warps == ours.most_warps);
}

static void compare_on(const cudaOccDeviceProp *device)
{
	static const uint64_t sizes[] = { 0,	  1,	  3072,	  3073,	  4224,	  6401,	  12288,
					  20000,  32768,  49152,  49153,  65536,  65537,  98304,
					  101376, 101377, 115712, 166912, 166913, 232448, 232449 };
	static const uint64_t barriers[] = { 0, 1, 3, 16 };
	struct block_needs needs;
	for (needs.threads = 1; needs.threads <= 1056;
	     needs.threads += needs.threads % 32 ? 31 : 1) {
		for (needs.registers = 0; needs.registers <= 257;
		     needs.registers += needs.registers % 8 ? 7 : 1) {
			for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
				needs.shared_bytes = sizes[i];
				needs.barriers =
					barriers[(i + needs.registers / 8) % ARRAY_SIZE(barriers)];
				if (!is_equal(device, &needs))
					cr_assert_fail(
						"sm_%d%d: %d threads, %d registers, %d bytes, %d barriers",
						device->computeMajor, device->computeMinor,
						(int)needs.threads, (int)needs.registers,
						(int)needs.shared_bytes, (int)needs.barriers);
			}
		}
	}
}

Test(occupancy, is_that_of_the_toolkits_calculator)
{
	size_t compared = 0, supported = 0;
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		cudaOccDeviceProp device = properties_of(devices[i][0], devices[i][1]);
		/* An older toolkit does not know the newest GPUs. */
		if (!device.sharedMemPerMultiprocessor && __CUDA_OCC_MAJOR__ < 12)
			continue;
		compare_on(&device);
		compared++;
	}
	for (unsigned architecture = 0; architecture < 256; architecture++)
		supported += occupancy_most_warps(architecture) > 0;
	assert_equal(supported, ARRAY_SIZE(devices));
	cr_assert(compared >= 9);
}

Test(occupancy, is_unknown_for_a_future_gpu_and_for_absurd_needs)
{
	struct occupancy found;
	cr_assert(occupancy_find(90, &(struct block_needs){ 128, 32 }, &found));
	cr_assert(!occupancy_find(130, &(struct block_needs){ 128, 32 }, &found));
	cr_assert(!occupancy_find(90, &(struct block_needs){ 0, 32 }, &found));
	cr_assert(!occupancy_find(90, &(struct block_needs){ 128, UINT64_MAX }, &found));
	cr_assert(!occupancy_find(90, &(struct block_needs){ 128, 32, UINT64_MAX }, &found));
}
