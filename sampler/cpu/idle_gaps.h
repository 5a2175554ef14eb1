/* Charges the time in which a GPU ran nothing to what the thread that ended it was doing. */
#pragma once

#include "sampler/cpu/thread_log.h"
#include "sampler/gpu/busy.h"
#include "sampler/store/stack_tree.h"

struct gap_trackers {
	struct session *session;
	int64_t process_id;
	/* Whether running threads get CPU samples, and blocking ones stacks. */
	bool has_ticks, has_block_stacks;
	struct stack_tree *tree;
};

/* `log` is that of the gap's thread, or NULL. Only `from` to `to` of the gap is charged. */
struct error *gap_charge(const struct gap_trackers *trackers, const struct gap *gap,
			 const struct thread_log *log, uint64_t from, uint64_t to);
