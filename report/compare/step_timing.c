#include "report/compare/step_timing.h"

#include <fnmatch.h>
#include <math.h>

#include "base/communication.h"

/* Kernels that both steps have must take this part of one of them. */
#define LEAST_SHARED 0.25

static double time_of(const struct step_parts *parts, bool without_communication)
{
	return fmax(parts->ns - (without_communication ? parts->communication_ns : 0), 1);
}

static struct measure measure_gpu(const struct gpu_steps *gpu, bool without_communication)
{
	double count = (double)gpu->count, mean = time_of(&gpu->mean, without_communication);
	struct durations durations = { { count, count * mean },
				       .squares = count * (mean * mean + pow(gpu->spread_ns, 2)),
				       .observed = count };
	for (size_t i = 0; i < gpu->batches.count; i++) {
		const struct step_batch *batch = &gpu->batches.items[i];
		launch_sum_add(
			&durations.slices[MIN(i, DURATION_SLICES - 1)],
			(struct launch_sum){
				batch->steps,
				batch->steps * time_of(&batch->mean, without_communication) });
	}
	/* Counted by an NVTX range, they have no spread, and may be one off. */
	if (!gpu->batches.count)
		return (struct measure){ mean, 1 / (count * count), MANY_DEGREES };
	/* Steps can take many seconds, and a few steady ones do show their spread. */
	if (count < FEWEST_LAUNCHES)
		return (struct measure){ mean, pow(gpu->spread_ns / mean, 2) / count,
					 fmax(count - 1, 1) };
	return durations_mean(&durations);
}

static void add_extremes(struct step_timing *step, const struct gpu_steps *gpu,
			 bool without_communication)
{
	double fastest = time_of(&gpu->mean, without_communication), slowest = fastest;
	vec_each(batch, &gpu->batches) {
		fastest = fmin(fastest, time_of(&batch->mean, without_communication));
		slowest = fmax(slowest, time_of(&batch->mean, without_communication));
	}
	step->slices += (double)gpu->batches.count / (double)step->gpus;
	step->fastest_ns += fastest / (double)step->gpus;
	step->slowest_ns += slowest / (double)step->gpus;
}

static bool matches_any(const char *name, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
		patterns++;
	return *patterns != NULL;
}

/* Not "dgrad" or "bwd": transposed convolutions run such kernels for inference. */
static bool runs_backward(const struct gpu_steps *gpu)
{
	vec_each(work, &gpu->work) {
		if (matches_any(work->kernel->name,
				(const char *[]){ "*backward*", "*wgrad*", NULL }))
			return true;
	}
	return false;
}

/* Not "batch" alone: servers gather their requests into batches too. */
static bool names_a_loader(const struct frame *site)
{
	return matches_any(site->short_name, (const char *[]){ "load*", "*[._:]load*", "*loader*",
							       "*dataset*", NULL });
}

/*
 * Training sets its own pace. Any other job may be a server, which waits on a socket or, with one
 * GPU and no backward pass, on anything that is not known to be the job's own.
 */
static double waiting_of(const struct step_timing *step, const struct gpu_steps *gpu)
{
	if (step->is_optimizers)
		return 0;
	bool trains = runs_backward(gpu);
	if (!gpu->has_parts)
		return trains ? 0 : gpu->mean.ns;
	double ns = 0;
	vec_each(idle, &gpu->idle) {
		if (idle->cause == CAUSE_REQUESTS ||
		    (idle->cause == CAUSE_OTHER && !step->communicates && !trains &&
		     !names_a_loader(idle->site) &&
		     strcmp(idle->activity->name, ACTIVITY_RUNNING) != 0))
			ns += idle->ns;
	}
	return ns;
}

static struct error *add_work(struct step_timing *step, const struct gpu_steps *gpu,
			      struct table *names)
{
	vec_each(part, &gpu->work) {
		if (part->kernel->kind != WORK_KERNEL)
			continue;
		if (kernel_is_communication(part->kernel->symbol)) {
			step->communicates = true;
			continue;
		}
		const char *name = table_intern(names, part->kernel->name);
		struct kernel_work *work =
			name ? table_put(&step->work, &name, sizeof(name), sizeof(*work), NULL)
			     : NULL;
		TRY_ALLOC(work);
		work->name = name;
		work->launches += part->launches / (double)step->gpus;
		work->threads += part->threads / (double)step->gpus;
		work->ns += part->ns / (double)step->gpus;
	}
	return NULL;
}

bool step_timing_includes(const struct step_timing *step, const struct gpu_steps *gpu)
{
	return job_step_includes(
		&(struct job_step){ .count = step->count, .has_parts = step->has_parts }, gpu);
}

struct error *step_timing_init(struct step_timing *step, const struct run *run,
			       bool without_communication, struct table *names)
{
	*step = (struct step_timing){ 0 };
	struct job_step job;
	TRY(run_steps_of_job(&run->steps, &job));
	if (!job.count || (without_communication && !job.has_parts))
		return NULL;
	const struct recording *recording = &run->recordings.items[job.typical->recording];
	*step = (struct step_timing){
		.count = job.count,
		.gpus = job.gpus,
		.model = table_intern(names,
				      recording_row(recording, gpu, job.typical->gpu_id)->name),
		.mean.value = time_of(&job.mean, without_communication),
		.parts = job.mean,
		.has_parts = job.has_parts,
		.is_estimate = job.is_estimate,
		.is_optimizers = job.is_optimizers,
	};
	TRY_ALLOC(step->model);
	step->parts.ns = step->mean.value;
	if (without_communication)
		step->parts.communication_ns = 0;
	vec_each(gpu, &run->steps.gpus) {
		if (step_timing_includes(step, gpu))
			TRY(add_work(step, gpu, names));
	}
	vec_each(gpu, &run->steps.gpus) {
		if (!step_timing_includes(step, gpu))
			continue;
		/* Ranks wait for each other, so many of them say no more than one does. */
		struct measure mean = measure_gpu(gpu, without_communication);
		step->mean.variance += mean.variance / (double)step->gpus;
		step->mean.freedom += mean.freedom / (double)step->gpus;
		add_extremes(step, gpu, without_communication);
		/* While one rank waits for a request, the others may wait in a collective. */
		double waiting = waiting_of(step, gpu);
		step->waiting_ns = step->communicates
					   ? fmax(step->waiting_ns, waiting)
					   : step->waiting_ns + waiting / (double)step->gpus;
	}
	return NULL;
}

void step_timing_deinit(struct step_timing *step)
{
	table_deinit(&step->work);
}

static double weight_of(const struct step_timing *step, const struct kernel_work *work)
{
	return step->has_parts ? work->ns / step->parts.ns : work->launches;
}

static double whole_weight(const struct step_timing *step)
{
	double sum = 0;
	table_each(struct kernel_work, work, &step->work)
		sum += weight_of(step, work);
	return fmax(sum, 1e-9);
}

/*
 * A change of code adds, drops or retunes some kernels, and may well be what is to be found.
 * Another batch size, length or depth changes the threads of most.
 */
bool step_timings_agree(const struct step_timing *one, const struct step_timing *other)
{
	/* Where lengths vary, the mean work differs by chance as much as the mean time does. */
	double chance = noise_margin(one->mean, other->mean, FALSE_ALARM_BUDGET);
	double wholes[] = { whole_weight(one), whole_weight(other) }, shared[2] = { 0 }, alike = 0;
	table_each(struct kernel_work, work, &one->work) {
		const struct kernel_work *match =
			table_find(&other->work, &work->name, sizeof(void *));
		if (!match)
			continue;
		double weights[] = { weight_of(one, work) / wholes[0],
				     weight_of(other, match) / wholes[1] };
		bool has_threads = work->threads > 0 && match->threads > 0;
		double ratio = has_threads ? match->threads / work->threads
					   : match->launches / work->launches;
		shared[0] += weights[0];
		shared[1] += weights[1];
		if (threads_agree(ratio, 1) || fabs(log(ratio)) <= chance)
			alike += weights[0] + weights[1];
	}
	return fmax(shared[0], shared[1]) >= LEAST_SHARED && 2 * alike >= shared[0] + shared[1];
}
