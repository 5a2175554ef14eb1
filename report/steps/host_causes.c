#include "report/steps/host_causes.h"

#include <fnmatch.h>

#include "base/util.h"

/* Shell patterns. The first that matches counts. */
static const struct {
	enum host_cause cause;
	const char *pattern;
} functions[] = {
	{ CAUSE_READ_BACK, "at::*_local_scalar_dense*" }, /* .item(), float(t), if t: */
	{ CAUSE_READ_BACK, "at::*nonzero*" },		  /* also indexing by a mask */
	{ CAUSE_READ_BACK, "torch::utils::tensor_to_list*" },
	{ CAUSE_READ_BACK, "torch::autograd::THPVariable_cpu*" },
	{ CAUSE_READ_BACK, "cuMemcpyDtoH*" },
	{ CAUSE_COPY, "at::native::copy_kernel_cuda*" }, /* it also synchronises the stream */
	{ CAUSE_COPY, "cudaMemcpy*" },
	{ CAUSE_COPY, "cuMemcpy*" },
	{ CAUSE_SYNCHRONISE, "cu*Synchronize*" },
	{ CAUSE_ALLOCATION, "cudaMalloc*" },
	{ CAUSE_ALLOCATION, "cudaHostAlloc*" },
	{ CAUSE_ALLOCATION, "cudaFree*" },
	{ CAUSE_ALLOCATION, "cuMemAlloc*" },
	{ CAUSE_ALLOCATION, "cuMemHostAlloc*" },
	{ CAUSE_ALLOCATION, "cuMemFree*" },
	{ CAUSE_ALLOCATION, "cuMemCreate" },
	{ CAUSE_ALLOCATION, "cuMemMap" },
	{ CAUSE_ALLOCATION, "cuMemUnmap" },
	{ CAUSE_COMPILATION, "nvrtcCompileProgram" },
	{ CAUSE_GIL, "[[]waiting for the GIL]" },
	{ CAUSE_GIL_HOLDER, "[[]GIL held by]" },
	{ CAUSE_COLLECTION, "[[]garbage collection]" },
	{ CAUSE_REQUESTS, "accept" },
	{ CAUSE_REQUESTS, "accept4" },
	{ CAUSE_REQUESTS, "epoll_*wait*" },
	{ CAUSE_REQUESTS, "zmq_poll*" },
	{ CAUSE_REQUESTS, "zmq_msg_recv" },
}, files[] = {
	{ CAUSE_LOADER, "*/torch/utils/data/*" },
	{ CAUSE_LOADER, "*/torchdata/*" },
	{ CAUSE_LOADER, "*/nvidia/dali/*" },
	{ CAUSE_LOADER, "*/tensorflow/python/data/*" },
	{ CAUSE_COMPILATION, "*/torch/_dynamo/convert_frame.py" },
	{ CAUSE_COMPILATION, "*/torch/_inductor/compile_fx.py" },
	{ CAUSE_COMPILATION, "*/triton/compiler/compiler.py" },
	{ CAUSE_COMPILATION, "*/jax/_src/compiler.py" },
};

enum host_cause host_cause_of_frame(const char *function, const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (*function == *functions[i].pattern &&
		    fnmatch(functions[i].pattern, function, 0) == 0)
			return functions[i].cause;
	}
	for (size_t i = 0; i < ARRAY_SIZE(files) && ends_with(file, ".py"); i++) {
		if (fnmatch(files[i].pattern, file, 0) == 0)
			return files[i].cause;
	}
	return CAUSE_OTHER;
}

enum host_cause host_cause_of(const struct path *stack)
{
	enum host_cause cause = CAUSE_OTHER;
	for (size_t i = 0; i < stack->depth; i++) {
		enum host_cause own =
			host_cause_of_frame(stack->frames[i]->name, stack->frames[i]->file);
		cause = MAX(cause, own);
	}
	return cause;
}
