/* What advice can be about, and which samples speak for each topic. No sample speaks for two. */
#pragma once

#include "cubin/control.h"

enum topic {
	TOPIC_MEMORY_LATENCY,
	TOPIC_SPILLS,
	TOPIC_ATOMICS,
	TOPIC_ASYNC_BARRIER,
	TOPIC_MEMORY_THROTTLE,
	TOPIC_SHARED_MEMORY,
	TOPIC_SPECIAL_MATH,
	TOPIC_SHORT_WAITS,
	TOPIC_DIVISION,
	TOPIC_MATH_ROUTINES,
	TOPIC_DOUBLE_PRECISION,
	TOPIC_TENSOR_THROTTLE,
	TOPIC_MATH_THROTTLE,
	TOPIC_BARRIER,
	TOPIC_FENCES,
	TOPIC_CONTROL_FLOW,
	TOPIC_CONSTANTS,
	/* It is about launches, and so overlaps the others. */
	TOPIC_SMALL_GRID,
	TOPIC_COUNT,
	TOPIC_NONE = TOPIC_COUNT
};

struct topic_text {
	const char *key; /* for scripts */
	const char *title, *meaning;
};

extern const struct topic_text topic_texts[TOPIC_COUNT];

/* For all samples in a function of this name, if it is one of the compiler's math routines. */
enum topic topic_of_routine(const char *name);
/* For a stall that an instruction of this unit caused. */
enum topic topic_of_stall(const char *stall, enum sass_unit unit);
