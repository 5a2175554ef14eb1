/* What the way in which a target's recording ended has cost. */
#pragma once

#include "sampler/target_state.h"

/* Warns, unless it ended in good order. */
struct error *target_ending_explain(struct target *target);
