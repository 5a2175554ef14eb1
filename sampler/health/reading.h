/*
 * The packets between the recorder and the program that reads NVML, on that program's standard
 * input. The recorder sends a `struct health_request` for each GPU, and gets readings until it
 * closes the socket.
 */
#pragma once

#include <stdint.h>

#include "profile/health.h"

#define NVML_READER_NAME "gpusample-nvml"

enum {
	/* The reader's exit status where there is no NVML. */
	NVML_READER_NO_LIBRARY = 3,
	HEALTH_MOST_GPUS = 64,
	HEALTH_MOST_PROCESSES = 64
};

struct health_request {
	char uuid[48];
};

struct health_reading {
	uint32_t gpu;	/* counts the requests, from 0 */
	uint32_t known; /* a bit for each figure */
	uint64_t at_ns; /* on the monotonic clock */
	/* HEALTH_OTHER_PROCESSES counts all of them here, and `processes` has the first ones. */
	uint64_t figures[HEALTH_FIGURES];
	struct {
		uint64_t pid, memory_kib; /* the latter is 0 if unknown */
	} processes[HEALTH_MOST_PROCESSES];
	char failure[192]; /* why nothing is known */
};
