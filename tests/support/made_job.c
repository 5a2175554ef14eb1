#include "tests/support/made_job.h"

#include <errno.h>
#include <math.h>
#include <sys/stat.h>

#include "base/util.h"
#include "tests/support/made_run.h"

#define LAYERS_NS 8e6
#define ALL_REDUCE_NS 1.5e6
#define LOADER_NS 0.5e6

static struct error *write_rank(const struct made_job *job, int rank, const char *path,
				uint64_t *seed)
{
	static const char *const layers[MADE_LAYERS] = { "layers.0 (Block)", "layers.1 (Block)",
							 "layers.2 (Block)", "layers.3 (Block)" };
	bool is_bad = rank == MADE_BAD_RANK, is_throttled = is_bad && job->one_gpu_ns > 0;
	int64_t count = job->steps ?: 40, batch = job->batch ?: 1;
	double layers_ns = LAYERS_NS * (double)batch + job->layers_ns + is_bad * job->one_gpu_ns;
	struct made_steps steps = {
		count,
		layers_ns + job->second_layer_ns + job->new_kernel_ns,
		job->ranks > 1 ? ALL_REDUCE_NS + job->network_ns +
					 !is_bad * (job->one_loader_ns + job->one_gpu_ns)
			       : 0,
		.idle_ns = LOADER_NS + job->loader_ns + is_bad * job->one_loader_ns,
		.spread = job->step_spread,
		.idle_callers = { "main", job->idle_caller ?: "load_batch" },
		.is_optimizers = !job->is_server,
	};
	struct made_kernel kernels[MADE_LAYERS + 3] = { 0 }, *next = kernels;
	for (size_t i = 0; i < MADE_LAYERS; i++)
		*next++ = (struct made_kernel){ job->kernel ?: "gemm",
						{ "main", layers[i], "forward" },
						32 * batch,
						.launches = count,
						.mean_ns = layers_ns / MADE_LAYERS +
							   (i == 1) * job->second_layer_ns };
	/* Every rank draws as often, so that their steps are the same. */
	if (job->new_kernel_ns > 0)
		*next++ = (struct made_kernel){ "clip",
						{ "main", "clip_gradients" },
						.launches = count,
						.mean_ns = job->new_kernel_ns };
	if (job->ranks > 1)
		*next = (struct made_kernel){ "ncclDevKernel_AllReduce",
					      { "main", "all_reduce" },
					      .launches = count,
					      .mean_ns = steps.communication_ns };
	char number[16];
	snprintf(number, sizeof(number), "%d", rank);
	return made_run_write(&(struct made_run){ .steps = steps,
						  .rank = number,
						  .label = job->label,
						  .started = job->label,
						  .slices = MIN(count, 10),
						  .sm_mhz = is_throttled ? 1200 : 1980,
						  .is_hot = is_throttled,
						  .spread = job->run_spread,
						  .kernels = kernels },
			      path, seed);
}

struct error *made_job_write(const struct made_job *job, const char *folder, uint64_t *seed)
{
	if (mkdir(folder, 0700) != 0 && errno != EEXIST)
		return error_os(errno, "cannot make %s", folder);
	uint64_t first = *seed;
	for (int rank = 0; rank < MAX(job->ranks, 1); rank++) {
		char path[512];
		snprintf(path, sizeof(path), "%s/%d.data", folder, rank);
		*seed = first;
		TRY(write_rank(job, rank, path, seed));
	}
	return NULL;
}
