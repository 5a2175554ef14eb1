#include "report/analysis/stalls.h"

#include "base/util.h"

/* All the reasons that libnvperf_host.so of CUDA 13.0 names for PC sampling. */
static const char *const meanings[][2] = {
	{ "barrier", "Waiting at a barrier for the other warps of the block." },
	{ "branch_resolving", "Waiting for the target of a branch." },
	{ "dispatch_stall", "Held back by the dispatcher because of a conflict." },
	{ "drain", "Has exited, and is waiting for its memory writes to finish." },
	{ "imc_miss", "Waiting for a constant that was not in the cache." },
	{ "lg_throttle", "The queue for global and local memory instructions is full." },
	{ "long_scoreboard", "Waiting for data from global, local or texture memory." },
	{ "math_pipe_throttle", "The arithmetic unit that it needs is busy." },
	{ "membar", "Waiting at a memory fence." },
	{ "mio_throttle", "The queue for shared memory and special math instructions is full." },
	{ "misc", "Stalled for another hardware reason." },
	{ "no_instructions", "Waiting for its next instruction to be fetched." },
	{ "not_selected", "Ready, but the scheduler chose another warp." },
	{ "selected", "Issuing an instruction: not stalled." },
	{ "short_scoreboard", "Waiting for shared memory or a special math function." },
	{ "sleeping", "Its threads are asleep, blocked or have yielded." },
	{ "tex_throttle", "The queue for texture instructions is full." },
	{ "wait", "Waiting out the fixed latency of an earlier instruction." },
	{ "warpgroup_arrive", "Waiting for its warpgroup, or for the group's matrix multiplies." },
};

const char *stall_meaning(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
		if (strcmp(name, meanings[i][0]) == 0)
			return meanings[i][1];
	}
	return "";
}
