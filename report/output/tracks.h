/* How the events of kept stretches are named and laid out, alike in the page and in a trace. */
#pragma once

#include "report/run/filter.h"
#include "report/stretches/stretches.h"

/* What a thread calls, and what it is seen to do, overlap in any way. So they are kept apart. */
enum layer {
	LAYER_WORK, /* a thread's calls to CUDA, or what ran on a GPU */
	LAYER_STATES,
	LAYER_SAMPLES
};

enum layer layer_of(const struct event *event);

enum {
	MOST_ROWS = 64
};

/* Keeps spans from overlapping. All zeroes is an empty one. */
struct rows {
	uint64_t ends[MOST_ROWS];
	uint32_t count;
};

/*
 * Gives the first row that is free, or else the last. Spans come in the order of their starts. A
 * moment has the first row, and takes no room.
 */
uint32_t rows_place(struct rows *rows, uint64_t start_ns, uint64_t duration_ns);

/* Whether its times are: a thread's state is known only from a look now and then. */
bool event_is_estimate(const struct event *event);
/* Its own or else its launch's; NULL if neither has one. */
const struct path *event_stack(const struct kept_stretch *stretch, const struct event *event);
/*
 * For each event, whether --time, --kernel and --under keep it; the caller frees that. Work that is
 * kept brings its launch. The other filters choose whole stretches.
 */
struct error *filter_events(const struct filter *filter, const struct kept_stretch *stretch,
			    bool **ret);

struct track_name {
	char text[200];
};

/* Such as "rank 3, pid 120: python train.py" */
struct track_name process_name(const struct stretch_process *process);
/* Such as "thread 120 (python)" or "stream 7 (GPU-1a2b3c4d)" */
struct track_name lane_name(const struct lane *lane);
/* Such as "gap of 500 ms" */
struct track_name stretch_name(const struct kept_stretch *stretch);
