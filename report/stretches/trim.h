/* A bound on the memory for events, which would else grow with the number of ranks. */
#pragma once

#include "report/stretches/stretches.h"

/*
 * Trims the stretches that are least likely to be shown, until the others have at most `most`
 * events. The worst is never trimmed. `recordings` is how many have been added so far.
 */
struct error *run_stretches_trim(struct run_stretches *stretches, size_t most, size_t recordings);
