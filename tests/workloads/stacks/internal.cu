// Names with internal linkage. A program has this twice, as left.cu and right.cu.
#include <cuda_runtime.h>

static __device__ __noinline__ float bend(float value)
{
	return value * value + 1;
}

static __global__ void scale(int steps, float *values)
{
	for (int i = 0; i < steps; i++)
		values[threadIdx.x] = bend(values[i]);
}

namespace
{
__global__ void shift(int steps, float *values)
{
	values[threadIdx.x] += values[steps];
}
} // namespace

extern "C" __attribute__((noinline)) void SIDE(float *values)
{
	scale<<<32, 128>>>(1000, values);
	shift<<<32, 128>>>(1000, values);
	asm volatile("");
}

// The rest is in left.cu only.
extern "C" void right(float *values);

int main()
{
	float *values;
	if (cudaMalloc(&values, 1 << 20))
		return 1;
	for (int i = 0; i < 40; i++) {
		left(values);
		right(values);
		right(values);
	}
	return cudaDeviceSynchronize();
}
