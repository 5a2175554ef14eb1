// The simulated kernels of a model's operators.
#include <cuda_runtime.h>

#include "tests/sim/sim.h"

// One wave of blocks, for which a step takes 100 ns.
constexpr int BLOCKS = 32, STEP_NS = 100;

extern "C" __global__ void product(int steps, float *values)
{
	for (int i = 0; i < steps; i++)
		values[threadIdx.x] *= values[i];
}

extern "C" __global__ void pointwise(int steps, float *values)
{
	for (int i = 0; i < steps; i++)
		values[threadIdx.x] += values[i];
}

extern "C" int start_cuda()
{
	void *memory;
	return cudaMalloc(&memory, 1 << 20);
}

extern "C" int synchronize()
{
	return cudaDeviceSynchronize();
}

// Each `variant`, from 1 to 1,024, is a launch configuration of its own. `site` must stay.
extern "C" void launch_kernel(const char *site, bool is_product, int variant, int nanoseconds)
{
	sim_site(site);
	if (is_product)
		product<<<BLOCKS, variant>>>(nanoseconds / STEP_NS, nullptr);
	else
		pointwise<<<BLOCKS, variant>>>(nanoseconds / STEP_NS, nullptr);
	asm volatile("");
}
