/* The primary context. Its handle survives a reset; its uid does not. */
#include "tests/sim/driver/driver.h"

CUresult context_check(void)
{
	if (!initialized_pid)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (!sim_thread()->context)
		return CUDA_ERROR_INVALID_CONTEXT;
	return sim.context.uid ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUresult retain(CUcontext *ret, CUdevice device)
{
	static uint32_t last_uid;
	if (!initialized_pid)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (device)
		return CUDA_ERROR_INVALID_DEVICE;
	bool created;
	{
		LOCKED;
		sim.context.references++;
		created = !sim.context.uid;
		if (created)
			sim.context.uid = ++last_uid;
	}
	if (created)
		notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, NULL);
	return ANSWER(ret, &sim.context);
}

static CUresult destroy(void)
{
	if (!sim.context.uid)
		return CUDA_SUCCESS;
	sim_synchronize();
	notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL);
	{
		LOCKED;
		if (sim.sampling_enabled)
			sim.hooks->context_destroyed();
		sim.context.uid = 0;
	}
	/* The real driver also reports these after the context has gone. */
	modules_unload_all();
	memory_free_all();
	return CUDA_SUCCESS;
}

static CUresult release(void)
{
	{
		LOCKED;
		if (!sim.context.references)
			return CUDA_ERROR_INVALID_CONTEXT;
		if (--sim.context.references)
			return CUDA_SUCCESS;
	}
	return destroy();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	return DRIVER_CALL(cuDevicePrimaryCtxRetain, CALL_ACTS, retain(context, device), context,
			   device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	return DRIVER_CALL(cuDevicePrimaryCtxRelease_v2, CALL_ACTS, release(), device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
	return DRIVER_CALL(cuDevicePrimaryCtxReset_v2, CALL_ACTS, destroy(), device);
}

static CUresult set_current(CUcontext context)
{
	if (context && context != &sim.context)
		return CUDA_ERROR_INVALID_CONTEXT;
	sim_thread()->context = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	return DRIVER_CALL(cuCtxSetCurrent, CALL_QUERIES, set_current(context), context);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	return DRIVER_CALL(cuCtxGetCurrent, CALL_QUERIES, ANSWER(context, sim_thread()->context),
			   context);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	return DRIVER_CALL(cuCtxGetDevice, CALL_QUERIES, IN_CONTEXT(ANSWER(device, 0)), device);
}

static CUresult synchronize(void)
{
	if (sim.open_captures) {
		sim_breach("cuCtxSynchronize while a stream capture is open");
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	}
	sim_synchronize();
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	struct call call;
	CALL_ENTER(&call, cuCtxSynchronize, CALL_WAITS, NULL, NULL);
	return call_leave(&call, IN_CONTEXT(synchronize()));
}
