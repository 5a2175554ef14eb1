// Loops of every form, and kernels that use tensor cores and named barriers.
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int count)

static __device__ __noinline__ int digits(int value)
{
	int sum = 0;
#pragma unroll 1
	for (; value > 0; value /= 10)
		sum += value % 10;
	return sum;
}

static __device__ __forceinline__ int mixed(const int *in, int at)
{
	return in[at] * 3 + 1;
}

KERNEL(nested)
{
	int sum = 0;
#pragma unroll 1
	for (int row = 0; row < count; row++) { // outer-first
#pragma unroll 1
		for (int column = 0; column < in[row]; column++) // inner-first
			sum ^= mixed(in, column + threadIdx.x);	 // inner-last
		out[row] = sum;					 // outer-last
	}
}

KERNEL(calls_twice)
{
	out[threadIdx.x] = digits(in[threadIdx.x]);
	out[count] = digits(in[count]);
}

KERNEL(leaves_early)
{
	for (int i = 0; i < count; i++) {
		if (in[i + threadIdx.x] == 3)
			continue;
		for (int j = i; j < in[i]; j++) {
			if (in[j] == 7)
				return;
			if (in[j] == 8)
				__trap();
			if (in[j] == 9)
				break;
			out[j] = digits(in[j] / count) + (int)(1.0 / in[j + 1]);
		}
	}
}

KERNEL(two_entries)
{
	int at = threadIdx.x;
	if (in[at] > count)
		goto second;
first:
	at = digits(in[at]);
	if (at == 5)
		return;
second:
	out[at] = digits(at + count);
	if (in[at + 1])
		goto first;
}

KERNEL(interprets)
{
	for (int at = threadIdx.x;;) {
		switch (in[at++]) {
		case 0:
			at = in[at];
			break;
		case 1:
			out[at] = __shfl_down_sync(count, at, 1);
			break;
		case 2:
			atomicAdd(out, at);
			break;
		case 3:
			while (atomicCAS(out, 0, 1))
				__nanosleep(20);
			break;
		case 4:
			at = digits(at);
			break;
		case 5:
			__syncwarp(count);
			out[1] = at;
			break;
		default:
			return;
		}
	}
}

KERNEL(multiplies)
{
	using namespace nvcuda::wmma;
	fragment<matrix_a, 16, 16, 16, half, row_major> a;
	fragment<matrix_b, 16, 16, 16, half, col_major> b;
	fragment<accumulator, 16, 16, 16, float> sum;
	fill_fragment(sum, 0);
#pragma unroll 1
	for (int i = 0; i < count; i++) {
		load_matrix_sync(a, (const half *)in + 256 * i, 16);
		load_matrix_sync(b, (const half *)in + 512 * i, 16);
		mma_sync(sum, a, b, sum);
	}
	store_matrix_sync((float *)out, sum, 16, mem_row_major);
}

KERNEL(five_barriers)
{
	out[threadIdx.x] = count;
	asm volatile("bar.sync 4, 64;");
}
