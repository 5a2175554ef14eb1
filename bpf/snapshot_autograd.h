/* Where a launch stands in PyTorch's autograd. The agent writes this, and a snapshot carries it. */
#pragma once

#include <linux/types.h>

enum {
	/* The launch is the thread's first since it made node `next_node` - 1. */
	AUTOGRAD_AFTER_NEW_NODE = 1 << 0,
	/* The thread runs a node. */
	AUTOGRAD_IN_BACKWARD = 1 << 1,
	/* That node adds to a parameter's gradient. The node that fed it is described in its place.
	 */
	AUTOGRAD_ACCUMULATES = 1 << 2,
	/* `node`, `node_thread` and `node_class` hold. */
	AUTOGRAD_HAS_NODE = 1 << 3,
	/* The node is of a torch.autograd.Function, and `node_class` is a name in Python. */
	AUTOGRAD_PYTHON_NODE = 1 << 4,
	/* The launch was not drawn. Its stack only places the nodes that were made before it. */
	AUTOGRAD_NOT_DRAWN = 1 << 5,
};

/* All zeroes says nothing. Threads have PyTorch's numbers, from 1, and each numbers its own nodes.
 */
struct snapshot_autograd {
	__u64 next_node, node;
	__u32 thread, node_thread;
	__u32 launch; /* counts the thread's launches */
	__u32 flags;
	char node_class[160]; /* mangled, if it is of C++ */
};
