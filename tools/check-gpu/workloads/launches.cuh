// The native workload's kernels, and the call sites that the check looks for in the stacks.
#pragma once

#include <fstream>
#include <iterator>
#include <string>

#include <cuda.h>

#include "harness.cuh"
#include "kernels.cuh"

#define DRIVER(name) find_function<decltype(name)>("libcuda.so.1", #name)
// The check after the launch keeps it from becoming a tail call.
#define CALL_SITE(name)                                                                            \
	extern "C" __attribute__((noinline)) void name(const Work &work, cudaStream_t stream)      \
	{                                                                                          \
		work.launch(stream);                                                               \
		check(cudaGetLastError(), #name);                                                  \
	}

static int blocks;
static unsigned *table;
static float *output;
static std::string own_folder;

extern "C" KERNEL(load_bound)
{
	results[thread_number()] = follow_links(steps, links, thread_number() % LINKS);
}

extern "C" KERNEL(barrier_bound)
{
	results[thread_number()] = await_first_warp(steps);
}

extern "C" KERNEL(division_bound)
{
	double value = threadIdx.x;
#pragma unroll 16
	for (int step = 0; step < steps; step++)
		value = divide_once(value);
	results[thread_number()] = value;
}

extern "C" KERNEL(chain_of_one_warp)
{
	results[thread_number()] = run_chain(steps);
}

extern "C" KERNEL(chain_of_two_warps)
{
	results[thread_number()] = run_chain(steps);
}

extern "C" __device__ __noinline__ unsigned embedded_callee(int steps, const unsigned *links,
							    unsigned at)
{
	return follow_links(steps, links, at);
}

extern "C" KERNEL(calls_out)
{
	results[thread_number()] = embedded_callee(steps, links, thread_number() % LINKS);
}

// Lets the next kernel of its stream begin at once, and that one waits until this one has ended.
extern "C" KERNEL(starts_early)
{
#if __CUDA_ARCH__ >= 900
	asm volatile("griddepcontrol.wait;" ::: "memory");
	asm volatile("griddepcontrol.launch_dependents;");
#endif
	results[thread_number()] = follow_links(steps, links, thread_number() % LINKS);
}

// More instructions than the agent takes in one delivery, under a name of kilobytes.
template <typename LongName> KERNEL(wide)
{
	float value = threadIdx.x;
#pragma unroll 1
	for (int step = 0; step < steps; step++) {
#pragma unroll
		for (int i = 0; i < 5000; i++)
			value = fmaf(value, 0.5f, 1);
	}
	results[thread_number()] = value;
}

// Ends only when its partner in another stream has begun, as a collective does. `state` counts the
// arrivals, and then those who gave up after some 10 s.
extern "C" __global__ void meet(int arrivals, int *state)
{
	atomicAdd(&state[0], 1);
	for (long long start = clock64(); atomicAdd(&state[0], 0) < arrivals;) {
		if (clock64() - start > 15000000000LL) {
			atomicAdd(&state[1], 1);
			return;
		}
	}
}

using Kernel = void (*)(int, const unsigned *, float *);

struct Work {
	Kernel kernel;
	int steps;

	void launch(cudaStream_t stream) const
	{
		kernel<<<blocks, THREADS, 0, stream>>>(steps, table, output);
		CHECK(cudaGetLastError());
	}
};

static Work lasting(double microseconds, Kernel kernel)
{
	return { kernel, calibrate(microseconds, [&](int steps) {
			 Work{ kernel, steps }.launch(0);
		 }) };
}

// A kernel whose code is in no mapped file: only CUPTI can supply its cubin.
struct Module {
	std::string name, image;
	CUmodule handle;
	CUfunction function;
	int steps, threads = THREADS;

	Module(const std::string &kernel, const char *suffix) : name(kernel)
	{
		std::ifstream file(own_folder + name + suffix, std::ios::binary);
		image.assign(std::istreambuf_iterator<char>(file), {});
		check(image.empty(), "reading a module");
		if (int result = DRIVER(cuModuleLoadData)(&handle, image.c_str()))
			cannot(("the driver refuses " + name + suffix + " with error " +
				std::to_string(result))
				       .c_str());
		CHECK(DRIVER(cuModuleGetFunction)(&function, handle, name.c_str()));
		steps = calibrate(1000, [&](int tried) {
			steps = tried;
			launch(0);
		});
	}

	void reload()
	{
		CHECK(DRIVER(cuModuleLoadData)(&handle, image.c_str()));
		CHECK(DRIVER(cuModuleGetFunction)(&function, handle, name.c_str()));
	}

	void unload()
	{
		CHECK(DRIVER(cuModuleUnload)(handle));
	}

	void launch(cudaStream_t stream)
	{
		static auto launch_kernel = DRIVER(cuLaunchKernel);
		void *parameters[] = { &steps, &table, &output };
		CHECK(launch_kernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters,
				    nullptr));
	}
};

CALL_SITE(site_nine)
CALL_SITE(site_one)
CALL_SITE(site_thread_0)
CALL_SITE(site_thread_1)
CALL_SITE(site_thread_2)
CALL_SITE(site_thread_3)

#define GRAPH_SITE(name)                                                                           \
	extern "C" __attribute__((noinline)) void name(cudaGraphExec_t graph, cudaStream_t stream) \
	{                                                                                          \
		check(cudaGraphLaunch(graph, stream), #name);                                      \
	}

GRAPH_SITE(site_graph)
GRAPH_SITE(site_nine_graph)
GRAPH_SITE(site_one_graph)
