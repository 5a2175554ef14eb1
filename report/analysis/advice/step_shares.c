#include "report/analysis/advice/step_shares.h"

#include <math.h>

#include "base/communication.h"

/* Kernels that overlap share the time in which they ran. */
static void add_gpu(struct step_shares *shares, const struct gpu_steps *gpu, const bool *computes,
		    double weight)
{
	double ns = 0;
	vec_each(work, &gpu->work)
		ns += computes[table_index(work->kernel)] ? work->ns : 0;
	weight *= fmin(gpu->mean.compute_ns / fmax(ns, 1), 1);
	vec_each(work, &gpu->work) {
		if (computes[table_index(work->kernel)])
			shares->of_kernel[table_index(work->kernel)] += weight * work->ns;
	}
}

struct error *step_shares_init(struct step_shares *shares, const struct run *run)
{
	const struct profile *profile = &run->profile;
	size_t count = table_count(&profile->kernels) + 1;
	*shares = (struct step_shares){ "kernels", calloc(count, sizeof(double)) };
	AUTO_FREE bool *computes = calloc(count, sizeof(bool));
	TRY_ALLOC(shares->of_kernel && computes);
	struct job_step step;
	TRY(run_steps_of_job(&run->steps, &step));
	bool is_timed = step.has_parts && step.mean.compute_ns > 0;
	table_each(struct kernel, kernel, &profile->kernels) {
		computes[table_index(kernel)] =
			kernel->kind == WORK_KERNEL && !kernel_is_communication(kernel->symbol);
		if (!is_timed)
			shares->of_kernel[table_index(kernel)] =
				(double)kernel->totals[METRIC_SAMPLES] /
				(double)MAX(profile->totals[METRIC_SAMPLES], 1);
	}
	if (!is_timed)
		return NULL;
	shares->whole = step.count ? "step" : "run";
	vec_each(gpu, &run->steps.gpus) {
		if (job_step_includes(&step, gpu))
			add_gpu(shares, gpu, computes,
				1 / (fmax(step.mean.ns, 1) * (double)step.gpus));
	}
	return NULL;
}

void step_shares_deinit(struct step_shares *shares)
{
	free(TAKE(shares->of_kernel));
}
