/* Ranks that the others wait for, and communication that takes long although all have arrived. */
#pragma once

#include "report/analysis/findings/finding.h"

struct error *find_late_ranks_and_communication(struct findings *findings);
