/* A run measured for comparison: the launches of each kernel and shape, on each model of GPU. */
#pragma once

#include "report/compare/modes.h"
#include "report/output/json.h"
#include "report/run/run.h"
#include "symbolize/join/charge_observer.h"
#include "symbolize/names/short_names.h"

enum {
	OUTLIER_CAP = 4
};

/* All zeroes where it is unknown, or stands for several. */
struct shape {
	int64_t grid[3], block[3];
	int64_t pool_blocks; /* as in struct shape_row */
};

/* What is the same in two runs, whatever was rebuilt between them. The strings are interned. */
struct timing_key {
	const char *kernel, *model;
	struct shape shape;
};

/* The key of the pool that the grid would be in. One without a grid stays as it is. */
struct timing_key timing_key_pooled(struct timing_key key);

struct timing {
	struct timing_key key;
	struct durations durations;
	/* The same, with each launch cut off at OUTLIER_CAP times its shape's geometric mean. */
	struct durations capped;
	/* The same, with only the spread within each mode. */
	struct durations levelled;
	struct modes modes;
	double totals[METRIC_COUNT]; /* of what the filter keeps; times are scaled up */
	double threads;		     /* summed over the launches */
	size_t shape_count;
	bool is_communication, has_uncounted_launches;
	bool is_estimate; /* its run timed only a part of the launches */
};

/* Adds all but the key. `sum` keeps a shape for as long as all its parts have the same. */
void timing_add(struct timing *sum, const struct timing *part);
double timing_threads_per_launch(const struct timing *timing);
/* Whether launches of so many threads can be taken to do the same work. */
bool threads_agree(double one, double other);

/* What a host stack has of one timing. */
struct timed_stack {
	const struct path *stack;
	const struct timing *timing;
	double totals[METRIC_COUNT];
};

struct timings {
	struct run run;
	struct table table;  /* of struct timing */
	struct table stacks; /* of struct timed_stack */
	double totals[METRIC_COUNT];
	double unfiltered[METRIC_COUNT]; /* before kernels and frames are picked */
	json_t *libraries; /* from a name without its version to the set of its builds */
};

struct timings_request {
	const char *path; /* a recording or a folder */
	const struct filter *filter;
	struct table *names; /* keys point into it, so all runs of a comparison share one */
	bool wants_steps;
	/* May be NULL. Its `begin` and `observe_slice` are called. */
	const struct charge_observer *slices;
};

/*
 * A filter that keeps nothing by kernel or frame is no error. Deinit after a failure too.
 */
struct error *timings_load(struct timings *timings, const struct timings_request *request);
void timings_deinit(struct timings *timings);

/* The earliest start of its recordings, in UTC, and the first label; "" if there is none. */
const char *timings_started(const struct timings *timings);
const char *timings_label(const struct timings *timings);

struct shape_text {
	char text[144];
};

/* As in <<<128,(32,4)>>>, "(3 shapes)" or pool_text; "" if the shape is unknown. */
struct shape_text shape_text(const struct shape *shape, size_t shape_count);
/* Puts the keys name, short_name, gpu, shape, grid, block and pool. */
void timing_key_json(json_t **object, const struct timing_key *key, size_t shape_count,
		     const struct short_names *names);
