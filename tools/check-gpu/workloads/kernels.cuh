// Kernels whose bottlenecks are known by construction. Each takes a time in proportion to `steps`.
// The check looks for the names of the device functions in the recordings.
#pragma once

constexpr int THREADS = 256;
constexpr unsigned LINKS = 1 << 20;

#define KERNEL(name) __global__ void name(int steps, const unsigned *links, float *results)

__device__ __forceinline__ unsigned thread_number()
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

// Every load needs the result of the one before it, and the table is larger than any L1 cache.
__device__ __forceinline__ unsigned follow_links(int steps, const unsigned *links, unsigned at)
{
#pragma unroll 16
	for (int step = 0; step < steps; step++)
		at = links[at];
	return at;
}

// Seven warps of eight do nothing but wait for the first.
__device__ __forceinline__ float await_first_warp(int steps)
{
	__shared__ volatile float handed_over[32];
	float value = threadIdx.x;
	for (int step = 0; step < steps; step++) {
		if (threadIdx.x < 32) {
#pragma unroll 1
			for (int i = 0; i < 64; i++)
				value = fmaf(value, 0.5f, 1);
			handed_over[threadIdx.x] = value;
		}
		__syncthreads();
	}
	return handed_over[threadIdx.x % 32];
}

// The quotient stays near 1.7, so the division never takes its slow path.
__device__ __forceinline__ double divide_once(double value)
{
	return (value + 3) / (value + 1);
}

// Each instruction needs the result of the one before it.
__device__ __forceinline__ float run_chain(int steps)
{
	float value = threadIdx.x;
#pragma unroll 1
	for (int step = 0; step < steps; step++) {
#pragma unroll
		for (int i = 0; i < 256; i++)
			value = fmaf(value, value, 0.25f);
	}
	return value;
}
