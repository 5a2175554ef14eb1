/*
 * Stopping PC sampling and finalizing CUPTI wait for the GPU, without a bound. On a thread of the
 * target that is a deadlock if a running kernel waits for that thread. So a thread of ours
 * synchronises first, and the target's thread waits for it, within a bound.
 */
#pragma once

#include "sampler/agent/libraries.h"

void idle_reset(void);
/*
 * With the gate closed: whether every known context, and `current` unless it is NULL, ran out of
 * work in time. The bound is `patience_ns`, or more if the last wait showed that the queue is long.
 */
bool idle_await(CUcontext current, uint64_t patience_ns, bool may_wait_longer);
/* Whether an earlier wait is still under way after `patience_ns`; another is then pointless. */
bool idle_is_far_off(uint64_t patience_ns);
