// A toy training loop to profile. Each of its three kernels has a different bottleneck, and one of
// them is launched from two places.
//
//     demo [SECONDS]
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cuda_runtime.h>

#define NOINLINE __attribute__((noinline))
#define CHECK(call) check((call), #call)

constexpr int BLOCKS = 128;
constexpr int THREADS = 256;
constexpr int ELEMENTS = BLOCKS * THREADS;
constexpr int ROWS = 1 << 21;

struct Row {
	int next;
	float value;
};

struct Model {
	Row *table;
	float *activations;
	float *gradients;
	double *weights;
};

__device__ __forceinline__ float load_row(const Row *table, int &row)
{
	Row loaded = table[row];
	row = loaded.next;
	return loaded.value;
}

// Bound by memory latency: every load needs the result of the one before it.
__global__ void gather_rows(int steps, const Row *table, float *activations)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	int row = index;
	float sum = 0;
	for (int step = 0; step < steps; step++)
		sum += load_row(table, row);
	activations[index] = sum / steps;
}

__device__ __forceinline__ float reduce_block(float *partial, float value)
{
	partial[threadIdx.x] = value;
	__syncthreads();
	for (int stride = THREADS / 2; stride > 0; stride /= 2) {
		if (threadIdx.x < stride)
			partial[threadIdx.x] += partial[threadIdx.x + stride];
		__syncthreads();
	}
	float sum = partial[0];
	__syncthreads();
	return sum;
}

// Bound by barriers: most warps wait while a few add.
__global__ void block_sum(int steps, const float *input, float *output)
{
	__shared__ float partial[THREADS];
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	float value = input[index];
	for (int step = 0; step < steps; step++)
		value *= rsqrtf(reduce_block(partial, value * value) * (1.0f / THREADS) + 1e-6f);
	output[index] = value;
}

// Bound by arithmetic: a double-precision division takes many instructions of a narrow pipe.
__global__ void scale_weights(int steps, const float *gradients, double *weights)
{
	int index = blockIdx.x * blockDim.x + threadIdx.x;
	double gradient = gradients[index];
	double weight = weights[index];
	for (int step = 0; step < steps; step++)
		weight = (weight + gradient) / (1.0 + weight * weight);
	weights[index] = weight;
}

static void check(cudaError_t error, const char *call)
{
	if (error != cudaSuccess) {
		fprintf(stderr, "demo: %s: %s\n", call, cudaGetErrorString(error));
		exit(1);
	}
}

NOINLINE void lookup_embeddings(const Model &model)
{
	gather_rows<<<BLOCKS, THREADS>>>(1000, model.table, model.activations);
	CHECK(cudaGetLastError());
}

NOINLINE void normalize(int steps, const float *input, float *output)
{
	block_sum<<<BLOCKS, THREADS>>>(steps, input, output);
	CHECK(cudaGetLastError());
}

// The check after the last call of each pass also keeps it from becoming a tail call, which would
// take the pass off the stack.
NOINLINE void forward_pass(const Model &model)
{
	normalize(200, model.activations, model.activations);
	CHECK(cudaGetLastError());
}

NOINLINE void update_weights(const Model &model)
{
	scale_weights<<<BLOCKS, THREADS>>>(450, model.gradients, model.weights);
	CHECK(cudaGetLastError());
}

NOINLINE void backward_pass(const Model &model)
{
	normalize(600, model.activations, model.gradients);
	update_weights(model);
	CHECK(cudaGetLastError());
}

NOINLINE void train_step(const Model &model)
{
	lookup_embeddings(model);
	forward_pass(model);
	backward_pass(model);
	CHECK(cudaDeviceSynchronize());
}

static Model create_model()
{
	// A full-period congruential generator: one long chain that jumps all over the table.
	std::vector<Row> rows(ROWS);
	for (unsigned row = 0; row < ROWS; row++)
		rows[row] = { int((row * 1664525u + 1013904223u) % ROWS), float(row % 97) / 97 };

	Model model;
	CHECK(cudaMalloc(&model.table, ROWS * sizeof(Row)));
	CHECK(cudaMalloc(&model.activations, ELEMENTS * sizeof(float)));
	CHECK(cudaMalloc(&model.gradients, ELEMENTS * sizeof(float)));
	CHECK(cudaMalloc(&model.weights, ELEMENTS * sizeof(double)));
	CHECK(cudaMemcpy(model.table, rows.data(), ROWS * sizeof(Row), cudaMemcpyHostToDevice));
	CHECK(cudaMemset(model.weights, 0, ELEMENTS * sizeof(double)));
	return model;
}

static void destroy_model(const Model &model)
{
	CHECK(cudaFree(model.table));
	CHECK(cudaFree(model.activations));
	CHECK(cudaFree(model.gradients));
	CHECK(cudaFree(model.weights));
}

int main(int argc, char **argv)
{
	char *end = nullptr;
	double seconds = argc > 1 ? strtod(argv[1], &end) : INFINITY;
	if (argc > 2 || (end && (end == argv[1] || *end)) || !(seconds >= 0)) {
		fprintf(stderr, "usage: demo [SECONDS]\n");
		return 2;
	}

	cudaDeviceProp device;
	CHECK(cudaGetDeviceProperties(&device, 0));
	Model model = create_model();

	using Clock = std::chrono::steady_clock;
	const Clock::time_point start = Clock::now();
	bool announced = false;
	do {
		train_step(model);
		if (!announced) {
			printf("running on %s\n", device.name);
			fflush(stdout);
			announced = true;
		}
	} while (std::chrono::duration<double>(Clock::now() - start).count() < seconds);

	destroy_model(model);
	return 0;
}
