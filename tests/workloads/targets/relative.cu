// Built with relative paths. Its helper is inlined at two lines, which do work at 9 to 1.
#include <cuda_runtime.h>

#include "tests/sim/sim.h"

__device__ __forceinline__ float helper(const float *values, int steps)
{
	float sum = 0;
	for (int i = 0; i < steps; i++)
		sum += values[i];
	return sum;
}

__global__ void twice(int steps, float *values)
{
	values[0] = helper(values, 9 * steps);
	values[1] = helper(values + 1, steps);
}

extern "C" __attribute__((noinline)) void launch_twice(float *values)
{
	twice<<<32, 128>>>(10000, values); // the launch
	asm volatile("");
}

int main()
{
	float *values;
	if (cudaMalloc(&values, 1 << 20) != cudaSuccess)
		return 1;
	for (int i = 0; i < 20; i++)
		launch_twice(values);
	return cudaDeviceSynchronize();
}
