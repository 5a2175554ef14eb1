/* The output of `gpusample spikes`. A `limit` of 0 shows all rows. */
#pragma once

#include "report/run/run.h"
#include "report/stretches/spikes.h"

struct error *spikes_print(const struct spikes *spikes, const struct run *run, size_t limit,
			   FILE *out);
struct error *spikes_print_json(const struct spikes *spikes, const struct run *run, size_t limit,
				FILE *out);
