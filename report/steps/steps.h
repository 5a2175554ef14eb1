/*
 * The repeating step of each GPU of a run, and where its time goes. docs/internals/steps.md has the
 * method. The filters by process, GPU and time apply; those by kernel and stack do not.
 */
#pragma once

#include <regex.h>

#include "base/util.h"
#include "profile/reader.h"
#include "report/steps/host_causes.h"
#include "symbolize/join/charge_observer.h"

/* The first is the sum of the others. Time in which several kinds of work ran counts once. */
struct step_parts {
	double ns;
	double compute_ns;	 /* an ordinary kernel ran */
	double communication_ns; /* nothing ran but communication kernels */
	double transfer_ns;	 /* a copy or set ran, and no ordinary kernel */
	double idle_ns;
};

void step_parts_add(struct step_parts *sum, const struct step_parts *parts, double factor);

/* The steady steps that began in one slice of the recording, and their mean. */
struct step_batch {
	double steps;
	struct step_parts mean;
};

/* One kernel or kind of transfer. Its time counts in full, whatever ran beside it. */
struct step_work {
	const struct kernel *kernel;
	double launches, threads, ns; /* `threads` is summed over the launches; 0 if unknown */
};

/* What the host did at one caller. */
struct step_caller {
	const struct kernel *activity; /* such as [blocked] */
	const struct frame *site;      /* as path_caller gives it */
	enum host_cause cause;
	bool in_short_gap; /* of idle time: the gap lasted up to 0.2 ms */
	double ns;
};

/* Whether they are one function in one state. */
static inline bool step_callers_are_alike(const struct step_caller *a, const struct step_caller *b)
{
	return a->activity == b->activity && a->site->name == b->site->name &&
	       a->site->file == b->site->file;
}

typedef VEC(struct step_caller) step_callers;

/* What is not among the steady steps. */
struct steps_left_out {
	uint64_t steps;
	double ns;
};

/*
 * One GPU of one process. Every amount is that of a mean steady step. If `count` is 0 there is no
 * steady step, and they are those of all the recorded time, so that shares still hold.
 */
struct gpu_steps {
	size_t recording; /* the index in the run's */
	int64_t gpu_id, pid;
	int64_t rank; /* -1 without one */

	uint64_t count;
	struct step_parts mean;
	/* Without kernel times only `mean.ns` is known; in windows the other parts are estimates.
	 */
	bool has_parts, is_estimate;
	double spread_ns; /* the standard deviation of one step's time; 0 if unknown */
	VEC(struct step_batch) batches;

	const char *marker; /* the kernel or NVTX range that comes once a step */
	/* Kernels repeat, but only within the program's own loop, which none of them marks. */
	bool has_inner_loop;
	bool is_optimizers; /* the job trains, so it sets its own pace, as a server does not */
	/* Since the start of the recording, and the slices that hold nothing but steady steps. */
	double from_ns, to_ns;
	double before_ns, after_ns; /* of the recorded time, in whole slices, outside those two */
	uint64_t slices;	    /* a bit for each; see gpu_steps_cover */
	double steps_in_slices;	    /* what to divide their sums by; 1 if `count` is 0 */
	struct steps_left_out warm_up, compilation; /* before the steady steps, and among them */

	double launches;	    /* of kernels */
	VEC(struct step_work) work; /* the longest first */
	/* The longest first. The first sums to `mean.idle_ns`; the second is of the whole process.
	 */
	step_callers idle, waits, transfers;
	double short_gap_ns; /* of the idle time: in gaps of up to 0.2 ms */
};

/* All zeroes is empty, and looks for the step by itself. */
struct run_steps {
	const regex_t *pattern;	    /* of --step, or NULL */
	bool has_match;		    /* a kernel or an NVTX range matches it */
	bool takes_inner_loops;	    /* as steps, with a warning: they slow down as the step does */
	VEC(struct gpu_steps) gpus; /* in the order of the recordings */

	struct charge_observer observer;
	size_t first_of_recording;
	struct table callers, stacks;
};

/* The mean of the GPUs. They count as steady if most have steps; the others are then left out. */
struct job_step {
	uint64_t count; /* the median GPU's; 0 without a steady step */
	size_t gpus;
	struct step_parts mean;
	bool has_parts, is_estimate, is_optimizers;
	double spread_ns, launches;
	const struct gpu_steps *typical; /* the GPU with the median count; NULL if there is none */
};

/* Before the join of the run's `index`th recording, whose observers can then see its steps. */
struct error *run_steps_begin(struct run_steps *steps, const struct recording *recording,
			      size_t index, struct profile *profile);
/* After it. */
struct error *run_steps_end(struct run_steps *steps, struct profile *profile);
void run_steps_deinit(struct run_steps *steps);

struct error *run_steps_of_job(const struct run_steps *steps, struct job_step *ret);

static inline bool job_step_includes(const struct job_step *job, const struct gpu_steps *gpu)
{
	return (gpu->count > 0) == (job->count > 0) && (gpu->has_parts || !job->has_parts);
}

/* Whether a slice's charges count, for a reader that sums something else for each step. */
static inline bool gpu_steps_cover(const struct gpu_steps *gpu, int64_t slice)
{
	return gpu->slices >> MIN(slice, 63) & 1;
}

/* Whether a notable part of the recorded time lies before the steady steps, or after them. */
static inline bool steps_start_late(const struct gpu_steps *gpu)
{
	return gpu->count && (gpu->warm_up.steps || gpu->before_ns > gpu->mean.ns);
}

static inline bool steps_end_early(const struct gpu_steps *gpu)
{
	return gpu->count && gpu->after_ns > 2 * gpu->mean.ns + (gpu->to_ns - gpu->from_ns) / 10;
}
