#include "report/run/launch_configs.h"

#include <math.h>

static uint64_t bounded(double count)
{
	return (uint64_t)fmin(count, 0x1p62);
}

static struct launch_config config_of(const struct shape_row *shape, const struct gpu_row *gpu)
{
	bool is_pool = shape->pool_blocks > 1;
	double threads =
		(double)shape->block[0] * (double)shape->block[1] * (double)shape->block[2];
	return (struct launch_config){
		.architecture = (uint64_t)gpu->architecture,
		.sm_count = (uint64_t)gpu->sm_count,
		.blocks =
			bounded(is_pool ? 2 * (double)shape->pool_blocks - 1 : shape_blocks(shape)),
		.threads = bounded(threads),
		.registers = (uint64_t)shape->registers,
		.shared_bytes = (uint64_t)shape->shared_bytes,
		.is_pool = is_pool,
	};
}

static struct error *observe(void *context, const struct charge *charge)
{
	struct launch_configs *configs = context;
	/* The other filters keep or drop a kernel as a whole. */
	if (!charge->shape || !charge->gpu ||
	    (configs->filter->has_under &&
	     !filter_admits(configs->filter, charge->kernel, charge->stack)))
		return NULL;
	struct table *sums =
		table_put(&configs->kernels, &charge->kernel, sizeof(void *), sizeof(*sums), NULL);
	TRY_ALLOC(sums);
	struct launch_config config = config_of(charge->shape, charge->gpu);
	struct config_sum *sum = table_put(sums, &config, sizeof(config), sizeof(*sum), NULL);
	TRY_ALLOC(sum);
	sum->config = config;
	sum->amounts[charge->metric] += charge->amount.value;
	return NULL;
}

void launch_configs_observe(struct launch_configs *configs, const struct filter *filter,
			    struct profile *profile)
{
	*configs = (struct launch_configs){ filter, { observe, configs } };
	profile->launch_observer = &configs->observer;
}

const struct table *launch_configs_of(const struct launch_configs *configs,
				      const struct kernel *kernel)
{
	static const struct table none;
	return table_find(&configs->kernels, &kernel, sizeof(void *)) ?: &none;
}

void launch_configs_deinit(struct launch_configs *configs)
{
	table_each(struct table, sums, &configs->kernels)
		table_deinit(sums);
	table_deinit(&configs->kernels);
}
