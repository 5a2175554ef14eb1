/* CUDA and CUPTI, reached through dlsym: the agent links nothing but libc. */
#pragma once

#include <cupti.h>
#include <cupti_pcsampling.h>
#include <stdbool.h>

#define DRIVER_FUNCTIONS(F)                                                                        \
	F(cuCtxSetCurrent)                                                                         \
	F(cuCtxSynchronize)                                                                        \
	F(cuDeviceGet)                                                                             \
	F(cuDeviceGetAttribute)                                                                    \
	F(cuDeviceGetName)                                                                         \
	F(cuDeviceGetUuid_v2)                                                                      \
	F(cuDriverGetVersion)                                                                      \
	F(cuMemGetInfo_v2)

#define CUPTI_FUNCTIONS(F)                                                                         \
	F(cuptiActivityDisable)                                                                    \
	F(cuptiActivityEnable)                                                                     \
	F(cuptiActivityFlushAll)                                                                   \
	F(cuptiActivityGetNextRecord)                                                              \
	F(cuptiActivityGetNumDroppedRecords)                                                       \
	F(cuptiActivityRegisterCallbacks)                                                          \
	F(cuptiEnableCallback)                                                                     \
	F(cuptiEnableDomain)                                                                       \
	F(cuptiFinalize)                                                                           \
	F(cuptiGetCubinCrc)                                                                        \
	F(cuptiGetDeviceId)                                                                        \
	F(cuptiGetVersion)                                                                         \
	F(cuptiPCSamplingDisable)                                                                  \
	F(cuptiPCSamplingEnable)                                                                   \
	F(cuptiPCSamplingGetConfigurationAttribute)                                                \
	F(cuptiPCSamplingGetData)                                                                  \
	F(cuptiPCSamplingGetNumStallReasons)                                                       \
	F(cuptiPCSamplingGetStallReasons)                                                          \
	F(cuptiPCSamplingSetConfigurationAttribute)                                                \
	F(cuptiPCSamplingStart)                                                                    \
	F(cuptiPCSamplingStop)                                                                     \
	F(cuptiSubscribe)                                                                          \
	F(cuptiUnsubscribe)

/* Values of cuptiGetVersion. */
enum {
	/* Older ones have shorter PC records. */
	CUPTI_12_4 = 22,
	/* Older ones crash in cuptiFinalize when graphs were used. */
	CUPTI_12_6 = 24,
	/* Sampling and tracing coexist from 12.8 Update 1, whose number is that of 12.8.0. */
	CUPTI_12_9 = 27,
};

struct nvidia {
#define DECLARE(name) __typeof__(name) *(name);
	DRIVER_FUNCTIONS(DECLARE)
	CUPTI_FUNCTIONS(DECLARE)
#undef DECLARE
	uint32_t cupti_version;
};

extern struct nvidia nvidia;

/* Fills in `nvidia` and reports the versions, or sends a notice. Nothing is ever unloaded. */
bool libraries_load(void);
/* Loads what CUPTI needs for PC sampling, or sends a notice and returns false. */
bool libraries_prepare_sampling(void);
