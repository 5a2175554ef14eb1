/* Which calls get a stack. Only taking one makes system calls. */
#pragma once

#include "sampler/ipc/protocol.h"

/*
 * Sets the launch's level, and LAUNCH_HAS_STACK if it is drawn. `entered_at` is by clock_coarse. It
 * may take a stack of its own, which a launch in backward will need.
 */
bool stack_sampler_picks_launch(union agent_launch *launch, uint64_t entered_at);
/* A wait is drawn by its length. Gives the time of other waits that it then stands for. */
bool stack_sampler_picks_wait(uint64_t duration_ns, uint64_t *others_ns_ret);
/* With the NVTX ranges around it. Its cost is counted. */
void stack_sampler_take(uint32_t correlation);
/* The same for a launch that a graph captures, which needs no draw. */
void stack_sampler_take_captured(union agent_launch launch);
