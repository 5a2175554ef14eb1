#include "sampler/health/nvml/gpu.h"

#include <dlfcn.h>

#include "base/util.h"

/* The successor of nvmlDeviceGetTemperature is not in the oldest drivers that we support. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Driver 550 has them all. */
#define NVML_FUNCTIONS(F)                                                                          \
	F(nvmlInit_v2)                                                                             \
	F(nvmlErrorString)                                                                         \
	F(nvmlDeviceGetHandleByUUID)                                                               \
	F(nvmlDeviceGetDeviceHandleFromMigDeviceHandle)                                            \
	F(nvmlDeviceGetClockInfo)                                                                  \
	F(nvmlDeviceGetMaxClockInfo)                                                               \
	F(nvmlDeviceGetCurrentClocksEventReasons)                                                  \
	F(nvmlDeviceGetPowerUsage)                                                                 \
	F(nvmlDeviceGetEnforcedPowerLimit)                                                         \
	F(nvmlDeviceGetPowerManagementDefaultLimit)                                                \
	F(nvmlDeviceGetTemperature)                                                                \
	F(nvmlDeviceGetMemoryInfo_v2)                                                              \
	F(nvmlDeviceGetComputeRunningProcesses_v3)                                                 \
	F(nvmlGpmQueryDeviceSupport)                                                               \
	F(nvmlGpmSampleAlloc)                                                                      \
	F(nvmlGpmSampleGet)                                                                        \
	F(nvmlGpmMetricsGet)

#define FAIL(text, ...) snprintf(text, sizeof(text), __VA_ARGS__)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
	NVML_FUNCTIONS(DECLARE)
} api;

static char load_failure[sizeof((struct health_reading){ 0 }.failure)];

bool nvml_load(void)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
	if (!library)
		return false;
	nvmlReturn_t result;
#define BIND(name) &&(api.name = (__typeof__(name) *)dlsym(library, #name))
	if (!(library NVML_FUNCTIONS(BIND)))
		FAIL(load_failure, "%s", dlerror());
	else if ((result = api.nvmlInit_v2()))
		FAIL(load_failure, "nvmlInit: %s", api.nvmlErrorString(result));
	return true;
}

static void start_gpm(struct nvml_gpu *gpu)
{
	nvmlGpmSupport_t support = { .version = NVML_GPM_SUPPORT_VERSION };
	if (api.nvmlGpmQueryDeviceSupport(gpu->device, &support) || !support.isSupportedDevice ||
	    api.nvmlGpmSampleAlloc(&gpu->earlier) || api.nvmlGpmSampleAlloc(&gpu->later))
		gpu->later = NULL;
}

/* CUDA gives a MIG instance's UUID like a GPU's, and NVML knows it by another prefix. */
static nvmlReturn_t find_device(struct nvml_gpu *gpu)
{
	nvmlDevice_t device, whole;
	nvmlReturn_t result = api.nvmlDeviceGetHandleByUUID(gpu->request.uuid, &device);
	if (!result) {
		gpu->device = gpu->whole = device;
		start_gpm(gpu);
		return NVML_SUCCESS;
	}
	char instance[sizeof(gpu->request.uuid)];
	snprintf(instance, sizeof(instance), "MIG%s", gpu->request.uuid + strlen("GPU"));
	if (api.nvmlDeviceGetHandleByUUID(instance, &device) ||
	    api.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device, &whole))
		return result;
	gpu->device = device;
	gpu->whole = whole;
	return NVML_SUCCESS;
}

static void set(struct health_reading *reading, enum health_figure figure, uint64_t value)
{
	reading->known |= 1U << figure;
	reading->figures[figure] = value;
}

/* A GPU may lack any single figure. */
#define READ(figure, function, ...)                                                                \
	({                                                                                         \
		unsigned value_;                                                                   \
		nvmlReturn_t result_ = api.function(__VA_ARGS__, &value_);                         \
		if (!result_)                                                                      \
			set(reading, figure, value_);                                              \
		result_;                                                                           \
	})

static void read_clocks(nvmlDevice_t device, struct health_reading *reading)
{
	unsigned long long reasons;
	bool has_reasons = !api.nvmlDeviceGetCurrentClocksEventReasons(device, &reasons);
	if (has_reasons && (reasons & nvmlClocksEventReasonGpuIdle))
		return;
	READ(HEALTH_SM_MHZ, nvmlDeviceGetClockInfo, device, NVML_CLOCK_SM);
	READ(HEALTH_MEMORY_MHZ, nvmlDeviceGetClockInfo, device, NVML_CLOCK_MEM);
	if (!has_reasons)
		return;
	bool is_hot = reasons & (nvmlClocksEventReasonSwThermalSlowdown |
				 nvmlClocksThrottleReasonHwThermalSlowdown);
	/* HwSlowdown comes with HwThermalSlowdown too, says nvml.h. */
	bool is_braked = (reasons & nvmlClocksThrottleReasonHwPowerBrakeSlowdown) ||
			 ((reasons & nvmlClocksThrottleReasonHwSlowdown) && !is_hot);
	bool is_set = reasons & (nvmlClocksEventReasonApplicationsClocksSetting |
				 nvmlClocksEventReasonSyncBoost);
	set(reading, HEALTH_THERMAL, is_hot ? HEALTH_WHOLE_SHARE : 0);
	set(reading, HEALTH_POWER_CAP,
	    reasons & nvmlClocksEventReasonSwPowerCap ? HEALTH_WHOLE_SHARE : 0);
	set(reading, HEALTH_HARDWARE, is_braked ? HEALTH_WHOLE_SHARE : 0);
	set(reading, HEALTH_CLOCK_SETTING, is_set ? HEALTH_WHOLE_SHARE : 0);
}

static void read_memory(nvmlDevice_t device, struct health_reading *reading)
{
	nvmlMemory_v2_t memory = { .version = nvmlMemory_v2 };
	if (!api.nvmlDeviceGetMemoryInfo_v2(device, &memory)) {
		set(reading, HEALTH_MEMORY_USED_KIB, memory.used >> 10);
		set(reading, HEALTH_MEMORY_KIB, memory.total >> 10);
	}
	nvmlProcessInfo_t processes[HEALTH_MOST_PROCESSES] = { 0 };
	unsigned count = ARRAY_SIZE(processes);
	nvmlReturn_t result =
		api.nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes);
	if (!result || result == NVML_ERROR_INSUFFICIENT_SIZE)
		set(reading, HEALTH_OTHER_PROCESSES, count);
	for (size_t i = 0; !result && i < MIN(count, ARRAY_SIZE(processes)); i++) {
		unsigned long long bytes = processes[i].usedGpuMemory;
		reading->processes[i].pid = processes[i].pid;
		if (bytes != (unsigned long long)NVML_VALUE_NOT_AVAILABLE)
			reading->processes[i].memory_kib = bytes >> 10;
	}
}

static void compare_samples(const struct nvml_gpu *gpu, struct health_reading *reading)
{
	static const struct {
		nvmlGpmMetricId_t metric;
		enum health_figure figure;
		double scale, largest;
	} metrics[] = {
		{ NVML_GPM_METRIC_SM_UTIL, HEALTH_SM_SHARE, HEALTH_WHOLE_SHARE / 100., 101 },
		{ NVML_GPM_METRIC_ANY_TENSOR_UTIL, HEALTH_TENSOR_SHARE, HEALTH_WHOLE_SHARE / 100.,
		  101 },
		{ NVML_GPM_METRIC_DRAM_BW_UTIL, HEALTH_DRAM_SHARE, HEALTH_WHOLE_SHARE / 100., 101 },
		{ NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC, HEALTH_NVLINK_KIB_PER_S, 1024, 1e8 },
		{ NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, HEALTH_NVLINK_KIB_PER_S, 1024, 1e8 },
	};
	nvmlGpmMetricsGet_t query = { .version = NVML_GPM_METRICS_GET_VERSION,
				      .numMetrics = ARRAY_SIZE(metrics),
				      .sample1 = gpu->earlier,
				      .sample2 = gpu->later };
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		query.metrics[i].metricId = metrics[i].metric;
	if (api.nvmlGpmMetricsGet(&query))
		return;
	uint32_t spoilt = 0;
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++) {
		double value = query.metrics[i].value;
		enum health_figure figure = metrics[i].figure;
		/* Another user of the counters may reset them between two samples. */
		if (!query.metrics[i].nvmlReturn && value >= 0 && value <= metrics[i].largest)
			set(reading, figure,
			    reading->figures[figure] + (uint64_t)(value * metrics[i].scale));
		else
			spoilt |= 1U << figure;
	}
	reading->known &= ~spoilt;
}

static void read_gpm(struct nvml_gpu *gpu, struct health_reading *reading)
{
	if (!gpu->later)
		return;
	bool has_later = !api.nvmlGpmSampleGet(gpu->device, gpu->later);
	if (has_later && gpu->has_earlier)
		compare_samples(gpu, reading);
	nvmlGpmSample_t spare = gpu->earlier;
	gpu->earlier = gpu->later;
	gpu->later = spare;
	gpu->has_earlier = has_later;
}

void nvml_gpu_read(struct nvml_gpu *gpu, struct health_reading *reading)
{
	if (*load_failure) {
		FAIL(reading->failure, "%s", load_failure);
		return;
	}
	nvmlReturn_t result = gpu->device ? NVML_SUCCESS : find_device(gpu);
	if (!result) {
		read_clocks(gpu->whole, reading);
		result = READ(HEALTH_MAX_SM_MHZ, nvmlDeviceGetMaxClockInfo, gpu->whole,
			      NVML_CLOCK_SM);
		READ(HEALTH_POWER_MW, nvmlDeviceGetPowerUsage, gpu->whole);
		READ(HEALTH_POWER_LIMIT_MW, nvmlDeviceGetEnforcedPowerLimit, gpu->whole);
		READ(HEALTH_DEFAULT_POWER_LIMIT_MW, nvmlDeviceGetPowerManagementDefaultLimit,
		     gpu->whole);
		READ(HEALTH_CELSIUS, nvmlDeviceGetTemperature, gpu->whole, NVML_TEMPERATURE_GPU);
		read_memory(gpu->device, reading);
		read_gpm(gpu, reading);
	}
	if (!reading->known)
		FAIL(reading->failure, "%s: %s", gpu->request.uuid, api.nvmlErrorString(result));
}
