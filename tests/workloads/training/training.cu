// A training job of several ranks, whose all-reduces wait for each other.
//
//     training [KNOB=NUMBER]...
//
// It starts its ranks itself. Under a launcher that sets RANK, each process is one rank, and they
// meet in the new file that MEETING names. Rank 0 prints the true time of a steady step as JSON.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include "tests/sim/sim.h"

#define CHECK(call) check((call) == 0, #call)
// The empty statement keeps the last call from becoming a tail call.
#define FUNCTION(name, ...)                                                                        \
	extern "C" __attribute__((noinline)) void name()                                           \
	{                                                                                          \
		__VA_ARGS__;                                                                       \
		asm volatile("");                                                                  \
	}
#define KERNEL(name, statement)                                                                    \
	extern "C" __global__ void name(int steps, float *values)                                  \
	{                                                                                          \
		for (int i = 0; i < steps; i++)                                                    \
			statement;                                                                 \
	}

KERNEL(embedding, values[threadIdx.x] = values[i])
KERNEL(gemm, values[threadIdx.x] += values[i] * values[i + 1])
KERNEL(gemm_small, values[threadIdx.x] -= values[i] * values[i + 1])
KERNEL(attention, values[threadIdx.x] += __expf(values[i]))
KERNEL(cross_entropy, values[threadIdx.x] += __logf(values[i]))
KERNEL(attention_backward, values[threadIdx.x] -= __expf(values[i]))
KERNEL(elementwise, values[threadIdx.x] *= values[i])
KERNEL(gradient_norm, values[threadIdx.x] += values[i] * values[i])
KERNEL(autotune, values[threadIdx.x] += 1)
KERNEL(fused_adam, values[threadIdx.x] -= values[i])
KERNEL(ncclDevKernel_AllReduce, values[threadIdx.x] += values[i])

// Times are in microseconds. By default a step takes 20 ms.
static std::map<std::string, long> knobs = {
	{ "ranks", 1 },	      { "steps", 100 },
	{ "compute", 18000 }, // of one pass, with its part of the optimizer
	{ "reduce", 2000 },   // once all ranks have arrived
	{ "loader", 0 },      // for a batch; it holds the job up where it outlasts the GPU's work
	{ "late", -1 },	      // the rank that the next two apply to
	{ "late_loader", 0 }, { "slower", 0 }, // its kernels, in percent
	{ "accumulate", 1 },		       // passes in a step
	{ "graph", 0 },			       // a pass is one graph
	{ "vary", 0 },	   // in percent: of lengths, and so of grids, kernels and layers
	{ "warm_up", 0 },  // a compilation in the first step, with autotuning
	{ "log", 0 },	   // a further kernel every so many steps
	{ "ranges", 0 },   // NVTX ranges "step N" and "pass"
	{ "item", 0 },	   // reads the loss back, and then takes so long
	{ "pageable", 0 }, // copies so many kB and waits for that
	{ "tiny", 0 },	   // launches of 1 us, 100 us apart
	{ "malloc", 0 },   // frees and allocates, and takes so long
	{ "seed", 1 },
};

// The simulated GPU takes 100 ns a step for each wave of 32 blocks.
constexpr int STEPS_IN_MICROSECOND = 10, WAVE = 32, THREADS = 128, LAYERS = 4, USUAL_WAVES = 10;

static float *data;
static char batch[32 << 20];
static cudaStream_t stream;
static cudaGraphExec_t graph;
static int rank, layers = LAYERS, waves = USUAL_WAVES;
static double slowness = 1;

static void check(bool good, const char *what)
{
	if (!good) {
		fprintf(stderr, "training: failed: %s\n", what);
		exit(99);
	}
}

// `share` is of the usual pass.
static int steps_for(double share)
{
	return (int)(share * slowness * (double)knobs["compute"] * STEPS_IN_MICROSECOND /
		     USUAL_WAVES);
}

#define LAUNCH(kernel, share) kernel<<<waves * WAVE, THREADS, 0, stream>>>(steps_for(share), data)
#define LAUNCH_FOR(kernel, us) kernel<<<WAVE, THREADS, 0, stream>>>((us)*STEPS_IN_MICROSECOND, data)

extern "C" __attribute__((noinline)) void load_batch()
{
	long us = rank == knobs["late"] && knobs["late_loader"] ? knobs["late_loader"]
								: knobs["loader"];
	if (us)
		usleep(us); // The loader's line.
	asm volatile("");
}

FUNCTION(copy_batch,
	 CHECK(cudaMemcpy(data, batch, knobs["pageable"] * 1000, cudaMemcpyHostToDevice)))

extern "C" __attribute__((noinline)) void forward()
{
	LAUNCH(embedding, 0.02);
	for (int layer = 0; layer < layers; layer++) {
		if (waves < USUAL_WAVES)
			LAUNCH(gemm_small, 0.04);
		else
			LAUNCH(gemm, 0.04);
		LAUNCH(attention, 0.04);
	}
	LAUNCH(cross_entropy, 0.02);
	asm volatile("");
}

extern "C" __attribute__((noinline)) void backward()
{
	for (int layer = 0; layer < layers; layer++) {
		LAUNCH(attention_backward, 0.07);
		LAUNCH(gemm, 0.08);
	}
	asm volatile("");
}

extern "C" __attribute__((noinline)) void small_operators()
{
	for (int i = 0; i < knobs["tiny"]; i++) {
		LAUNCH_FOR(elementwise, 1);
		auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
		while (std::chrono::steady_clock::now() < until)
			;
	}
}

FUNCTION(reduce_gradients, LAUNCH_FOR(ncclDevKernel_AllReduce, (int)knobs["reduce"]))
FUNCTION(update, for (int group = 0; group < 4; group++)
			 LAUNCH_FOR(fused_adam, (int)(slowness *(double)knobs["compute"] / 100)))
FUNCTION(log_loss, CHECK(cudaMemcpy(batch, data, 4, cudaMemcpyDeviceToHost)); usleep(knobs["item"]))

extern "C" __attribute__((noinline)) void grow_buffer()
{
	static void *buffer;
	if (buffer)
		CHECK(cudaFree(buffer));
	CHECK(cudaMalloc(&buffer, 1 << 20));
	usleep(knobs["malloc"]);
	asm volatile("");
}

extern "C" __attribute__((noinline)) void compile()
{
	usleep(knobs["warm_up"]);
	for (int trial = 0; trial < 500; trial++)
		LAUNCH_FOR(autotune, 100);
	asm volatile("");
}

static void capture()
{
	cudaGraph_t captured;
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	forward();
	backward();
	CHECK(cudaStreamEndCapture(stream, &captured));
	CHECK(cudaGraphInstantiateWithFlags(&graph, captured, 0));
}

static void draw_length()
{
	static std::mt19937 random(knobs["seed"]);
	auto around = [](int usual) {
		int most = (int)(usual * knobs["vary"] / 100);
		return usual - most + (int)(random() % (2 * most + 1));
	};
	waves = around(USUAL_WAVES);
	layers = around(LAYERS);
}

extern "C" __attribute__((noinline)) void train_step(long step)
{
	for (int pass = 0; pass < knobs["accumulate"]; pass++) {
		if (knobs["ranges"])
			nvtxRangePushA("pass");
		load_batch();
		draw_length();
		if (knobs["pageable"])
			copy_batch();
		if (graph) {
			CHECK(cudaGraphLaunch(graph, stream));
		} else {
			forward();
			if (step < 0 && !pass)
				compile();
			backward();
		}
		small_operators();
		if (knobs["ranges"])
			nvtxRangePop();
	}
	reduce_gradients();
	update();
	if (knobs["log"] && step % knobs["log"] == 0)
		LAUNCH_FOR(gradient_norm, 20);
	if (knobs["item"])
		log_loss();
	if (knobs["malloc"])
		grow_buffer();
	asm volatile("");
}

static void train()
{
	sim_connect_ranks(getenv("MEETING"), rank, knobs["ranks"]);
	slowness += rank == knobs["late"] ? (double)knobs["slower"] / 100 : 0;
	CHECK(cudaMalloc(&data, sizeof(batch)));
	CHECK(cudaStreamCreate(&stream));
	if (knobs["warm_up"])
		train_step(-1);
	if (knobs["graph"])
		capture();
	reduce_gradients();
	CHECK(cudaDeviceSynchronize());
	auto start = std::chrono::steady_clock::now();
	for (long step = 0; step < knobs["steps"]; step++) {
		if (knobs["ranges"])
			nvtxRangePushA(("step " + std::to_string(step)).c_str());
		train_step(step);
		if (knobs["ranges"])
			nvtxRangePop();
	}
	CHECK(cudaDeviceSynchronize());
	std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
	if (rank == 0)
		printf("{\"step_ms\": %.4f}\n", took.count() / (double)knobs["steps"]);
}

// Each rank gets a GPU of its own. A recorder reads RANK from the environment of the exec.
static int start_ranks(char **argv)
{
	char meeting[] = "/tmp/training-XXXXXX";
	check(mkstemp(meeting) >= 0, "mkstemp");
	setenv("MEETING", meeting, 1);
	std::string options = getenv("SIM_OPTIONS") ?: "";
	for (int i = 0; i < knobs["ranks"]; i++) {
		if (fork())
			continue;
		options += (options.empty() ? "first_gpu=" : ",first_gpu=") + std::to_string(i);
		setenv("SIM_OPTIONS", options.c_str(), 1);
		setenv("RANK", std::to_string(i).c_str(), 1);
		check(execv("/proc/self/exe", argv) == 0, "execv");
	}
	int failed = 0;
	for (int status; wait(&status) > 0;)
		failed |= status;
	unlink(meeting);
	return failed != 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		std::string name(argv[i], strcspn(argv[i], "="));
		check(knobs.count(name) && argv[i][name.size()], argv[i]);
		knobs[name] = strtol(argv[i] + name.size() + 1, nullptr, 10);
	}
	if (!getenv("RANK"))
		return start_ranks(argv);
	check(getenv("MEETING"), "MEETING is set");
	rank = atoi(getenv("RANK"));
	train();
	return 0;
}
