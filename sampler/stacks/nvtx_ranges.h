/* The NVTX ranges of one process. All zeroes but the tree is ready. */
#pragma once

#include "base/cursor.h"
#include "sampler/ipc/protocol.h"
#include "sampler/store/stack_tree.h"

struct range_tracker {
	struct stack_tree *tree;
	int64_t locations[AGENT_MAX_RANGE_NAMES]; /* by the agent's numbers; 0 until announced */
	uint32_t entries[AGENT_MAX_RANGE_NAMES];  /* those that have been counted */
	size_t name_count;
};

struct error *range_tracker_name(struct range_tracker *tracker,
				 const struct message_range_name *message, const char *text);
/* Makes a stack of the names that follow a struct message_ranges. */
struct error *range_tracker_read(struct range_tracker *tracker, struct cursor *names,
				 int64_t *stack_id_ret);

/* Each round, with the agent's counts. Those of a round that is not `in_range` are dropped. */
void range_tracker_count(struct range_tracker *tracker, const struct agent_shared *shared,
			 int64_t process_id, bool in_range);

/* Whether a process shows signs of naming its work with NVTX. */
bool ranges_are_likely(struct process *process);
