/* A small CUDA runtime for `nvcc -cudart none`. It calls only the driver API, and needs only libc.
 */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

/* Initialises the driver and makes the primary context current, once for each thread. */
CUresult simrt_bind(void);
/* Makes a failure the thread's last error. The two APIs number their errors alike. */
cudaError_t simrt_result(CUresult result);

#define RUNTIME_CALL(call) simrt_result(simrt_bind() ?: (call))
