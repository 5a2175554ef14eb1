/* Records the health of the targets' GPUs. No call waits for NVML, which runs in a child. */
#pragma once

#include "base/vec.h"
#include "sampler/health/reading.h"
#include "sampler/store/session.h"

struct watched_gpu {
	struct health_request request;
	VEC(pid_t) pids;	    /* of the recorded processes on it */
	struct health_reading last; /* `at_ns` is 0 before the first */
	struct table named_pids;    /* of other processes */
};

/* All zeroes but the first two is ready. */
struct health_monitor {
	struct session *session;
	const char *program; /* NULL to do without */
	pid_t reader;	     /* 0 unless it runs */
	int socket;
	bool has_started;
	uint64_t heard_at; /* when it was started, or its last reading was taken in */
	VEC(struct watched_gpu) gpus;
};

/* One process's use of one GPU. All zeroes is ready. */
struct health_cursor {
	size_t gpu;	/* 1 more than its index; 0 before it is watched */
	uint64_t at_ns; /* of the last reading that it has seen */
};

/* Ends the child. */
void health_monitor_deinit(struct health_monitor *monitor);
/* Each round: takes the readings that have come. */
struct error *health_monitor_collect(struct health_monitor *monitor);
/*
 * Each round, for each GPU of a running target: watches it from now on, and writes its newest
 * reading once, if `is_in_range`.
 */
struct error *health_monitor_record(struct health_monitor *monitor, const struct gpu_row *gpu,
				    pid_t pid, bool is_in_range, struct health_cursor *cursor);
