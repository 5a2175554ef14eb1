// Device code for the tests of line tables: nested inlining, an embedded callee and a compiler
// routine.
#include "tests/workloads/größe.cuh"

__device__ __forceinline__ float inner(const float *values, int index)
{
	return scaled(values[index]);
}

__device__ __forceinline__ float outer(const float *values, int index)
{
	return inner(values, index) * inner(values, index + 32);
}

__device__ __noinline__ float separate(const float *values, int index)
{
	return __expf(inner(values, index));
}

extern "C" __global__ void first(const float *values, float *out)
{
	__shared__ float shared[64];
	shared[threadIdx.x] = outer(values, threadIdx.x);
	__syncthreads();
	out[threadIdx.x] = shared[63 - threadIdx.x] + separate(values, blockIdx.x);
}

extern "C" __global__ void second(const float *values, long long *out, long long divisor)
{
	out[threadIdx.x] = (long long)outer(values, threadIdx.x) / divisor;
}
