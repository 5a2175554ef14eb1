/* Takes the stack of a sampled launch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/snapshot_autograd.h"

/* At the start of a recording. */
void snapshot_reset(void);
/* On the launching thread. The recorder will get the stack with `correlation`, or count it lost. */
void snapshot_take(uint32_t correlation, const struct snapshot_autograd *autograd);
/* Whether no seccomp filter may punish process_vm_writev or mincore on this thread. */
bool snapshot_may_make_rare_calls(void);
