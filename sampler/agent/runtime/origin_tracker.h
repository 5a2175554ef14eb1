/* A thread's part in following PyTorch's autograd: see autograd/origins.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The draw of the launch that a node came from. */
union origin {
	uint64_t word;
	struct {
		uint32_t tag;  /* tells the nodes of one slot apart */
		uint16_t site; /* stands for the launch's shape and its place in the pass */
		uint8_t level;
		bool is_drawn : 1, is_in_gap : 1;
	};
};

struct origin_tracker {
	unsigned recording;
	uint32_t launches;
	/* Into PyTorch's thread-local block. */
	const uint64_t *next_node, *running_node, *thread;
	uint64_t last_next_node;
	union origin last_launch;
	uint32_t flags; /* for the stack that is due, if one is */
	bool is_due;
	/* The node that launched last, and the sum of the chances that its launches asked for. */
	uint64_t last_node;
	uint32_t need;
	uint32_t cluster; /* the same, given that its origin is drawn */
	/* The latest node that launched in backward and had launched in forward. */
	struct {
		uint64_t address, number;
		union origin origin;
	} feeder;
};
