/* What to do about a finding, as far as its evidence says. */
#pragma once

#include "report/analysis/advice/evidence.h"

/* The sentences that fit a set of facts; "" if none does, and NULL without memory. */
const char *remedy_of(struct arena *arena, enum topic topic, uint64_t facts);
