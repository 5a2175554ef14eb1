/* The rare long gaps and kernels of a run, each with its cause in words. */
#pragma once

#include "report/steps/host_causes.h"
#include "report/stretches/spike_threads.h"

/* Only the first is a spike. */
enum spike_verdict {
	SPIKE_OF_JOB,
	SPIKE_NO_CPU,	  /* the job was ready to run, and the machine or its quota was not */
	SPIKE_CHECKPOINT, /* a pause that the job means to make */
	SPIKE_UNSEEN,	  /* it may have been a wait for requests */
	SPIKE_GPU_WAIT,	  /* the thread waited for a GPU that ran nothing of the job's */
	SPIKE_VERDICTS
};

struct spike {
	const struct kept_stretch *stretch;
	enum spike_verdict verdict;
	const char *cause;	  /* one or more sentences */
	const struct frame *site; /* the function that stalled, or the kernel's caller; or NULL */
	enum host_cause python_stall; /* CAUSE_GIL, CAUSE_COLLECTION or CAUSE_OTHER */
	spike_threads threads;
	size_t other_gpus; /* that it held up too, and that have no row for it */
};

struct spikes {
	/* Both have the longest first. */
	VEC(struct spike) rows, others;
	struct arena texts;
};

/* Deinit after a failure too. It points into the stretches. */
struct error *spikes_find(const struct run_stretches *stretches, const struct profile *profile,
			  struct spikes *ret);
void spikes_deinit(struct spikes *spikes);
