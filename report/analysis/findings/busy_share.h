/* How busy the GPUs of a run were, and how far that can be known. */
#pragma once

#include "report/output/json.h"
#include "report/run/run.h"

struct busy_share {
	size_t devices; /* 0 without kernel times */
	double busy;	/* their mean, from 0 to 1 */
	bool is_estimate;
	bool is_shared; /* several processes use one of them, so a process's idle time is not its
			   own */
	double untimed; /* the share of the recorded time that is left out */
	/* Why time that seems idle may not be. */
	enum busy_doubt {
		DOUBT_NONE,
		DOUBT_EARLIER_WORK,    /* from before the ranges, which was counted as busy */
		DOUBT_UNRECORDED_WORK, /* samples show kernels that gave no record */
		DOUBT_AWAITED_GAPS,    /* the host waited for the GPU in them */
	} doubt;
	json_t *gpus; /* [{"name", "uuid", "pid", "rank", "busy", "estimated"}] */
};

#define BUSY_ENOUGH 0.85

/* The caller releases `gpus`. */
struct error *busy_share_find(const struct run *run, struct busy_share *ret);
