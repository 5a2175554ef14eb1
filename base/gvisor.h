/* gVisor is a kernel of its own, to which advice about Linux does not apply. */
#pragma once

#include <stdbool.h>
#include <unistd.h>

#define GVISOR_REMEDY "For that, run the container with another runtime, such as runc."

/* The file is named after its kernel, the Sentry. */
static inline bool runs_under_gvisor(void)
{
	return access("/proc/sentry-meminfo", F_OK) == 0;
}
