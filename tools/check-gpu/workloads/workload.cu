// The native target of the hardware check. It needs no more of CUDA than the runtime.
//
//     workload MODE
//
// It finds the builds of module.cu beside itself.
#include <climits>
#include <cstring>
#include <utility>

#include "launches.cuh"

// Their header is packaged apart.
extern "C" cudaError_t cudaProfilerStart(void);
extern "C" cudaError_t cudaProfilerStop(void);

static void run_bottlenecks(int threads)
{
	const Work all[] = { lasting(1000, load_bound), lasting(1000, barrier_bound),
			     lasting(1000, division_bound), lasting(1000, calls_out) };
	in_threads(threads, [&](int) {
		repeat(4, [&](cudaStream_t stream) {
			for (const Work &work : all)
				work.launch(stream);
		});
	});
}

// Timings of two processes can be compared only if they do the same work, so the first one in a
// folder leaves its calibration there.
static void run_steady()
{
	Work work = lasting(1000, division_bound);
	if (std::ifstream earlier{ "steps.txt" })
		earlier >> work.steps;
	else
		std::ofstream{ "steps.txt" } << work.steps;
	repeat(16, [&](cudaStream_t stream) { work.launch(stream); });
}

static void run_sites()
{
	Work one = lasting(300, division_bound), nine = { one.kernel, 9 * one.steps };
	repeat(8, [&](cudaStream_t stream) {
		site_nine(nine, stream);
		site_one(one, stream);
	});
}

// The queue never fills, so a slow launch is not one that waits for room.
static void run_threads()
{
	static decltype(site_one) *const sites[] = { site_thread_0, site_thread_1, site_thread_2,
						     site_thread_3 };
	Work work = lasting(50, division_bound);
	in_threads(4, [&](int number) {
		repeat(16, [&](cudaStream_t stream) {
			double start = now();
			sites[number](work, stream);
			note_launch(now() - start);
		});
	});
}

static void run_one(const Work &work, int launches)
{
	repeat(launches, [&](cudaStream_t stream) { work.launch(stream); });
}

// One block on each SM, with one or two warps for each of its four schedulers.
static void run_chains()
{
	int steps = lasting(2000, chain_of_one_warp).steps, sms = blocks / 2;
	repeat(8, [&](cudaStream_t stream) {
		chain_of_one_warp<<<sms, 128, 0, stream>>>(steps, table, output);
		chain_of_two_warps<<<sms, 256, 0, stream>>>(steps, table, output);
		CHECK(cudaGetLastError());
	});
}

static void run_module(const char *name, const char *suffix)
{
	Module module(name, suffix);
	repeat(16, [&](cudaStream_t stream) { module.launch(stream); });
}

static cudaGraphExec_t capture(cudaStream_t stream, int times, const std::function<void()> &body)
{
	cudaGraph_t graph;
	cudaGraphExec_t executable;
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
	for (int i = 0; i < times; i++)
		body();
	CHECK(cudaStreamEndCapture(stream, &graph));
	CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
	CHECK(cudaGraphDestroy(graph));
	return executable;
}

static void run_graph()
{
	Work work = lasting(1000, division_bound);
	Module module("loaded_a", ".cubin");
	cudaStream_t captured = new_stream();
	cudaGraphExec_t graph = capture(captured, 5, [&] {
		work.launch(captured);
		module.launch(captured);
	});
	repeat(10, [&](cudaStream_t stream) { site_graph(graph, stream); });
}

static void run_captured_sites()
{
	Work one = lasting(300, division_bound), nine = { one.kernel, 9 * one.steps };
	cudaStream_t captured = new_stream();
	cudaGraphExec_t graph = capture(captured, 2, [&] {
		site_nine(nine, captured);
		site_one(one, captured);
	});
	repeat(4, [&](cudaStream_t stream) { site_graph(graph, stream); });
}

// A step is four passes of a graph, and an optimizer's burst. step_time.c knows these numbers.
static void run_accumulation()
{
	Work forward = lasting(500, load_bound), backward = lasting(900, barrier_bound);
	Work update = lasting(150, division_bound);
	cudaStream_t captured = new_stream();
	cudaGraphExec_t pass = capture(captured, 1, [&] {
		forward.launch(captured);
		backward.launch(captured);
	});
	repeat(40, [&](cudaStream_t stream) {
		for (int i = 0; i < 4; i++)
			site_graph(pass, stream);
		for (int i = 0; i < 3; i++)
			update.launch(stream);
	});
}

// With plain launches between them, on which a wrong correlation id could fall.
static void run_two_graphs()
{
	Work one = lasting(100, division_bound), three = { one.kernel, 3 * one.steps };
	cudaStream_t captured = new_stream();
	cudaGraphExec_t small = capture(captured, 3, [&] { one.launch(captured); });
	cudaGraphExec_t large = capture(captured, 9, [&] { three.launch(captured); });
	repeat(4, [&](cudaStream_t stream) {
		site_nine_graph(large, stream);
		Work{ load_bound, 1 }.launch(stream);
		site_one_graph(small, stream);
	});
}

static void run_dependent()
{
	static auto launch_kernel = DRIVER(cuLaunchKernelEx);
	cudaDeviceProp device;
	CHECK(cudaGetDeviceProperties(&device, 0));
	if (device.major < 9)
		cannot("programmatic dependent launch needs sm_90");
	Work work = lasting(500, starts_early);
	cudaFunction_t function;
	CHECK(cudaGetFuncBySymbol(&function, (const void *)starts_early));
	CUlaunchAttribute attribute = { CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION };
	attribute.value.programmaticStreamSerializationAllowed = 1;
	repeat(16, [&](cudaStream_t stream) {
		CUlaunchConfig config = { (unsigned)blocks, 1,		1, THREADS, 1, 1, 0,
					  stream,	    &attribute, 1 };
		void *parameters[] = { &work.steps, &table, &output };
		CHECK(launch_kernel(&config, function, parameters, nullptr));
	});
}

#if CUDA_VERSION >= 12030
// What it adds depends on none of the graph's nodes.
static void capture_into(CUgraph graph, std::initializer_list<Work> chain)
{
	cudaStream_t stream = new_stream();
	CHECK(DRIVER(cuStreamBeginCaptureToGraph)(stream, graph, nullptr, nullptr, 0,
						  CU_STREAM_CAPTURE_MODE_GLOBAL));
	for (const Work &work : chain)
		work.launch(stream);
	CHECK(cudaStreamEndCapture(stream, &graph));
}

// With a plain launch before each replay, so that some kernels surely have records.
static void replay(CUgraph graph)
{
	cudaGraphExec_t executable;
	CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
	repeat(8, [&](cudaStream_t stream) {
		Work{ division_bound, 1 }.launch(stream);
		site_graph(executable, stream);
	});
}

// Kernels of each branch start within those of the other, and end after them.
static void run_branches()
{
	Work brief = lasting(300, barrier_bound), lengthy = lasting(700, load_bound);
	CUgraph graph;
	CHECK(DRIVER(cuGraphCreate)(&graph, 0));
	capture_into(graph, { brief, lengthy, lengthy });
	capture_into(graph, { lengthy, lengthy, brief });
	replay(graph);
}

static void run_conditional()
{
	Work body = lasting(1000, load_bound);
	CUgraph graph;
	CUgraphNode node;
	CUgraphNodeParams parameters = { CU_GRAPH_NODE_TYPE_CONDITIONAL };
	CUDA_CONDITIONAL_NODE_PARAMS &condition = parameters.conditional;
	condition.type = CU_GRAPH_COND_TYPE_IF;
	condition.size = 1;
	CHECK(DRIVER(cuGraphCreate)(&graph, 0));
	CHECK(DRIVER(cuCtxGetCurrent)(&condition.ctx));
	CHECK(DRIVER(cuGraphConditionalHandleCreate)(&condition.handle, graph, condition.ctx, 1,
						     CU_GRAPH_COND_ASSIGN_DEFAULT));
	// CUDA 13's header gives this name to a later version, with another parameter.
	using AddNode =
		CUresult(CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraphNodeParams *);
	CHECK(find_function<AddNode>("libcuda.so.1", "cuGraphAddNode")(&node, graph, nullptr, 0,
								       &parameters));
	capture_into(condition.phGraph_out[0], { body });
	replay(graph);
}
#else
static void run_branches()
{
	cannot("it needs the nvcc of CUDA 12.3");
}

static constexpr auto run_conditional = run_branches;
#endif

// A capture in the global mode forbids other threads to wait for the GPU, so the second one sleeps.
static void run_capture()
{
	Work work = lasting(200, division_bound);
	cudaStream_t captured = new_stream(), other = new_stream();
	std::thread launcher([&] {
		for (; !stopping; usleep(1000))
			work.launch(other);
	});
	for (; !stopping; usleep(20000)) {
		cudaGraphExec_t graph = capture(captured, 20, [&] {
			work.launch(captured);
			usleep(1000);
		});
		site_graph(graph, captured);
		CHECK(cudaStreamSynchronize(captured));
		CHECK(cudaGraphExecDestroy(graph));
		count_round();
	}
	launcher.join();
}

static void run_meetings()
{
	int *state, outcome[2], begun = 0;
	CHECK(cudaMalloc(&state, sizeof(outcome)));
	// The first launch loads the kernel, which must not happen while one waits.
	meet<<<1, 1>>>(INT_MIN, state);
	CHECK(cudaMemset(state, 0, sizeof(outcome)));
	CHECK(cudaDeviceSynchronize());
	std::mutex lock;
	// A thread that is told to stop still joins the round that its partner has begun.
	auto takes_part = [&](int round) {
		std::lock_guard<std::mutex> held(lock);
		if (!stopping)
			begun = std::max(begun, round);
		return round <= begun;
	};
	Work work = lasting(500, division_bound);
	cudaStream_t streams[] = { new_stream(), new_stream() };
	in_threads(2, [&](int number) {
		for (int round = 1; takes_part(round); round++) {
			// One of them comes late, in turn.
			if (round % 2 == number) {
				usleep(500);
				work.launch(streams[number]);
			}
			meet<<<1, 1, 0, streams[number]>>>(2 * round, state);
			CHECK(cudaGetLastError());
			CHECK(cudaStreamSynchronize(streams[number]));
			count_round();
		}
	});
	CHECK(cudaMemcpy(outcome, state, sizeof(outcome), cudaMemcpyDeviceToHost));
	check(outcome[1], "kernels that waited in vain for their partner");
}

static void run_nccl()
{
	constexpr int GPUS = 2, NCCL_FLOAT32 = 7, NCCL_SUM = 0;
	constexpr size_t COUNT = 1 << 24;
	const char *library = "libnccl.so.2";
	auto create = find_function<int(void **, int, const int *)>(library, "ncclCommInitAll");
	auto begin_group = find_function<int()>(library, "ncclGroupStart");
	auto end_group = find_function<int()>(library, "ncclGroupEnd");
	auto destroy = find_function<int(void *)>(library, "ncclCommDestroy");
	auto all_reduce =
		find_function<int(const void *, void *, size_t, int, int, void *, cudaStream_t)>(
			library, "ncclAllReduce");
	void *ranks[GPUS], *buffers[GPUS];
	cudaStream_t streams[GPUS];
	for (int gpu = 0; gpu < GPUS; gpu++) {
		streams[gpu] = new_stream(gpu);
		CHECK(cudaMalloc(&buffers[gpu], COUNT * sizeof(float)));
	}
	if (int result = create(ranks, GPUS, nullptr))
		cannot(("ncclCommInitAll = " + std::to_string(result)).c_str());
	for (; !stopping; count_round()) {
		for (int i = 0; i < 10; i++) {
			CHECK(begin_group());
			for (int gpu = 0; gpu < GPUS; gpu++)
				CHECK(all_reduce(buffers[gpu], buffers[gpu], COUNT, NCCL_FLOAT32,
						 NCCL_SUM, ranks[gpu], streams[gpu]));
			CHECK(end_group());
		}
		for (cudaStream_t stream : streams)
			CHECK(cudaStreamSynchronize(stream));
	}
	for (void *rank : ranks)
		CHECK(destroy(rank));
	CHECK(cudaSetDevice(0));
}

// In each burst one thread loads and unloads while the other launches, and the agent reads samples
// on either. The silence between bursts makes it read them on its own thread.
static void run_reload()
{
	Module modules[] = { { "loaded_a", ".cubin" }, { "loaded_b", ".cubin" } };
	modules[1].steps = modules[0].steps;
	// The size of its blocks tells whose a launch was, whatever name CUPTI gives it.
	modules[1].threads = THREADS - 32;
	for (Module &module : modules)
		module.unload();
	Work work = lasting(200, division_bound);
	cudaStream_t streams[] = { new_stream(), new_stream() };
	for (; !stopping; usleep(700000)) {
		double end = now() + 0.5;
		in_threads(2, [&](int number) {
			CHECK(cudaSetDevice(0));
			for (int turn = 0; now() < end; turn++) {
				Module &module = modules[turn % 2];
				if (number)
					module.reload();
				number ? module.launch(streams[1]) : work.launch(streams[0]);
				CHECK(cudaStreamSynchronize(streams[number]));
				if (number)
					module.unload();
				count_round();
			}
		});
	}
}

static void run_with_free_memory(size_t mebibytes)
{
	Work work = lasting(1000, division_bound);
	size_t free_bytes, total_bytes;
	void *ballast;
	CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
	if (free_bytes <= mebibytes << 20)
		cannot("too little GPU memory is free to begin with");
	CHECK(cudaMalloc(&ballast, free_bytes - (mebibytes << 20)));
	run_one(work, 16);
}

static void run_range()
{
	Work outside = lasting(1000, barrier_bound);
	for (Work inside : { lasting(1000, calls_out), lasting(1000, division_bound),
			     lasting(1000, load_bound) }) {
		CHECK(cudaProfilerStart());
		for (int i = 0; i < 200; i++)
			inside.launch(0);
		CHECK(cudaDeviceSynchronize());
		CHECK(cudaProfilerStop());
		for (int i = 0; i < 50; i++)
			outside.launch(0);
	}
	run_one(outside, 16);
}

static const struct {
	const char *name;
	void (*run)();
} modes[] = {
	{ "bottlenecks", [] { run_bottlenecks(1); } },
	{ "busy", [] { run_bottlenecks(3); } },
	{ "steady", run_steady },
	{ "sites", run_sites },
	{ "threads", run_threads },
	{ "tiny",
	  [] {
		  run_one({ division_bound, 1 }, 500);
	  } },
	{ "wide", [] { run_one(lasting(2000, wide<std::make_integer_sequence<int, 600>>), 8); } },
	{ "cubin", [] { run_module("loaded_a", ".cubin"); } },
	{ "ptx", [] { run_module("compiled_by_driver", ".ptx"); } },
	{ "graph", run_graph },
	{ "captured-sites", run_captured_sites },
	{ "accumulation", run_accumulation },
	{ "chains", run_chains },
	{ "two-graphs", run_two_graphs },
	{ "dependent", run_dependent },
	{ "branches", run_branches },
	{ "conditional", run_conditional },
	{ "capture", run_capture },
	{ "meetings", run_meetings },
	{ "nccl", run_nccl },
	{ "reload", run_reload },
	{ "nearly-full", [] { run_with_free_memory(1400); } },
	{ "full", [] { run_with_free_memory(400); } },
	{ "range", run_range },
};

static void set_up()
{
	cudaDeviceProp device;
	CHECK(cudaGetDeviceProperties(&device, 0));
	blocks = 2 * device.multiProcessorCount;
	// A congruential generator of full period: one chain that jumps all over the table.
	std::vector<unsigned> links(LINKS);
	for (unsigned i = 0; i < LINKS; i++)
		links[i] = (i * 1664525u + 1013904223u) % LINKS;
	CHECK(cudaMalloc(&table, LINKS * sizeof(unsigned)));
	CHECK(cudaMalloc(&output, blocks * THREADS * sizeof(float)));
	CHECK(cudaMemcpy(table, links.data(), LINKS * sizeof(unsigned), cudaMemcpyHostToDevice));
}

static std::vector<float> known_results()
{
	std::vector<float> results(blocks * THREADS);
	CHECK(cudaDeviceSynchronize());
	Work{ load_bound, 100 }.launch(0);
	CHECK(cudaMemcpy(results.data(), output, results.size() * sizeof(float),
			 cudaMemcpyDeviceToHost));
	return results;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, nullptr, _IOLBF, 0);
	for (const auto &mode : modes) {
		if (argc != 2 || strcmp(argv[1], mode.name) != 0)
			continue;
		own_folder = argv[0];
		own_folder.erase(own_folder.rfind('/') + 1);
		std::thread listener(answer_requests);
		set_up();
		std::vector<float> before = known_results();
		mode.run();
		check(known_results() != before, "a change in a kernel's results");
		listener.join();
		return 0;
	}
	fputs("usage: workload MODE\n", stderr);
	return 2;
}
