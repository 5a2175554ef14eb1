// liboperators.so: many kernels whose names say nothing, to stand in for PyTorch's operators.
#include <utility>

#include <cuda_runtime.h>

// One wave of blocks, for which a step takes 100 ns.
constexpr int KERNELS = 64, BLOCKS = 32, THREADS = 128, STEPS_IN_MICROSECOND = 10;

static float *data;

template <int NUMBER> __global__ void numbered(int steps, float *values)
{
	values[threadIdx.x] += steps + NUMBER;
}

template <int... NUMBERS>
static void launch_among(std::integer_sequence<int, NUMBERS...>, int number, int steps)
{
	static void (*const kernels[])(int, float *) = { numbered<NUMBERS>... };
	kernels[number % KERNELS]<<<BLOCKS, THREADS>>>(steps, data);
}

extern "C" int launch(int number, int microseconds)
{
	if (!data && cudaMalloc(&data, 1 << 20))
		return 1;
	launch_among(std::make_integer_sequence<int, KERNELS>(), number,
		     microseconds * STEPS_IN_MICROSECOND);
	return cudaGetLastError();
}

extern "C" int synchronize()
{
	return cudaDeviceSynchronize();
}
