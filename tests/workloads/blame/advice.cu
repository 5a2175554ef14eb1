/*
 * Kernels for the remedies: as other compilers name them and their files, and with the instructions
 * of Hopper and Blackwell. They are compiled and never run.
 */
#define KERNEL extern "C" __global__ void

KERNEL short_loop(double *out, const double *in, int count)
{
	double sum = 0;
#pragma unroll 1
	for (int i = 0; i < count; i++)
		sum += in[i * threadIdx.x] * sum;
	out[threadIdx.x] = sum;
}

KERNEL nested_loops(double *out, const double *in, int count, double divisor)
{
#pragma unroll 1
	for (int row = 0; row < count; row++) {
		double sum = 0;
#pragma unroll 1
		for (int i = 0; i <= row; i++) {
			double value = in[i * threadIdx.x];
			sum += value;
		}
		out[row] = sum / divisor;
	}
}

KERNEL mixed(float *out)
{
	out[threadIdx.x] = out[threadIdx.x] * 0.1;
}

KERNEL wide(float4 *out)
{
	float4 value = out[threadIdx.x];
	out[0] = make_float4(value.x * 3, value.y, value.z, value.w);
}

KERNEL matrices(unsigned *out, unsigned long a, unsigned long b, unsigned at)
{
	unsigned x = out[threadIdx.x], y = 0;
	asm volatile(
		"mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1},{%0,%0},{%0},{%0,%1};"
		: "+r"(x), "+r"(y));
#if __CUDA_ARCH__ == 900
	asm volatile("wgmma.fence.sync.aligned;"
		     "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0,%1},%2,%3,1,1,1,0,0;"
		     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
		     : "+r"(x), "+r"(y)
		     : "l"(a), "l"(b));
#elif __CUDA_ARCH__ == 1000
#define MMA(kind, scales)                                                                          \
	asm volatile("tcgen05.mma.cta_group::1.kind::" kind " [%0],%1,%2,%0," scales               \
		     "1;" ::"r"(at),                                                               \
		     "l"(a), "l"(b))
	MMA("f16", "");
	MMA("i8", "");
	MMA("f8f6f4", "");
	MMA("mxf4.block_scale", "[%0],[%0],");
	asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%1],{%0};"
		     "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0},[%1];"
		     : "+r"(x)
		     : "r"(at));
#endif
#if __CUDA_ARCH__ >= 900
	asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0,{%1}],[%1];"
		     "cp.async.bulk.commit_group;" ::"l"(a),
		     "r"(at));
#endif
	out[0] = x + y;
}

/* A load of 4 bytes, half-precision arithmetic, and a value that is kept on the stack. */
#define FOREIGN(name)                                                                              \
	KERNEL name(unsigned *out)                                                                 \
	{                                                                                          \
		unsigned x = out[threadIdx.x];                                                     \
		asm volatile("{ .local .b32 slots[64]; .reg .b64 at; mov.b64 at, slots;"           \
			     "mad.wide.u32 at, %0, 4, at; st.local.b32 [at], %0;"                  \
			     "ld.local.b32 %0, [slots]; add.f16x2 %0, %0, %0; }"                   \
			     : "+r"(x));                                                           \
		out[0] = x;                                                                        \
	}

#line 1 "/src/kernels.cu"
FOREIGN(in_cuda)
#line 1 "/home/.julia/packages/LLVM/src/base.jl"
FOREIGN(julia_step_1)
#line 1 "/src/kernels.py"
FOREIGN(in_triton)
#line 1 "/src/weather.F90"
FOREIGN(tendencies_279_gpu)
#line 1 "/tmp/torchinductor_me/ab/cab.py"
FOREIGN(triton_poi_fused_add_0)
#line 1 "/opt/include/ATen/native/Loops.cuh"
FOREIGN(in_library)
