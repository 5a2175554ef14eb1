#include "report/steps/markers.h"

#include <math.h>

#include "base/median.h"
#include "base/util.h"

enum {
	MOST_ROWS = 64,
	FEWEST_STEPS = 3,
	/* PyTorch captures graphs, and DDP rebuilds its buckets, after a few ordinary steps. */
	EARLY_STEPS = 5,
	/* Of layers in a pass, or of passes in a step. What comes more rarely is no part of it. */
	MOST_REPEATS = 128,
	ENOUGH_TIMED_STEPS = 20,
};

/* How far a slice's mean may lie from the usual one, besides what chance explains. */
#define WARM_UP_MARGIN 0.10
#define COMPILATION_MARGIN 0.03
#define DEVIATIONS 4.0
/* The share of a shorter period's work below which a longer one is logging, and no step. */
#define LEAST_OWN_WORK 0.02

typedef VEC(struct marker) marker_list;

#define PER_STEP(row, field) ((double)(row)->field / (double)MAX((row)->steps, 1))

struct usual {
	double value, between_rows, between_steps;
};

/* By the later half of the rows, each of which has one vote: a compilation is a single row. */
static struct usual usual_of(const struct marker *marker, bool of_time)
{
	double values[MOST_ROWS], jitters[MOST_ROWS];
	size_t first = marker->row_count / 2, count = marker->row_count - first;
	for (size_t i = 0; i < count; i++) {
		const struct step_sum_row *row = &marker->rows[first + i];
		values[i] = of_time ? PER_STEP(row, time_us) : PER_STEP(row, launches);
		jitters[i] = of_time ? PER_STEP(row, time_jitter_us) : PER_STEP(row, launch_jitter);
	}
	struct usual usual = { median_of(values, count), 0, median_of(jitters, count) };
	for (size_t i = 0; i < count; i++)
		values[i] = fabs(values[i] - usual.value);
	usual.between_rows = 1.48 * median_of(values, count);
	return usual;
}

static double tolerance(struct usual usual, const struct step_sum_row *row, double margin)
{
	double by_chance = usual.between_steps / sqrt((double)MAX(row->steps, 1));
	return fmax(margin * usual.value, DEVIATIONS * fmax(usual.between_rows, by_chance));
}

static bool shows_compilation(const struct marker_search *search, const struct marker *marker,
			      size_t index)
{
	const struct step_sum_row *row = &marker->rows[index];
	uint64_t slices = -slice_bit(row->slice);
	if (index + 1 < marker->row_count)
		slices &= (slice_bit(row[1].slice) << 1) - 1;
	return row->new_kernels || (search->hints->compiling[search->gpu_id] & slices);
}

static void add_row(struct step_sum_row *sum, const struct step_sum_row *row)
{
	int64_t *to = &sum->steps;
	for (const int64_t *from = &row->steps; from < (const int64_t *)(row + 1); from++)
		*to++ += *from;
	sum->timed = row->timed;
}

/* Later slow steps, as for a checkpoint, are a part of what a step costs, and stay. */
static void find_steady_rows(const struct marker_search *search, struct marker *marker)
{
	struct usual time = usual_of(marker, true), launches = usual_of(marker, false);
	int64_t steps_before = 0;
	for (size_t i = 0; i < marker->row_count; i++) {
		const struct step_sum_row *row = &marker->rows[i];
		bool compiles = shows_compilation(search, marker, i);
		/* At first the calls outrun the GPU, until its queue is full. */
		double excess = PER_STEP(row, time_us) - time.value;
		bool is_slow = (row->timed ? excess : fabs(excess)) >
			       tolerance(time, row, compiles ? COMPILATION_MARGIN : WARM_UP_MARGIN);
		bool is_other_work = fabs(PER_STEP(row, launches) - launches.value) >
				     tolerance(launches, row, WARM_UP_MARGIN);
		if ((is_slow || is_other_work) && i < marker->row_count / 2 &&
		    (i == marker->first_steady || steps_before < EARLY_STEPS))
			marker->first_steady = i + 1;
		else if (!is_slow || !compiles)
			marker->steady |= UINT64_C(1) << i;
		steps_before += row->steps;
	}
	marker->steady &= -(UINT64_C(1) << marker->first_steady);
	for (size_t i = 0; i < marker->row_count; i++) {
		if (marker->steady >> i & 1)
			add_row(&marker->sum, &marker->rows[i]);
	}
}

bool marker_matches(const regex_t *pattern, const struct kernel_row *kernel)
{
	return regexec(pattern, kernel->name, 0, NULL, 0) == 0 ||
	       regexec(pattern, kernel->symbol, 0, NULL, 0) == 0;
}

static struct error *consider(const struct marker_search *search, struct marker marker,
			      marker_list *markers)
{
	const struct recording *recording = search->recording;
	marker.shape = recording_row(recording, shape, marker.rows->shape_id);
	if (marker.shape->gpu_id != search->gpu_id ||
	    (search->pattern &&
	     !marker_matches(search->pattern,
			     recording_row(recording, kernel, marker.shape->kernel_id))))
		return NULL;
	find_steady_rows(search, &marker);
	marker.is_optimizers = step_hints_is_optimizers(search->hints, recording, marker.shape);
	return marker.sum.steps >= FEWEST_STEPS && marker.sum.time_us && marker.sum.launches
		       ? vec_add(markers, marker)
		       : NULL;
}

static struct error *list_markers(const struct marker_search *search, bool timed, marker_list *ret)
{
	struct marker marker = { 0 };
	vec_each(row, &search->recording->step_sum) {
		if (row->timed != timed || !recording_keeps_slice(search->recording, row->slice))
			continue;
		if (marker.rows && marker.rows->shape_id != row->shape_id) {
			TRY(consider(search, marker, ret));
			marker = (struct marker){ 0 };
		}
		marker.rows = marker.rows ?: row;
		marker.row_count += marker.row_count < MOST_ROWS;
	}
	return marker.rows ? consider(search, marker, ret) : NULL;
}

static double launch_jitter(const struct marker *marker)
{
	return (double)marker->sum.launch_jitter / (double)marker->sum.launches;
}

/*
 * The returns of a kernel that comes at random have a jitter of 2/3, and lengths drawn evenly from
 * 1 to any number one of 5/9. Few steps can look more regular than they are.
 */
static bool is_regular(const struct marker *marker)
{
	double steps = (double)marker->sum.steps;
	return launch_jitter(marker) <= 0.02 || (launch_jitter(marker) <= 0.6 - 1 / sqrt(steps) &&
						 (double)marker->sum.in_order >= 0.7 * steps &&
						 PER_STEP(&marker->sum, launches) >= 3);
}

static int by_steps(const void *a, const void *b)
{
	const struct marker *left = a, *right = b;
	return COMPARE(right->sum.steps, left->sum.steps)
		       ?: COMPARE(left->shape->id, right->shape->id);
}

static bool have_one_period(const struct marker *a, const struct marker *b)
{
	return fabs(PER_STEP(&a->sum, launches) / PER_STEP(&b->sum, launches) - 1) < 0.25;
}

/* Of all launches of the marker's kernel in a step: their time or, without times, their number. */
static double own_work(const struct marker_search *search, const struct marker *marker)
{
	struct kernel_hint hint = step_hints_kernel(search->hints, marker->shape);
	return PER_STEP(&marker->sum, marks) *
	       (marker->sum.timed ? hint.time_ns / 1e3 / fmax(hint.launches, 1) : 1);
}

static double whole_work(const struct marker *marker)
{
	const struct step_sum_row *sum = &marker->sum;
	return sum->timed ? PER_STEP(sum, compute_us) + PER_STEP(sum, communication_us)
			  : PER_STEP(sum, launches);
}

/* Layers repeat within a pass, and passes within a step. `markers` are in falling order of steps.
 */
static const struct marker *outermost(const struct marker_search *search,
				      const marker_list *markers)
{
	const struct marker *step = NULL;
	vec_each(marker, markers) {
		if (!is_regular(marker) || (step && have_one_period(step, marker)))
			continue;
		double work = 0;
		vec_each(other, markers)
			work += have_one_period(marker, other) ? own_work(search, other) : 0;
		double repeats =
			step ? PER_STEP(&marker->sum, launches) / PER_STEP(&step->sum, launches)
			     : 0;
		if (!step || (repeats > 1 && repeats < MOST_REPEATS + 1 &&
			      work >= LEAST_OWN_WORK * whole_work(step)))
			step = marker;
	}
	return step;
}

/* An optimizer may also do something every so many steps, so the most frequent one counts. */
static const struct marker *optimizers(const marker_list *markers)
{
	const struct marker *irregular = NULL;
	vec_each(marker, markers) {
		if (marker->is_optimizers && is_regular(marker))
			return marker;
		if (marker->is_optimizers && !irregular)
			irregular = marker;
	}
	return irregular;
}

/* The GPU mostly waits, and for a different time in each step, as it does for requests. */
static bool arrives_at_random(const struct step_sum_row *sum)
{
	int64_t busy_us = sum->compute_us + sum->communication_us + sum->transfer_us;
	return sum->timed && busy_us < sum->time_us / 2 &&
	       (double)sum->time_jitter_us > 0.35 * (double)sum->time_us;
}

static bool is_most_of_the_job(const struct marker_search *search, const struct marker *marker)
{
	const struct recording *recording = search->recording;
	double launches = 0;
	vec_each(sum, &recording->cell_sum) {
		const struct cell_row *cell = recording_row(recording, cell, sum->cell_id);
		bool timed = !cell->windowed && cell->duration_class >= 0;
		if (recording_row(recording, shape, cell->shape_id)->gpu_id == search->gpu_id &&
		    timed == marker->sum.timed && recording_keeps_slice(recording, sum->slice))
			launches += (double)sum->launches;
	}
	return (double)marker->sum.launches >= 0.25 * launches ||
	       (double)marker->sum.time_us * 1e3 >= 0.25 * (double)recording->duration_ns;
}

/* A loop of the start-up, such as autotuning, is regular too. */
static void drop_brief_ones(marker_list *markers)
{
	int64_t longest_us = 0;
	vec_each(marker, markers)
		longest_us = MAX(longest_us, marker->sum.time_us);
	vec_keep(marker, markers,
		 marker->sum.time_us >= longest_us / (marker->is_optimizers ? 10 : 2));
}

static struct error *choose(const struct marker_search *search, bool timed, struct marker *ret)
{
	AUTO_VEC marker_list markers = { 0 };
	TRY(list_markers(search, timed, &markers));
	drop_brief_ones(&markers);
	vec_sort(&markers, by_steps);
	const struct marker *marker = optimizers(&markers);
	if (!marker && search->pattern) {
		marker = markers.count ? &markers.items[markers.count - 1] : NULL;
	} else if (!marker) {
		marker = outermost(search, &markers);
		if (marker &&
		    (arrives_at_random(&marker->sum) || !is_most_of_the_job(search, marker)))
			marker = NULL;
	}
	*ret = marker ? *marker : (struct marker){ 0 };
	return NULL;
}

struct error *marker_choose(const struct marker_search *search, struct marker *ret)
{
	struct marker untimed;
	TRY(choose(search, true, ret));
	TRY(choose(search, false, &untimed));
	if (ret->sum.steps < MIN(untimed.sum.steps, ENOUGH_TIMED_STEPS))
		*ret = untimed;
	return NULL;
}
