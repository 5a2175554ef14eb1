#include "report/compare/diff/diff.h"

#include <math.h>
#include <stdarg.h>

#include "base/text.h"
#include "report/compare/run_metadata.h"

/* Without kernel times, durations are taken to spread by this part of their mean. */
#define ASSUMED_SPREAD 0.5
/* A change in a kernel below this share ranks after new and vanished kernels. */
#define MINOR_SHARE 0.01
/* Outliers are capped if they make this much of the variance, and no more than this of the time. */
#define OUTLIER_VARIANCE 0.75
#define OUTLIER_TIME 0.3
/*
 * Beside pools, a grid is compared in its pool if it has less than this part of its kernel's
 * launches in either run. A grid leaves its first launches in the pool, so what stays there differs
 * by chance.
 */
#define COMMON_GRID_SHARE 0.1
/* Grids that lie evenly within a factor of two spread by this part of their mean. */
#define POOL_SPREAD 0.2

enum {
	FEWEST_SAMPLES = 100
};

static const char *const side_names[SIDES] = { "Before", "After" };

struct error *diff_warn(struct diff *diff, const char *remedy, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *message = text_vformat(format, arguments);
	va_end(arguments);
	TRY_ALLOC(message);
	return profile_warn(&diff->notes, message, remedy);
}

static struct error *take_over_warnings(struct diff *diff, enum side side)
{
	const struct table *others = &diff->runs[!side].run.profile.warnings;
	table_each(struct profile_warning, warning, &diff->runs[side].run.profile.warnings) {
		bool in_both = table_find(others, warning->message, strlen(warning->message));
		AUTO_FREE char *message = text_format(
			"%s: %s", in_both ? "Both runs" : side_names[side], warning->message);
		TRY_ALLOC(message);
		TRY(profile_warn_on(&diff->notes, warning->bearing, message, warning->remedy));
	}
	return NULL;
}

/* Before the filter picks kernels, so that one run may lack those that the other has. */
static bool both_hold(const struct diff *diff, enum metric metric)
{
	bool holds[SIDES] = { false, false };
	for (enum side side = 0; side < SIDES; side++) {
		table_each(struct kernel, kernel, &diff->runs[side].run.profile.kernels)
			holds[side] |= kernel->kind == WORK_KERNEL && kernel->totals[metric];
	}
	return holds[BEFORE] && holds[AFTER];
}

/* Serialized sampling runs in windows, and the launches between them give no samples. */
static bool samples_cover_launches(const struct diff *diff)
{
	for (enum side side = 0; side < SIDES; side++) {
		const struct run *run = &diff->runs[side].run;
		if (run->profile.recordings_with[METRIC_SAMPLES] !=
		    run->profile.recordings_with[METRIC_LAUNCHES])
			return false;
		vec_each(recording, &run->recordings) {
			if (strcmp(recording_meta(recording, "pc_sampling"), "serialized") == 0)
				return false;
		}
		table_each(struct timing, timing, &diff->runs[side].table) {
			if (timing->has_uncounted_launches ||
			    (strcmp(timing->key.kernel, KERNEL_UNTRACED_GRAPH) == 0 &&
			     timing->totals[METRIC_LAUNCHES] > 0))
				return false;
		}
	}
	return true;
}

static struct error *choose_basis(struct diff *diff, const char *metric_name)
{
	bool wants_time = !metric_name || strcmp(metric_name, "time") == 0;
	diff->metric = wants_time && (metric_name || both_hold(diff, METRIC_TIME)) ? METRIC_TIME
										   : METRIC_SAMPLES;
	diff->scale[BEFORE] = diff->scale[AFTER] = 1;
	if (!both_hold(diff, diff->metric))
		return error_advise(
			error_new("there is nothing to compare: the runs do not both hold %s",
				  !metric_name ? "kernel times, nor both samples"
				  : wants_time ? "kernel times"
					       : "samples"),
			"gpusample info shows what each holds. Record both in the same way.");
	if (diff->runs[BEFORE].totals[diff->metric] + diff->runs[AFTER].totals[diff->metric] <= 0)
		return error_advise(
			error_new("there is nothing to compare: no kernel matches the filters"),
			"gpusample stats shows the kernels of a run.");
	if (diff->metric == METRIC_TIME)
		return NULL;
	uint64_t then = diff->runs[BEFORE].run.profile.pc_interval,
		 now = diff->runs[AFTER].run.profile.pc_interval;
	if (then && now)
		diff->scale[BEFORE] = (double)then / (double)now;
	diff->basis = samples_cover_launches(diff) ? SAMPLES_PER_LAUNCH : SAMPLES_ALONE;
	if (diff->basis == SAMPLES_PER_LAUNCH)
		return NULL;
	return diff_warn(
		diff, "Record with kernel times to compare the time of a launch.",
		"Samples do not say how much work a run did. A change counts only if a kernel's samples and its share of them moved the same way.");
}

static struct diff_kernel *kernel_named(struct diff *diff, const char *name)
{
	struct diff_kernel *kernel =
		name ? table_put(&diff->kernels, &name, sizeof(name), sizeof(*kernel), NULL) : NULL;
	if (kernel)
		kernel->name = name;
	return kernel;
}

static bool takes_part(const struct diff *diff, const struct timing *timing)
{
	if (diff->metric == METRIC_SAMPLES && timing->totals[METRIC_SAMPLES] > 0)
		return true;
	return timing->totals[METRIC_LAUNCHES] > 0 &&
	       strcmp(timing->key.kernel, KERNEL_UNTRACED_GRAPH) != 0;
}

/* Runs on different GPUs have no model in common, and are matched without it. */
static struct timing_key own_key(const struct diff *diff, const struct timing *timing)
{
	struct timing_key key = timing->key;
	if (run_metadata_differ_in_gpu(diff->differences))
		key.model = "";
	return key;
}

static struct timing_key without_shape(struct timing_key key)
{
	return (struct timing_key){ key.kernel, key.model };
}

/* Of a kernel, or of one of its grids. */
struct launch_counts {
	double launches[SIDES];
	bool has_pool;
};

struct grid_counts {
	struct table kernels, grids; /* from struct timing_key to struct launch_counts */
};

static void grid_counts_deinit(struct grid_counts *counts)
{
	table_deinit(&counts->kernels);
	table_deinit(&counts->grids);
}

static struct error *count_grids(const struct diff *diff, struct grid_counts *counts)
{
	for (enum side side = 0; side < SIDES; side++) {
		table_each(struct timing, timing, &diff->runs[side].table) {
			struct timing_key key = own_key(diff, timing), whole = without_shape(key);
			struct launch_counts *grid =
				table_put(&counts->grids, &key, sizeof(key), sizeof(*grid), NULL);
			struct launch_counts *kernel = table_put(
				&counts->kernels, &whole, sizeof(whole), sizeof(*kernel), NULL);
			TRY_ALLOC(grid && kernel);
			grid->launches[side] += timing->totals[METRIC_LAUNCHES];
			kernel->launches[side] += timing->totals[METRIC_LAUNCHES];
			kernel->has_pool |= key.shape.pool_blocks != 0;
		}
	}
	return NULL;
}

/* A grid that one recording happened to keep apart may lie in a pool of the other. */
static struct timing_key key_to_match(const struct diff *diff, const struct grid_counts *counts,
				      const struct timing *timing)
{
	struct timing_key key = own_key(diff, timing), whole = without_shape(key);
	const struct launch_counts *grid = table_find(&counts->grids, &key, sizeof(key)),
				   *kernel = table_find(&counts->kernels, &whole, sizeof(whole));
	for (enum side side = 0; kernel->has_pool && side < SIDES; side++) {
		if (grid->launches[side] <
		    fmax(COMMON_GRID_SHARE * kernel->launches[side], FEWEST_LAUNCHES))
			return timing_key_pooled(key);
	}
	return key;
}

struct shape_counts {
	struct timing_key key;
	double observed[SIDES];
	bool is_launched[SIDES];
};

static bool is_common(const struct shape_counts *shape)
{
	return fmin(shape->observed[BEFORE], shape->observed[AFTER]) >= FEWEST_LAUNCHES;
}

/* `with_common` gets the kernels that have a shape with enough launches in both runs. */
static struct error *count_shapes(const struct diff *diff, const struct grid_counts *grids,
				  struct table *shapes, struct table *with_common)
{
	for (enum side side = 0; side < SIDES; side++) {
		table_each(struct timing, timing, &diff->runs[side].table) {
			struct timing_key key = key_to_match(diff, grids, timing);
			struct shape_counts *shape =
				table_put(shapes, &key, sizeof(key), sizeof(*shape), NULL);
			TRY_ALLOC(shape);
			shape->key = key;
			shape->observed[side] += timing->durations.observed;
			shape->is_launched[side] |= timing->totals[METRIC_LAUNCHES] > 0;
		}
	}
	table_each(struct shape_counts, shape, shapes) {
		struct timing_key kernel = without_shape(shape->key);
		if (is_common(shape))
			TRY_ALLOC(table_put(with_common, &kernel, sizeof(kernel), 0, NULL));
	}
	return NULL;
}

/*
 * A shape with enough launches in both runs has a row. Beside it, so has one that only one run
 * launches often. A kernel's other shapes share a row: they are rare, or it was given a new shape.
 */
static bool has_own_row(const struct shape_counts *shape, const struct table *with_common)
{
	struct timing_key kernel = without_shape(shape->key);
	return is_common(shape) ||
	       (shape->is_launched[BEFORE] != shape->is_launched[AFTER] &&
		shape->observed[BEFORE] + shape->observed[AFTER] >= FEWEST_LAUNCHES &&
		table_find(with_common, &kernel, sizeof(kernel)));
}

static struct error *add_to_row(struct diff *diff, struct timing_key key, enum side side,
				const struct timing *timing, struct shape shape)
{
	struct diff_row *row = table_put(&diff->row_table, &key, sizeof(key), sizeof(*row), NULL);
	const struct diff_row **link =
		table_put(&diff->row_of_timing, &timing, sizeof(void *), sizeof(void *), NULL);
	TRY_ALLOC(row && link && (row->kernel = kernel_named(diff, key.kernel)));
	*link = row;
	row->key = key;
	struct timing part = *timing;
	part.key.shape = shape;
	timing_add(&row->sides[side], &part);
	/* With samples alone, the other kernels are the only measure of how much work was done. */
	const struct timings *run = &diff->runs[side];
	const double *whole = diff->basis == SAMPLES_ALONE ? run->unfiltered : run->totals;
	double share = timing->totals[diff->metric] / fmax(whole[diff->metric], 1);
	row->share[side] += share;
	row->kernel->share[side] += share;
	return NULL;
}

static struct error *make_rows(struct diff *diff)
{
	CLEANUP(table_deinit) struct table shapes = { 0 }, with_common = { 0 };
	CLEANUP(grid_counts_deinit) struct grid_counts grids = { 0 };
	TRY(count_grids(diff, &grids));
	TRY(count_shapes(diff, &grids, &shapes, &with_common));
	for (enum side side = 0; side < SIDES; side++) {
		table_each(struct timing, timing, &diff->runs[side].table) {
			struct timing_key key = key_to_match(diff, &grids, timing);
			/* Samples do not say which shape they belong to. */
			bool alone =
				diff->basis == TIME_PER_LAUNCH &&
				has_own_row(table_find(&shapes, &key, sizeof(key)), &with_common);
			if (takes_part(diff, timing))
				TRY(add_to_row(diff, alone ? key : without_shape(key), side, timing,
					       key.shape));
		}
	}
	table_each(struct diff_row, row, &diff->row_table) {
		const struct timing *then = &row->sides[BEFORE], *now = &row->sides[AFTER];
		row->key.shape = (now->shape_count ? now : then)->key.shape;
		row->shape_count = (now->shape_count ? now : then)->shape_count;
	}
	return NULL;
}

static struct measure measure_side(const struct diff *diff, const struct diff_row *row,
				   enum side side)
{
	const struct timing *timing = &row->sides[side];
	if (diff->basis == TIME_PER_LAUNCH)
		return durations_mean(&timing->durations);
	double samples = timing->totals[METRIC_SAMPLES], launches = timing->totals[METRIC_LAUNCHES];
	struct measure measure = { samples * diff->scale[side], 1 / fmax(samples, 1),
				   MANY_DEGREES };
	if (diff->basis == SAMPLES_ALONE)
		return measure;
	measure.value = launches > 0 ? measure.value / launches : 0;
	measure.variance += ASSUMED_SPREAD * ASSUMED_SPREAD / fmax(launches, 1);
	measure.freedom = launches < FEWEST_LAUNCHES ? 0 : measure.freedom;
	return measure;
}

static bool is_in(const struct diff_row *row, enum side side)
{
	return row->sides[side].totals[METRIC_LAUNCHES] > 0 || row->share[side] > 0;
}

/* What the mix of modes did to the mean counts as noise, in place of what it might have done. */
static void level_modes(const struct diff_row *row, struct measure *then, struct measure *now)
{
	struct measure level_then = durations_mean(&row->sides[BEFORE].levelled),
		       level_now = durations_mean(&row->sides[AFTER].levelled);
	level_now.variance +=
		pow(modes_mix_effect(&row->sides[BEFORE].modes, &row->sides[AFTER].modes), 2);
	if (level_then.variance + level_now.variance < then->variance + now->variance &&
	    level_then.freedom > 0 && level_now.freedom > 0) {
		*then = level_then;
		*now = level_now;
	}
}

static enum verdict test_change(const struct diff *diff, struct diff_row *row, struct measure then,
				struct measure now)
{
	double chance = noise_chance((row->share[BEFORE] + row->share[AFTER]) / 2,
				     table_count(&diff->row_table));
	row->doubt = noise_margin(then, now, DOUBT_CHANCE);
	row->margin = noise_with_floor(noise_margin(then, now, chance),
				       diff->basis == TIME_PER_LAUNCH ? then.value : 0);
	double change = log(row->ratio);
	if (diff->basis == SAMPLES_ALONE)
		change = change_agreed(change, log(row->share[AFTER] / row->share[BEFORE]));
	if (fabs(change) > row->margin)
		return change > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
	return diff->basis == SAMPLES_ALONE || noise_hides_much(change, row->doubt)
		       ? VERDICT_UNCLEAR
		       : VERDICT_SAME;
}

/* One launch that was preempted can hide a slowdown of all the others. */
static enum verdict test_without_outliers(const struct diff *diff, struct diff_row *row,
					  struct measure whole_then, struct measure whole_now,
					  enum verdict whole)
{
	struct measure then = durations_mean(&row->sides[BEFORE].capped),
		       now = durations_mean(&row->sides[AFTER].capped);
	if (then.variance + now.variance >=
		    (1 - OUTLIER_VARIANCE) * (whole_then.variance + whole_now.variance) ||
	    fmin(then.value / whole_then.value, now.value / whole_now.value) < 1 - OUTLIER_TIME)
		return whole;
	row->is_capped = true;
	row->value[BEFORE] = then.value;
	row->value[AFTER] = now.value;
	row->ratio = now.value / then.value;
	return test_change(diff, row, then, now);
}

/* The mean grid of a pool differs by chance, and the spread of its durations allows for that. */
static bool is_resized(const struct diff_row *row)
{
	double then = timing_threads_per_launch(&row->sides[BEFORE]),
	       now = timing_threads_per_launch(&row->sides[AFTER]);
	double error = POOL_SPREAD * sqrt(1 / fmax(row->sides[BEFORE].totals[METRIC_LAUNCHES], 1) +
					  1 / fmax(row->sides[AFTER].totals[METRIC_LAUNCHES], 1));
	bool is_chance = row->key.shape.pool_blocks && fabs(now - then) <= 3 * error * then;
	return !is_chance && !threads_agree(then, now);
}

static enum verdict judge(const struct diff *diff, struct diff_row *row)
{
	struct measure then = measure_side(diff, row, BEFORE), now = measure_side(diff, row, AFTER);
	const struct timing *sides = row->sides;
	row->value[BEFORE] = then.value;
	row->value[AFTER] = now.value;
	if (!is_in(row, BEFORE) || !is_in(row, AFTER))
		return is_in(row, AFTER) ? VERDICT_NEW : VERDICT_GONE;
	if (then.value <= 0 || now.value <= 0)
		return VERDICT_TOO_FEW;
	row->ratio = now.value / then.value;
	if (then.freedom <= 0 || now.freedom <= 0 ||
	    (diff->metric == METRIC_SAMPLES &&
	     sides[BEFORE].totals[METRIC_SAMPLES] + sides[AFTER].totals[METRIC_SAMPLES] <
		     FEWEST_SAMPLES))
		return VERDICT_TOO_FEW;
	if (diff->basis != SAMPLES_ALONE && is_resized(row))
		return VERDICT_RESIZED;
	if (diff->basis == TIME_PER_LAUNCH)
		level_modes(row, &then, &now);
	enum verdict verdict = test_change(diff, row, then, now);
	return verdict_is_within_noise(verdict) && diff->basis == TIME_PER_LAUNCH
		       ? test_without_outliers(diff, row, then, now, verdict)
		       : verdict;
}

/* The part of a run that the change stands for. */
static double impact(const struct diff_row *row)
{
	if (row->ratio <= 0)
		return fabs(row->share[AFTER] - row->share[BEFORE]);
	return row->ratio > 1 ? row->share[AFTER] * (1 - 1 / row->ratio)
			      : row->share[BEFORE] * (1 - row->ratio);
}

static double larger_share(const double share[SIDES])
{
	return fmax(share[BEFORE], share[AFTER]);
}

static int standing(const struct diff_row *row)
{
	if (diff_row_is_significant(row) && larger_share(row->kernel->share) >= MINOR_SHARE)
		return 0;
	return verdict_is_within_noise(row->verdict) || row->verdict == VERDICT_TOO_FEW ? 2 : 1;
}

/* Noise is no order, so rows without a change go by their share. */
static int by_change(const void *a, const void *b)
{
	const struct diff_row *left = *(struct diff_row *const *)a,
			      *right = *(struct diff_row *const *)b;
	if (standing(left) != standing(right))
		return COMPARE(standing(left), standing(right));
	int order = standing(left) < 2 ? COMPARE(impact(right), impact(left))
				       : COMPARE(right->share[AFTER], left->share[AFTER]);
	return order ?: COMPARE(table_index(left), table_index(right));
}

static struct error *rank_rows(struct diff *diff, double min_share)
{
	table_each(struct diff_row, row, &diff->row_table) {
		struct diff_kernel *kernel = row->kernel;
		row->verdict = judge(diff, row);
		if (kernel->share[BEFORE] > 0)
			kernel->ratio += row->share[BEFORE] / kernel->share[BEFORE] *
					 (diff_row_is_significant(row) ? row->ratio : 1);
		kernel->rank = SIZE_MAX;
		if (larger_share(kernel->share) < min_share)
			diff->left_out++;
		else
			TRY(vec_add(&diff->rows, row));
	}
	vec_sort(&diff->rows, by_change);
	for (size_t i = diff->rows.count; i--;)
		diff->rows.items[i]->kernel->rank = i;
	return NULL;
}

static struct error *find_sources(struct diff *diff, enum side side)
{
	table_each(struct kernel, source, &diff->runs[side].run.profile.kernels) {
		const char *name = table_intern(&diff->names, source->name);
		TRY_ALLOC(name);
		struct diff_kernel *kernel = table_find(&diff->kernels, &name, sizeof(name));
		if (!kernel || source->kind != WORK_KERNEL)
			continue;
		TRY(vec_add(&kernel->sources[side], source));
		kernel->registers[side] = MAX(kernel->registers[side], source->registers);
	}
	return NULL;
}

static struct error *load_run(struct diff *diff, const struct diff_request *request, enum side side)
{
	struct filter filter = *request->filter;
	AUTO_VEC number_ranges others = { 0 };
	if (request->is_of_ranks && side == BEFORE) {
		TRY(number_ranges_invert(&filter.ranks, &others));
		filter.ranks = others;
	}
	struct timings *timings = &diff->runs[side];
	struct timings_request load = { diff->paths[side], &filter, &diff->names };
	/* Who picks kernels or samples asks about those, and not about the job. */
	load.wants_steps = !filter_picks_work(&filter) &&
			   (!request->metric_name || strcmp(request->metric_name, "time") == 0);
	if (load.wants_steps)
		load.slices = step_costs_begin(&diff->step.costs, side, &timings->run,
					       request->is_of_ranks, &diff->names);
	struct error *error = timings_load(timings, &load);
	if (error)
		return others.count ? error_wrap(error, "the other ranks") : error;
	diff->labels[side] = !request->is_of_ranks ? timings_label(timings)
			     : side == BEFORE	   ? "the other ranks"
						   : "the chosen ranks";
	return load.wants_steps ? step_costs_end(&diff->step.costs) : NULL;
}

static struct error *compare_steps(struct diff *diff)
{
	TRY(step_diff_compare(&diff->step, diff->runs, &diff->names));
	const struct step_timing *sides = diff->step.sides;
	if (!sides[BEFORE].count == !sides[AFTER].count)
		return NULL;
	return diff_warn(
		diff,
		"gpusample summary shows the step of a run. Record both for longer, with this version.",
		"Only the run %s has a steady step, so only kernels are compared.",
		sides[BEFORE].count ? "before" : "after");
}

struct error *diff_init(struct diff *diff, const struct diff_request *request)
{
	*diff = (struct diff){ .paths = { request->paths[BEFORE], request->paths[AFTER] },
			       .filters = request->filter->options,
			       .step.without_communication = request->is_of_ranks,
			       .step.kernel_names = &diff->kernel_names };
	for (enum side side = 0; side < SIDES; side++)
		TRY(load_run(diff, request, side));
	AUTO_JSON json_t *then = run_metadata_of(&diff->runs[BEFORE]),
			 *now = run_metadata_of(&diff->runs[AFTER]);
	TRY_ALLOC(diff->differences = run_metadata_compare(then, now));
	if (run_metadata_differ_in_gpu(diff->differences))
		TRY(diff_warn(
			diff, "To judge a change of code, record both runs on one model.",
			"The runs were made on different GPU models, which alone changes every figure."));
	TRY(choose_basis(diff, request->metric_name));
	if (request->filter->has_under)
		TRY(diff_warn(
			diff, "Record with --stacks all for exact figures.",
			"What --under keeps of a kernel is an estimate from its stacks. Lines and stalls are those of all its launches."));
	TRY(compare_steps(diff));
	TRY(make_rows(diff));
	table_each(struct diff_kernel, kernel, &diff->kernels)
		TRY(short_names_add(&diff->kernel_names, kernel->name));
	TRY(short_names_finish(&diff->kernel_names));
	TRY(rank_rows(diff, request->min_share));
	for (enum side side = 0; side < SIDES; side++) {
		TRY(take_over_warnings(diff, side));
		TRY(find_sources(diff, side));
	}
	return NULL;
}

void diff_deinit(struct diff *diff)
{
	table_each(struct diff_kernel, kernel, &diff->kernels) {
		vec_free(&kernel->sources[BEFORE]);
		vec_free(&kernel->sources[AFTER]);
		vec_free(&kernel->lines);
		vec_free(&kernel->stalls);
	}
	for (enum side side = 0; side < SIDES; side++)
		timings_deinit(&diff->runs[side]);
	step_diff_deinit(&diff->step);
	json_decref(diff->differences);
	profile_deinit(&diff->notes);
	vec_free(&diff->rows);
	table_deinit(&diff->kernels);
	short_names_deinit(&diff->kernel_names);
	table_deinit(&diff->row_table);
	table_deinit(&diff->row_of_timing);
	table_deinit(&diff->names);
}

const struct diff_row *diff_worst_row(const struct diff *diff, enum verdict verdict)
{
	const struct diff_row *worst = NULL;
	vec_each(item, &diff->rows) {
		const struct diff_row *row = *item;
		/* It waits for other ranks, and the step tells whether that cost anything. */
		if (diff->step.is_compared && row->sides[AFTER].is_communication)
			continue;
		if (row->verdict == verdict &&
		    (verdict != VERDICT_UNCLEAR || row->ratio > 1 + LARGE_CHANGE) &&
		    (!worst || impact(row) > impact(worst)))
			worst = row;
	}
	return worst;
}

const struct diff_row *diff_row_of(const struct diff *diff, const struct timing *timing)
{
	const struct diff_row **link = table_find(&diff->row_of_timing, &timing, sizeof(void *));
	return link ? *link : NULL;
}
