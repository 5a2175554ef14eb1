#include "report/compare/trend/trend.h"

#include <math.h>

#include "report/compare/run_metadata.h"

/* A shape below this part of its kernel's time, in every run, has no series of its own. */
#define MINOR_SHAPE 0.01

static struct error *warn_of_gap(struct trend *trend, const char *path)
{
	const char *message =
		arena_format(&trend->names.arena, "%s has no kernel times to show.", path);
	TRY_ALLOC(message);
	return profile_warn(&trend->notes, message,
			    "gpusample info shows how it was made. Check the filters too.");
}

static struct error *add_run(struct trend *trend, const char *path, const struct filter *filter)
{
	CLEANUP(timings_deinit) struct timings timings;
	TRY(timings_load(&timings, &(struct timings_request){ path, filter, &trend->names,
							      !filter_picks_work(filter) }));
	vec_each(recording, &timings.run.recordings)
		readers_narrow(&trend->readers, &recording->readers);
	TRY(vec_add(&trend->runs, (struct trend_run){ path, .position = trend->runs.count }));
	struct trend_run *run = &trend->runs.items[trend->runs.count - 1];
	run->started = table_intern(&trend->names, timings_started(&timings));
	run->label = table_intern(&trend->names, timings_label(&timings));
	run->run_metadata = run_metadata_of(&timings);
	TRY_ALLOC(run->started && run->label && run->run_metadata);
	TRY(step_timing_init(&run->step, &timings.run, false, &trend->names));
	table_each(struct timing, timing, &timings.table) {
		const char *model = timing->key.model;
		if (timings.unfiltered[METRIC_TIME] > 0)
			TRY_ALLOC(table_put(&run->models, &model, sizeof(model), 0, NULL));
		if (timing->durations.total.time_ns > 0 && timing->totals[METRIC_TIME] > 0)
			TRY(vec_add(&run->samples,
				    (struct trend_sample){
					    *timing, timing->totals[METRIC_TIME] /
							     timings.unfiltered[METRIC_TIME] }));
	}
	if (!run->samples.count)
		return warn_of_gap(trend, path);
	if (!table_count(&timings.run.profile.warnings))
		return NULL;
	/* Many runs repeat the same warnings, each with its own numbers. */
	return profile_count(&trend->notes, path, 1);
}

static struct error *mention_warnings(struct trend *trend)
{
	size_t count = table_count(&trend->notes.counters);
	if (!count)
		return NULL;
	const char *first = table_key(table_at(&trend->notes.counters, 0));
	const char *message =
		arena_format(&trend->names.arena,
			     "Runs with warnings of their own: %zu, such as %s.", count, first);
	TRY_ALLOC(message);
	return profile_warn(&trend->notes, message, "gpusample info RUN prints them.");
}

static int by_start(const void *a, const void *b)
{
	const struct trend_run *left = a, *right = b;
	return strcmp(left->started, right->started) ?: COMPARE(left->position, right->position);
}

struct kernel_census {
	double share, largest_share; /* in the run at hand, and in any */
	size_t shapes;		     /* in the run at hand */
	bool has_several_shapes, has_pool;
};

static struct timing_key kernel_of(const struct trend_sample *sample)
{
	return (struct timing_key){ sample->timing.key.kernel, sample->timing.key.model };
}

/* `major` gets the keys of the shapes that matter to their kernel, and in how many runs. */
static struct error *take_census(const struct trend_run *run, struct table *kernels,
				 struct table *major)
{
	table_each(struct kernel_census, kernel, kernels) {
		kernel->share = 0;
		kernel->shapes = 0;
	}
	vec_each(sample, &run->samples) {
		struct timing_key key = kernel_of(sample);
		struct kernel_census *kernel =
			table_put(kernels, &key, sizeof(key), sizeof(*kernel), NULL);
		TRY_ALLOC(kernel);
		kernel->share += sample->share;
		kernel->largest_share = fmax(kernel->largest_share, kernel->share);
		kernel->has_several_shapes |= ++kernel->shapes > 1;
		kernel->has_pool |= sample->timing.key.shape.pool_blocks != 0;
	}
	vec_each(sample, &run->samples) {
		struct timing_key key = kernel_of(sample);
		const struct kernel_census *kernel = table_find(kernels, &key, sizeof(key));
		if (sample->share < MINOR_SHAPE * kernel->share)
			continue;
		size_t *runs =
			table_put(major, &sample->timing.key, sizeof(key), sizeof(*runs), NULL);
		TRY_ALLOC(runs);
		++*runs;
	}
	return NULL;
}

static struct error *add_point(struct trend *trend, size_t run, const struct timing_key *key,
			       const struct trend_sample *sum)
{
	struct trend_series *series =
		table_put(&trend->series_table, key, sizeof(*key), sizeof(*series), NULL);
	TRY_ALLOC(series);
	const struct timing *timing = &sum->timing;
	struct shape shape = key->shape.pool_blocks ? key->shape : timing->key.shape;
	series->key = (struct timing_key){ key->kernel, key->model, shape };
	series->shape_count = timing->shape_count;
	series->share = fmax(series->share, sum->share);
	series->is_communication = timing->is_communication;
	/* A mix of modes that changes from run to run shows in the noise between the runs. */
	struct measure mean = durations_mean(&timing->durations),
		       level = durations_mean(&timing->levelled);
	if (level.freedom > 0 && level.variance < mean.variance)
		mean = (struct measure){ mean.value, level.variance, level.freedom };
	struct trend_point point = { run,
				     mean,
				     timing->totals[METRIC_LAUNCHES],
				     timing_threads_per_launch(timing),
				     sum->share,
				     shape,
				     timing->shape_count,
				     timing->is_estimate };
	if (series->points.count && !threads_agree(trend_latest(series)->threads, point.threads))
		point.jump = JUMP_RESIZED;
	return vec_add(&series->points, point);
}

static bool is_major_in_all_runs(const struct trend *trend, const struct table *major,
				 const struct timing_key *key)
{
	const size_t *runs = table_find(major, key, sizeof(*key));
	return runs && *runs == trend->runs.count;
}

/* A kernel with one shape at a time has one series, which goes on when that shape is tuned. */
static struct error *add_points(struct trend *trend, size_t run, const struct table *kernels,
				const struct table *major)
{
	CLEANUP(table_deinit) struct table sums = { 0 };
	vec_each(sample, &trend->runs.items[run].samples) {
		struct timing_key key = kernel_of(sample);
		const struct kernel_census *kernel = table_find(kernels, &key, sizeof(key));
		struct timing_key own = sample->timing.key;
		/* Which rare grids a recording keeps apart is chance. */
		if (kernel->has_pool && !is_major_in_all_runs(trend, major, &own))
			own = timing_key_pooled(own);
		if (kernel->has_several_shapes && table_find(major, &own, sizeof(own)))
			key = own;
		struct trend_sample *sum = table_put(&sums, &key, sizeof(key), sizeof(*sum), NULL);
		TRY_ALLOC(sum);
		timing_add(&sum->timing, &sample->timing);
		sum->share += sample->share;
	}
	table_each(struct trend_sample, sum, &sums) {
		struct timing_key key;
		memcpy(&key, table_key(sum), sizeof(key));
		TRY(add_point(trend, run, &key, sum));
	}
	return NULL;
}

static int by_concern(const void *a, const void *b)
{
	const struct trend_series *left = *(struct trend_series *const *)a,
				  *right = *(struct trend_series *const *)b;
	return COMPARE(!left->regression, !right->regression)
		       ?: COMPARE(right->share, left->share)
		       ?: COMPARE(table_index(left), table_index(right));
}

static bool has_ended(const struct trend *trend, const struct trend_series *series)
{
	size_t last = trend_latest(series)->run;
	for (size_t run = last + 1; run < trend->runs.count; run++) {
		const char *model = series->key.model;
		if (table_find(&trend->runs.items[run].models, &model, sizeof(model)))
			return true;
	}
	return false;
}

static struct error *judge(const struct trend *trend, struct trend_series *series, double chance)
{
	TRY(trend_judge(series, chance));
	if (has_ended(trend, series)) {
		series->verdict = TREND_GONE;
		series->regression = NULL;
	}
	return NULL;
}

/* A server's step is as long as its requests are apart, so that wait is left out. */
static struct error *add_step(struct trend *trend, size_t run)
{
	const struct step_timing *step = &trend->runs.items[run].step;
	if (!step->count || step->waiting_ns >= step->mean.value)
		return NULL;
	struct trend_series *series =
		table_put(&trend->steps, &step->model, sizeof(void *), sizeof(*series), NULL);
	TRY_ALLOC(series);
	series->key = (struct timing_key){ "step", step->model };
	series->waits_for_requests |= step->waiting_ns > NOISE_FLOOR * step->mean.value;
	struct trend_point point = { run, step->mean, (double)step->count, .share = 1 };
	point.mean.value -= step->waiting_ns;
	if (series->points.count &&
	    !step_timings_agree(&trend->runs.items[trend_latest(series)->run].step, step))
		point.jump = JUMP_RESIZED;
	return vec_add(&series->points, point);
}

static struct error *follow_steps(struct trend *trend)
{
	for (size_t run = 0; run < trend->runs.count; run++)
		TRY(add_step(trend, run));
	table_each(struct trend_series, series, &trend->steps)
		TRY(judge(trend, series, noise_chance(0, table_count(&trend->steps))));
	return NULL;
}

static struct error *make_series(struct trend *trend, double min_share)
{
	CLEANUP(table_deinit) struct table kernels = { 0 }, major = { 0 };
	vec_each(run, &trend->runs)
		TRY(take_census(run, &kernels, &major));
	for (size_t run = 0; run < trend->runs.count; run++)
		TRY(add_points(trend, run, &kernels, &major));
	double shares = 0;
	table_each(struct trend_series, series, &trend->series_table)
		shares += series->share;
	table_each(struct trend_series, series, &trend->series_table) {
		struct timing_key key = { series->key.kernel, series->key.model };
		const struct kernel_census *kernel = table_find(&kernels, &key, sizeof(key));
		TRY(judge(trend, series,
			  noise_chance(series->share / shares, table_count(&trend->series_table))));
		if (kernel->largest_share < min_share)
			trend->left_out++;
		else
			TRY(vec_add(&trend->series, series));
	}
	vec_sort(&trend->series, by_concern);
	return NULL;
}

struct error *trend_init(struct trend *trend, const char *const *paths, const struct filter *filter,
			 double min_share)
{
	*trend = (struct trend){ .filters = filter->options };
	for (; *paths; paths++)
		TRY(add_run(trend, *paths, filter));
	vec_sort(&trend->runs, by_start);
	TRY(make_series(trend, min_share));
	TRY(follow_steps(trend));
	if (!table_count(&trend->series_table) && !table_count(&trend->steps))
		return error_advise(
			error_new("none of the runs has kernel times%s",
				  filter_is_set(filter) ? " that match the filters" : ""),
			"A trend follows the time of a launch. gpusample diff also compares samples.");
	table_each(struct trend_series, series, &trend->series_table)
		TRY(short_names_add(&trend->kernel_names, series->key.kernel));
	TRY(short_names_finish(&trend->kernel_names));
	TRY(mention_warnings(trend));
	if (trend->runs.count > TREND_WARM_UP)
		return NULL;
	return profile_warn(
		&trend->notes,
		"Nothing is judged before the third run: the first two show the noise.",
		"A folder is one run. To make a run of each of its files, name them, as in runs/*.data.");
}

void trend_deinit(struct trend *trend)
{
	vec_each(run, &trend->runs) {
		json_decref(run->run_metadata);
		vec_free(&run->samples);
		table_deinit(&run->models);
		step_timing_deinit(&run->step);
	}
	table_each(struct trend_series, series, &trend->series_table)
		vec_free(&series->points);
	table_each(struct trend_series, series, &trend->steps)
		vec_free(&series->points);
	table_deinit(&trend->steps);
	vec_free(&trend->runs);
	vec_free(&trend->series);
	profile_deinit(&trend->notes);
	table_deinit(&trend->series_table);
	short_names_deinit(&trend->kernel_names);
	table_deinit(&trend->names);
}
