/* The place where the recorder's eBPF program takes a stack. */
#pragma once

#include <stdint.h>

/* Does nothing by itself. The copy of the stack ends at `stack_top`, or at a limit if that is 0. */
void gpusample_probe_site(uint64_t correlation, uintptr_t stack_top);
