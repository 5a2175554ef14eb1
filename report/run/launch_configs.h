/* The launch configurations of a run's kernels, summed over its GPUs and after its filters. */
#pragma once

#include "report/run/filter.h"
#include "symbolize/join/charge_observer.h"

/* Each is 0 where unknown. */
struct launch_config {
	uint64_t architecture, sm_count;
	uint64_t blocks, threads; /* of the grid, and of a block */
	uint64_t registers, shared_bytes;
	uint64_t is_pool; /* of rare grids: then `blocks` is the most that they may have had */
};

struct config_sum {
	struct launch_config config;
	uint64_t amounts[METRIC_COUNT];
};

/* All zeroes is empty. */
struct launch_configs {
	const struct filter *filter;
	struct charge_observer observer;
	struct table kernels;
};

/* Before the first join. `filter` must outlast the last. */
void launch_configs_observe(struct launch_configs *configs, const struct filter *filter,
			    struct profile *profile);
/* Of struct config_sum; empty for a kernel without recorded launches. */
const struct table *launch_configs_of(const struct launch_configs *configs,
				      const struct kernel *kernel);
void launch_configs_deinit(struct launch_configs *configs);
