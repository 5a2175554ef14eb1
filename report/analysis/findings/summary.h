/*
 * Why a job is slow: the one judge for `summary`, the end of `record`, `info` and the page. The run
 * must have been loaded with `wants_steps`.
 */
#pragma once

#include "report/analysis/analysis.h"
#include "report/analysis/findings/busy_share.h"
#include "report/analysis/findings/finding.h"

enum {
	SUMMARY_KERNELS = 3
};

struct large_kernel {
	double share; /* of the typical GPU's step or, without kernel times, of all samples */
	struct kernel_analysis analysis;
};

struct summary {
	struct findings findings;
	struct busy_share busy;
	struct large_kernel kernels[SUMMARY_KERNELS]; /* that compute, the largest first */
	size_t kernel_count;
	bool are_kernels_by_samples;
	const char *bound;   /* gpu, communication, launches or host; NULL if that is not known */
	const char *verdict; /* a sentence */
	const char *step;    /* a sentence: its time and its parts, or that there is none */
};

/* Deinit after a failure too. */
struct error *summary_init(struct summary *summary, struct run *run);
void summary_deinit(struct summary *summary);

/* null, or {"count", "ms", "compute_ms", "communication_ms", "transfer_ms", "idle_ms", ...} */
json_t *summary_step_json(const struct summary *summary);
/* [{"kind", "text", "remedy", "command", "share", "ms", "metric"}], with "rank" and "source" if any
 */
json_t *summary_findings_json(const struct summary *summary);
/* {"bound", "text", "gpus", "leads": sentences on the idle time} */
json_t *summary_verdict_json(const struct summary *summary);
/* The keys from "ms" to "idle_ms" of an object. */
void summary_put_parts(json_t **object, const struct step_parts *parts, bool has_parts);
