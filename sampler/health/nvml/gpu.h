/* One GPU, as NVML sees it. */
#pragma once

#include <nvml.h>
#include <stdbool.h>

#include "sampler/health/reading.h"

/* All zeroes but the request is ready. */
struct nvml_gpu {
	struct health_request request;
	/* They differ under MIG, where clocks and power are the whole GPU's. */
	nvmlDevice_t device, whole;
	nvmlGpmSample_t earlier, later; /* NULL without GPM */
	bool has_earlier;
};

/* False if there is no library. Any other failure shows in each reading. */
bool nvml_load(void);
/* Fills in the figures that can be had, or else the failure. It may block without a bound. */
void nvml_gpu_read(struct nvml_gpu *gpu, struct health_reading *reading);
