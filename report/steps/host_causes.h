/* What a host stack shows the thread to be doing, as far as that has a remedy of its own. */
#pragma once

#include "symbolize/join/profile.h"

/* Where a stack shows several, the later one in this list counts. */
enum host_cause {
	CAUSE_OTHER,
	CAUSE_REQUESTS,	   /* it waits on a socket, as a server does */
	CAUSE_SYNCHRONISE, /* a wait for the GPU that is none of the next three */
	CAUSE_COPY,	   /* a copy that the host waits for, as for pageable memory */
	CAUSE_READ_BACK,   /* .item() and the like, which wait for a value from the GPU */
	CAUSE_ALLOCATION,  /* cudaMalloc, cudaFree and their kin */
	CAUSE_LOADER,	   /* it makes or awaits the next batch */
	CAUSE_COMPILATION,
	CAUSE_GIL,	  /* it waits for the GIL */
	CAUSE_GIL_HOLDER, /* the same, and the caller is the holder's */
	CAUSE_COLLECTION, /* of garbage, by itself or by that holder */
};

enum host_cause host_cause_of_frame(const char *function, const char *file);
enum host_cause host_cause_of(const struct path *stack);
