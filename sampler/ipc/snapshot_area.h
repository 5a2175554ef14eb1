/* The part of the shared memory that concerns host stacks. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "bpf/python_layout.h"
#include "bpf/snapshot.h"
#include "sampler/ipc/autograd_area.h"

enum {
	SNAPSHOT_LANES = 8,
	SNAPSHOT_LANE_SIZE = 4 * 1024 * 1024,
};

/*
 * A ring of snapshots, end to end, with one writer at a time. A thread takes the first lane that is
 * free and has room, so it never waits, and most lanes are never touched and cost no memory.
 */
struct snapshot_lane {
	_Alignas(64) _Atomic uint64_t written;
	_Alignas(64) _Atomic uint64_t read;
};

struct snapshot_area {
	/* Written by the recorder, before the welcome. Without a probe the agent fills the lanes.
	 */
	uint32_t is_probed;
	/* The process has a seccomp filter, which is known not to punish process_vm_writev or
	 * mincore. */
	uint32_t has_harmless_filter;
	/* Written by the recorder once, at any time: first the layout, then the flag. */
	_Atomic uint32_t has_python, has_cgo;
	struct python_layout python;
	struct cgo_switch cgo;
	/* How often the agent has halved a chance by itself. Each plan sets it to 0. */
	_Alignas(64) _Atomic uint32_t renewals;
	struct autograd_area autograd;

	struct snapshot_lane lanes[SNAPSHOT_LANES];
	uint8_t lane_bytes[SNAPSHOT_LANES][SNAPSHOT_LANE_SIZE];
};
