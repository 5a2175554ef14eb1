/* The causes of the worst spikes. They count however small their share, since latency suffers. */
#pragma once

#include "report/analysis/findings/finding.h"

struct error *find_spikes(struct findings *findings);
