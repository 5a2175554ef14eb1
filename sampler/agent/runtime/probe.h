/* The places where a stack is taken: by the recorder's eBPF program, or by the agent. */
#pragma once

#include <stdint.h>

#include "bpf/snapshot_autograd.h"

/* Does nothing by itself. */
void gpusample_probe_site(uint64_t correlation, const struct snapshot_autograd *autograd);

struct probe_registers {
	uint64_t ip, sp, bp, bx;
};

/* The caller's registers, as they are when this returns. */
void gpusample_read_registers(struct probe_registers *ret);
