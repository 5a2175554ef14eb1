/* What NVML says of a GPU, once a second. */
#pragma once

/* Recordings store these numbers, so new ones go at the end. A share is in parts per million. */
enum health_figure {
	HEALTH_SM_MHZ, /* not read while the clock is lowered because the GPU is idle */
	HEALTH_MAX_SM_MHZ,
	HEALTH_MEMORY_MHZ,
	/* Why the clock is held down: 0, or the whole share. Not read while the GPU is idle. */
	HEALTH_THERMAL,
	HEALTH_POWER_CAP,
	HEALTH_HARDWARE,
	HEALTH_CLOCK_SETTING,
	HEALTH_POWER_MW,
	HEALTH_POWER_LIMIT_MW,
	HEALTH_DEFAULT_POWER_LIMIT_MW,
	HEALTH_CELSIUS,
	HEALTH_MEMORY_USED_KIB,
	HEALTH_MEMORY_KIB,
	HEALTH_OTHER_PROCESSES, /* with a context there, and not recorded */
	/* From GPM, over the second before the reading. */
	HEALTH_SM_SHARE,
	HEALTH_TENSOR_SHARE,
	HEALTH_DRAM_SHARE,
	HEALTH_NVLINK_KIB_PER_S, /* sent and received */
	HEALTH_FIGURES
};

enum {
	HEALTH_WHOLE_SHARE = 1000000
};
