/*
 * Judges a series by cutting it into levels: stretches of runs that differ only by noise. A jump, a
 * creep and a stray run all come out as levels, and the latest is set against the best before it.
 * All figures here are logarithms.
 */
#include <math.h>

#include "report/compare/trend/trend.h"

/* A few runs may agree by luck, so they are joined by runs that differ by this much. */
#define PRIOR_SPREAD 0.012
/* The same where the launches are too few to show their spread. */
#define PRIOR_SPREAD_OF_FEW 0.03
#define PRIOR_DEGREES 3.0
/* Successive differences overlap, so each is worth this many degrees of freedom. */
#define DEGREES_PER_DIFFERENCE (2.0 / 3)
/* A longer series has more pairs of levels, and these share the chance of a false alarm. */
#define USUAL_RUNS 12.0

struct level {
	struct trend_point *first, *end;
	double mean, weight; /* the weight is the inverse of the mean's variance */
};

struct judge {
	double variance, freedom; /* of a run about its level */
	double quantile;	  /* how many deviations make a change significant */
	VEC(struct level) levels;
};

static void judge_deinit(struct judge *judge)
{
	vec_free(&judge->levels);
}

static bool is_resized(const struct trend_series *series, size_t index)
{
	return series->points.items[index].jump == JUMP_RESIZED;
}

static int by_size(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/*
 * A jump or a stray run spoils only one or two of the differences between successive runs, and a
 * creep hardly raises them. The smaller half of them is noise, and so is each further one that the
 * smaller ones make likely: a forward search, as in Atkinson and Riani's robust regression.
 */
static struct error *measure_noise(const struct trend_series *series, struct judge *judge)
{
	AUTO_VEC VEC(double) differences = { 0 };
	const struct trend_point *points = series->points.items;
	for (size_t i = 1; i < series->points.count; i++) {
		if (!is_resized(series, i))
			TRY(vec_add(&differences,
				    fabs(log(points[i].mean.value / points[i - 1].mean.value))));
	}
	if (differences.count < TREND_WARM_UP)
		return NULL;
	vec_sort(&differences, by_size);
	double prior = trend_latest(series)->mean.freedom > 0 ? PRIOR_SPREAD : PRIOR_SPREAD_OF_FEW;
	double squares = PRIOR_DEGREES * prior * prior;
	judge->freedom = PRIOR_DEGREES;
	for (size_t i = 0; i < differences.count; i++) {
		double difference = differences.items[i];
		if (2 * i >= differences.count &&
		    difference > noise_quantile(FALSE_ALARM_BUDGET, judge->freedom) *
					 sqrt(2 * judge->variance))
			break;
		squares += DEGREES_PER_DIFFERENCE * difference * difference / 2;
		judge->freedom += DEGREES_PER_DIFFERENCE;
		judge->variance = squares / judge->freedom;
	}
	return NULL;
}

/* A run whose own launches say less than the series does counts for less. */
static struct level level_of_run(const struct judge *judge, struct trend_point *point)
{
	return (struct level){ point, point + 1, log(point->mean.value),
			       1 / fmax(judge->variance, point->mean.variance) };
}

/*
 * Least squares with a price for each level: the optimal partitioning of Jackson et al., 2005. A
 * cut need only be likely, so that what is short of significant can still be called too noisy.
 */
static struct error *find_levels(struct judge *judge, struct trend_point *points, size_t count)
{
	/* For so many runs from the first: the cost of their best cuts, and their last level. */
	AUTO_FREE struct {
		double cost;
		struct level run, last;
	} *best = calloc(count + 1, sizeof(*best));
	TRY_ALLOC(best);
	double price = pow(noise_quantile(DOUBT_CHANCE, judge->freedom), 2);
	for (size_t end = 1; end <= count; end++) {
		best[end].run = level_of_run(judge, &points[end - 1]);
		struct level level = { .end = &points[end] };
		double squares = 0;
		for (size_t first = end; first--;) {
			const struct level *run = &best[first + 1].run;
			double off = run->mean - level.mean;
			level.first = run->first;
			level.weight += run->weight;
			level.mean += off * run->weight / level.weight;
			squares += run->weight * off * (run->mean - level.mean);
			double cost = best[first].cost + price + squares;
			if (first + 1 == end || cost < best[end].cost) {
				best[end].cost = cost;
				best[end].last = level;
			}
		}
	}
	size_t levels = 0;
	for (size_t end = count; end; end = (size_t)(best[end].last.first - points))
		levels++;
	TRY(vec_reserve(&judge->levels, levels));
	judge->levels.count = levels;
	for (size_t end = count; end; end = (size_t)(best[end].last.first - points))
		judge->levels.items[--levels] = best[end].last;
	return NULL;
}

/* One run between two others may be a stray, and so is nothing to measure against. */
static bool can_be_baseline(const struct judge *judge, const struct level *level)
{
	return level == judge->levels.items || level->end - level->first > 1;
}

static double margin_between(const struct judge *judge, const struct level *baseline,
			     const struct level *level)
{
	return fmax(judge->quantile * sqrt(1 / baseline->weight + 1 / level->weight),
		    noise_with_floor(0, exp(baseline->mean)));
}

static bool is_above(const struct judge *judge, const struct level *baseline,
		     const struct level *level)
{
	return level->mean - baseline->mean > margin_between(judge, baseline, level);
}

static void set_against(const struct judge *judge, const struct level *baseline,
			const struct level *level)
{
	level->first->baseline = exp(baseline->mean);
	level->first->margin = margin_between(judge, baseline, level);
}

static void mark_jumps(const struct judge *judge)
{
	const struct level *baseline = judge->levels.items;
	vec_each(level, &judge->levels) {
		for (struct trend_point *point = level->first + 1; point < level->end; point++) {
			struct level run = level_of_run(judge, point);
			set_against(judge, level, &run);
		}
		if (level == baseline)
			continue;
		set_against(judge, baseline, level);
		if (fabs(level->mean - baseline->mean) > level->first->margin)
			level->first->jump =
				level->mean > baseline->mean ? JUMP_SLOWER : JUMP_FASTER;
		if (can_be_baseline(judge, level))
			baseline = level;
	}
}

static void judge_latest(const struct judge *judge, struct trend_series *series)
{
	const struct level *latest = &judge->levels.items[judge->levels.count - 1], *best = NULL;
	double rise = 0;
	for (const struct level *level = judge->levels.items; level < latest; level++) {
		if (!can_be_baseline(judge, level))
			continue;
		rise = fmax(rise, latest->mean - level->mean);
		if (is_above(judge, level, latest) && (!best || level->mean < best->mean))
			best = level;
	}
	if (!best) {
		double doubt = noise_quantile(DOUBT_CHANCE, judge->freedom) /
			       sqrt(level_of_run(judge, latest->end - 1).weight);
		series->verdict = noise_hides_much(rise, doubt) ? TREND_TOO_NOISY : TREND_SAME;
		return;
	}
	const struct level *since = latest;
	while (is_above(judge, best, since - 1))
		since--;
	set_against(judge, best, since);
	since->first->jump = JUMP_SLOWER;
	series->regression = since->first;
	series->verdict = TREND_SLOWER;
}

struct error *trend_judge(struct trend_series *series, double chance)
{
	CLEANUP(judge_deinit) struct judge judge = { 0 };
	TRY(measure_noise(series, &judge));
	double pairs = pow(fmax((double)series->points.count / USUAL_RUNS, 1), 2);
	judge.quantile = noise_quantile(chance / pairs, judge.freedom);
	series->verdict = TREND_TOO_FEW;
	struct trend_point *points = series->points.items;
	for (size_t first = 0, end = 1; end <= series->points.count; end++) {
		bool is_last = end == series->points.count;
		if (!is_last && !is_resized(series, end))
			continue;
		if (judge.variance > 0 && end - first > 1) {
			TRY(find_levels(&judge, &points[first], end - first));
			mark_jumps(&judge);
			if (is_last)
				judge_latest(&judge, series);
		}
		first = end;
	}
	return NULL;
}
