/* What nvcc's generated code calls: the registration of kernels, and <<<>>> launches. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/sim/runtime/runtime.h"

struct binary {
	const void *fatbin;
	CUlibrary library;
};

struct kernel {
	struct kernel *next;
	const void *stub;
	const char *name;
	struct binary *binary;
	_Atomic(CUkernel) handle;
};

struct configuration {
	dim3 grid, block;
	size_t shared_bytes;
	cudaStream_t stream;
};

static _Atomic(struct kernel *) kernels;
/* A stack, because the arguments of a launch may launch. */
static __thread struct configuration configurations[8];
static __thread size_t configuration_count;

/* NVIDIA declares these for C++ only. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): nvcc's names */
void **__cudaRegisterFatBinary(void *fatbin);
void __cudaRegisterFatBinaryEnd(void **binary);
void __cudaUnregisterFatBinary(void **binary);
char __cudaInitModule(void **binary);
/* The further arguments of these two are of no use here. */
void __cudaRegisterVar(void **binary);
void __cudaRegisterFunction(void **binary, const char *stub, char *function, const char *name);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
				     cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void *stream);
cudaError_t __cudaGetKernel(cudaKernel_t *ret, const void *stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared_bytes, cudaStream_t stream);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);
	if (!memory)
		abort();
	return memory;
}

void **__cudaRegisterFatBinary(void *fatbin)
{
	struct binary *binary = allocate(sizeof(*binary));
	binary->fatbin = fatbin;
	return (void **)binary;
}

void __cudaRegisterFatBinaryEnd(void **binary)
{
	(void)binary;
}

/* Keeps everything: other threads may still launch while the process exits. */
void __cudaUnregisterFatBinary(void **binary)
{
	(void)binary;
}

char __cudaInitModule(void **binary)
{
	(void)binary;
	return 1;
}

void __cudaRegisterVar(void **binary)
{
	(void)binary;
}

void __cudaRegisterFunction(void **binary, const char *stub, char *function, const char *name)
{
	(void)function;
	struct kernel *kernel = allocate(sizeof(*kernel));
	*kernel = (struct kernel){ kernels, stub, name, (struct binary *)binary, NULL };
	while (!atomic_compare_exchange_weak(&kernels, &kernel->next, kernel))
		continue;
}

static struct kernel *find_kernel(const void *stub)
{
	struct kernel *kernel = kernels;
	while (kernel && kernel->stub != stub)
		kernel = kernel->next;
	return kernel;
}

/* A library's code reaches the device only inside the first launch. */
static CUresult resolve(struct kernel *kernel)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	if (!kernel)
		return (CUresult)cudaErrorInvalidDeviceFunction;
	if (kernel->handle)
		return CUDA_SUCCESS;
	struct binary *binary = kernel->binary;
	CUresult result = CUDA_SUCCESS;
	CUkernel handle;
	pthread_mutex_lock(&lock);
	if (!binary->library)
		result = cuLibraryLoadData(&binary->library, binary->fatbin, NULL, NULL, 0, NULL,
					   NULL, 0);
	pthread_mutex_unlock(&lock);
	if (!result && !(result = cuLibraryGetKernel(&handle, binary->library, kernel->name)))
		kernel->handle = handle;
	return result;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
				     cudaStream_t stream)
{
	if (configuration_count == sizeof(configurations) / sizeof(*configurations))
		return 1;
	configurations[configuration_count++] =
		(struct configuration){ grid, block, shared_bytes, stream };
	return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void *stream)
{
	if (!configuration_count)
		return cudaErrorMissingConfiguration;
	const struct configuration *top = &configurations[--configuration_count];
	*grid = top->grid;
	*block = top->block;
	*shared_bytes = top->shared_bytes;
	*(cudaStream_t *)stream = top->stream;
	return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *ret, const void *stub)
{
	*ret = (cudaKernel_t)find_kernel(stub);
	return *ret ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

static inline __attribute__((always_inline)) cudaError_t launch(struct kernel *kernel, dim3 grid,
								dim3 block, void **arguments,
								size_t shared_bytes,
								cudaStream_t stream)
{
	return RUNTIME_CALL(resolve(kernel)
				    ?: cuLaunchKernel((CUfunction)kernel->handle, grid.x, grid.y,
						      grid.z, block.x, block.y, block.z,
						      (unsigned)shared_bytes, stream, arguments,
						      NULL));
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
			       size_t shared_bytes, cudaStream_t stream)
{
	return launch((struct kernel *)kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
			     size_t shared_bytes, cudaStream_t stream)
{
	return launch(find_kernel(stub), grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t *function, const void *stub)
{
	struct kernel *kernel = find_kernel(stub);
	return RUNTIME_CALL(resolve(kernel) ?: cuKernelGetFunction(function, kernel->handle));
}
