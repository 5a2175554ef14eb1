/* Whether a gap or a kernel is far longer than is usual for the job, and rarely so. */
#pragma once

#include "sampler/flight/culprit.h"

enum {
	LONG_CLASSES = 16
};

/* Of the kernels of one shape or of all, or of the gaps before them. All zeroes is none. */
struct lengths {
	uint64_t count;
	double usual_ns;		    /* close to the median */
	uint32_t long_counts[LONG_CLASSES]; /* by octave, from 8 ms on */
	uint64_t longest_in_warm_up_ns;
};

/* The long gaps of a GPU that have one cause. All zeroes is none. */
struct recurrence {
	uint64_t count, total_ns, last_at;
	double intervals_ns, squared_intervals;
};

void lengths_add(struct lengths *lengths, uint64_t ns);
/* Counts one that is left to its recurrence, since it may be a wait for requests. */
void lengths_add_long_gap(struct lengths *lengths);
/* How many were about as long, or longer. */
uint64_t lengths_count_peers(const struct lengths *lengths, uint64_t ns);
/* The shape's own, if it has enough; else the job's. */
const struct lengths *lengths_choose(const struct lengths *own, const struct lengths *all);

void recurrence_add(struct recurrence *recurrence, uint64_t at, uint64_t ns);
/* 0 unless they come regularly. */
uint64_t recurrence_period(const struct recurrence *recurrence);
/* Whether such gaps are a part of how the job runs, over `recorded_ns`. */
bool recurrence_is_routine(const struct recurrence *recurrence, uint64_t recorded_ns);

/* The one in question has been added. An answer can change as the recording goes on. */
bool kernel_is_rare(uint64_t ns, const struct lengths *own, const struct lengths *all,
		    uint64_t recorded_ns);
bool gap_is_rare(uint64_t ns, const struct culprit *culprit, const struct recurrence *recurrence,
		 const struct lengths *own, const struct lengths *all, uint64_t recorded_ns);
