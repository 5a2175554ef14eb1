/*
 * libnvidia-ml.so.1. It is loaded outside the process that uses the simulated GPU, so its figures
 * follow SIM_NVML and not that GPU's work.
 */
#include <nvml.h>
#include <signal.h>

#include "tests/sim/util.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* "SimulatedGPU", three zeroes, and then the GPU's number. */
#define UUID_START "53696d75-6c61-7465-6447-5055000000"
#define GPM_REFRESH (100 * MILLISECOND)

enum {
	GPUS = 256,
	FULL_MHZ = 1000
};

struct nvmlDevice_st {
	bool is_instance;
};

struct nvmlGpmSample_st {
	nvmlDevice_t device;
	uint64_t at_ns;
};

static struct nvmlDevice_st wholes[GPUS], instances[GPUS];
static bool is_initialized;

/* A switch of SIM_NVML, or `otherwise`. */
static long option(const char *name, long otherwise)
{
	for (const char *at = getenv("SIM_NVML"); at; at = strchr(at, ','), at += at != NULL) {
		if (strcspn(at, "=,") == strlen(name) && starts_with(at, name))
			return at[strlen(name)] == '=' ? strtol(at + strlen(name) + 1, NULL, 0) : 1;
	}
	return otherwise;
}

nvmlReturn_t nvmlInit_v2(void)
{
	while (option("hang", 0))
		pause();
	is_initialized = !option("init_error", 0);
	return (nvmlReturn_t)option("init_error", NVML_SUCCESS);
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	switch (result) {
	case NVML_ERROR_NOT_FOUND:
		return "Not Found";
	case NVML_ERROR_GPU_IS_LOST:
		return "GPU is lost";
	case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
		return "Driver/library version mismatch";
	default:
		return "Unknown Error";
	}
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
	if (!is_initialized)
		return NVML_ERROR_UNINITIALIZED;
	const char *start = option("mig", 0) ? "MIG-" UUID_START : "GPU-" UUID_START;
	if (!starts_with(uuid, start) || strlen(uuid) != strlen(start) + 2)
		return NVML_ERROR_NOT_FOUND;
	*device = &(option("mig", 0) ? instances
				     : wholes)[strtoul(uuid + strlen(start), NULL, 16) % GPUS];
	(*device)->is_instance = option("mig", 0);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t instance,
							  nvmlDevice_t *device)
{
	if (!instance->is_instance)
		return NVML_ERROR_INVALID_ARGUMENT;
	*device = &wholes[instance - instances];
	return NVML_SUCCESS;
}

static nvmlReturn_t check(nvmlDevice_t device, bool serves_instances)
{
	if (option("crash", 0))
		(void)raise(SIGSEGV);
	if (option("lost", 0))
		return NVML_ERROR_GPU_IS_LOST;
	return device->is_instance && !serves_instances ? NVML_ERROR_INVALID_ARGUMENT
							: NVML_SUCCESS;
}

#define ANSWER(place, value) (check(device, false) ?: (*(place) = (value), NVML_SUCCESS))

static bool is_throttled(nvmlDevice_t device)
{
	return device - wholes == option("throttled", -1);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	long sm_mhz = is_throttled(device) ? option("mhz", 800) : FULL_MHZ;
	return ANSWER(clock, type == NVML_CLOCK_MEM ? 2600 : (unsigned)sm_mhz);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock)
{
	return ANSWER(clock, type == NVML_CLOCK_MEM ? 2600 : FULL_MHZ);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
						    unsigned long long *reasons)
{
	long throttled = option("reasons", nvmlClocksEventReasonSwThermalSlowdown);
	return ANSWER(reasons, is_throttled(device) ? (unsigned long long)throttled : 0);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power)
{
	return ANSWER(power, 350000);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit)
{
	return ANSWER(limit, (unsigned)option("limit_w", 700) * 1000);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned *limit)
{
	return ANSWER(limit, 700000);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
				      unsigned *celsius)
{
	return ANSWER(celsius, is_throttled(device) ? 90 : 55);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	memory->total = (device->is_instance ? 8ULL : 16ULL) << 30;
	memory->used = 4ULL << 30;
	memory->reserved = 0;
	memory->free = memory->total - memory->used;
	return check(device, true);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
						     nvmlProcessInfo_t *infos)
{
	unsigned room = *count,
		 pids[] = { (unsigned)option("pid", 0), (unsigned)option("other_pid", 0) };
	*count = !!pids[0] + !!pids[1];
	if (*count > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		if (pids[i])
			*infos++ =
				(nvmlProcessInfo_t){ .pid = pids[i], .usedGpuMemory = 2ULL << 30 };
	}
	return check(device, true);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support)
{
	if (support->version != NVML_GPM_SUPPORT_VERSION)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	return ANSWER(&support->isSupportedDevice, !option("no_gpm", 0));
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample)
{
	*sample = calloc(1, sizeof(**sample));
	return *sample ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
{
	if (option("no_gpm", 0))
		return NVML_ERROR_NOT_SUPPORTED;
	return ANSWER(sample, ((struct nvmlGpmSample_st){ device, clock_now() }));
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query)
{
	static const double values[NVML_GPM_METRIC_MAX] = {
		[NVML_GPM_METRIC_SM_UTIL] = 80,
		[NVML_GPM_METRIC_ANY_TENSOR_UTIL] = 40,
		[NVML_GPM_METRIC_DRAM_BW_UTIL] = 25,
		[NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC] = 1000,
		[NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC] = 2000,
	};
	if (query->version != NVML_GPM_METRICS_GET_VERSION)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	if (!query->sample1->device || query->sample1->device != query->sample2->device ||
	    query->sample2->at_ns <= query->sample1->at_ns + GPM_REFRESH)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (nvmlGpmMetric_t *metric = query->metrics; metric < query->metrics + query->numMetrics;
	     metric++) {
		double value = values[metric->metricId % NVML_GPM_METRIC_MAX];
		metric->value = option("gpm_reset", 0) ? -value : value;
		metric->nvmlReturn = value > 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
	}
	return NVML_SUCCESS;
}
