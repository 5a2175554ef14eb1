#include "report/compare/diff/gate.h"

#include <math.h>
#include <stdarg.h>

#include "report/compare/diff/step_output.h"
#include "report/compare/run_metadata.h"

/* Parts of the run after. A few launches at a program's start must not stop every build. */
#define MOST_UNCLEAR 0.1
#define LEAST_JUDGED 0.25

/* How the rows divide the run after. */
struct census {
	double judged, unclear, unmatched, communication;
	const struct diff_row *worst, *largest_unclear;
};

PRINTF_LIKE(4, 5)
static void conclude(struct gate *gate, enum gate_outcome outcome, const char *remedy,
		     const char *format, ...)
{
	gate->outcome = outcome;
	gate->remedy = remedy;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(gate->reason, sizeof(gate->reason), format, arguments);
	va_end(arguments);
}

static bool exceeds(const struct gate *gate, const struct diff_row *row)
{
	return row->verdict == VERDICT_SLOWER && row->ratio > 1 + gate->limit;
}

/* Of a change that does not trip the gate: whether its noise could hide one that would. */
static bool may_exceed(const struct gate *gate, double ratio, double doubt)
{
	double limit = log1p(fmax(gate->limit, NOISE_FLOOR)), change = log(ratio);
	return change > limit || (doubt > limit && change + doubt > limit);
}

static bool judges_step(const struct step_diff *step)
{
	return step->is_compared && step->verdict != VERDICT_RESIZED &&
	       step->verdict != VERDICT_LOAD;
}

/* A job that trains has steps. That it lost them may be the very slowdown. */
static bool has_lost_step(const struct diff *diff)
{
	const struct run *after = &diff->runs[AFTER].run;
	return diff->step.sides[BEFORE].is_optimizers && !diff->step.sides[AFTER].count &&
	       after->recordings.items[0].format == RECORDING_FORMAT;
}

static bool is_unclear(const struct gate *gate, const struct diff_row *row)
{
	if (row->verdict == VERDICT_TOO_FEW)
		return true;
	return !exceeds(gate, row) && may_exceed(gate, row->ratio, row->doubt);
}

static struct error *take_census(const struct gate *gate, const struct diff *diff,
				 struct census *ret)
{
	/* A kernel with many shapes may be slower in all of them, and large in none. */
	AUTO_FREE double *slower = calloc(table_count(&diff->kernels) + 1, sizeof(double));
	TRY_ALLOC(slower);
	vec_each(item, &diff->rows) {
		if (exceeds(gate, *item))
			slower[table_index((*item)->kernel)] += (*item)->share[AFTER];
	}
	vec_each(item, &diff->rows) {
		const struct diff_row *row = *item;
		double share = row->share[AFTER];
		if (row->verdict == VERDICT_GONE || row->kernel->share[AFTER] < gate->min_share)
			continue;
		if (row->sides[AFTER].is_communication) {
			ret->communication += share;
		} else if (row->verdict == VERDICT_NEW || row->verdict == VERDICT_RESIZED) {
			ret->unmatched += share;
		} else if (is_unclear(gate, row)) {
			ret->unclear += share;
			if (!ret->largest_unclear || share > ret->largest_unclear->share[AFTER])
				ret->largest_unclear = row;
		} else {
			ret->judged += share;
			if (!ret->worst && exceeds(gate, row) &&
			    slower[table_index(row->kernel)] >= gate->min_share)
				ret->worst = row;
		}
	}
	return NULL;
}

static struct error *warn_of_gaps(const struct gate *gate, struct diff *diff,
				  const struct census *census)
{
	const struct {
		double share;
		const char *kernels, *remedy;
	} gaps[] = {
		{ census->unclear, "with too few launches or too much noise",
		  "Record for longer." },
		{ census->unmatched, "that are new or resized",
		  "If that is meant, make this run the new baseline." },
		{ judges_step(&diff->step) ? 0 : census->communication, "that wait for other ranks",
		  "gpusample stats --by rank shows which rank they wait for." },
	};
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++) {
		if (gaps[i].share > 0)
			TRY(diff_warn(diff, gaps[i].remedy,
				      "The gate did not judge kernels %s: %.1f%% of the run after.",
				      gaps[i].kernels, 100 * gaps[i].share));
	}
	if (diff->step.is_compared && diff->step.verdict == VERDICT_RESIZED)
		TRY(diff_warn(
			diff, "If that is meant, make this run the new baseline.",
			"The gate did not judge the step: most of its kernels have other numbers of launches or threads."));
	if (diff->step.is_compared && diff->step.verdict == VERDICT_LOAD)
		TRY(diff_warn(
			diff, "If this is no server, see its idle time by caller.",
			"The gate did not judge the step: it has no optimizer, and may have waited for requests."));
	if (gate->limit >= NOISE_FLOOR)
		return NULL;
	return diff_warn(diff, "To see smaller changes, follow many runs with gpusample trend.",
			 "Two runs cannot show a change of less than %g%%, so none trips the gate.",
			 100 * NOISE_FLOOR);
}

/* Of the launches of the run that has more such. The timed ones do not stand for these. */
static double untimed_share(const struct diff *diff)
{
	double share = 0;
	for (enum side side = 0; diff->basis == TIME_PER_LAUNCH && side < SIDES; side++)
		share = fmax(share, (double)diff->runs[side].run.profile.untimed_launches /
					    fmax(diff->runs[side].unfiltered[METRIC_LAUNCHES], 1));
	return share;
}

struct error *gate_decide(struct gate *gate, struct diff *diff)
{
	struct census census = { 0 };
	TRY(take_census(gate, diff, &census));
	const struct diff_row *named = census.worst ?: census.largest_unclear;
	struct fitted_name fitted =
		short_name(&diff->kernel_names, named ? named->key.kernel : "", NAME_IN_PROSE);
	const char *name = fitted.text;
	double whole = census.judged + census.unclear + census.unmatched;
	const struct step_diff *step = &diff->step;
	if (run_metadata_differ_in_gpu(diff->differences))
		conclude(gate, GATE_UNDECIDED, "Keep a baseline for each model.",
			 "the runs were made on different GPU models");
	else if (judges_step(step) && step->verdict == VERDICT_SLOWER &&
		 step->ratio > 1 + gate->limit)
		conclude(gate, GATE_REGRESSED, "",
			 "the %s is %.1f%% slower, above the limit of %g%%",
			 step_diff_subject(step), 100 * (step->ratio - 1), 100 * gate->limit);
	else if (census.worst)
		conclude(gate, GATE_REGRESSED, "", "%.300s %s %.1f%% %s, above the limit of %g%%",
			 name, diff->basis == SAMPLES_ALONE ? "has" : "is",
			 100 * (census.worst->ratio - 1),
			 diff->basis == SAMPLES_ALONE ? "more samples" : "slower",
			 100 * gate->limit);
	else if (diff->basis == SAMPLES_ALONE)
		conclude(
			gate, GATE_UNDECIDED, "Record both runs with kernel times.",
			"there is too little data: a saturated GPU gives the same samples however slow its kernels are");
	else if (untimed_share(diff) > MOST_UNCLEAR)
		conclude(
			gate, GATE_UNDECIDED,
			"Record for less time, raise --kernel-times-limit, or choose the timed stretch with --time.",
			"timing had stopped for %.0f%% of a run's launches",
			100 * untimed_share(diff));
	else if (census.unclear > MOST_UNCLEAR * whole)
		conclude(
			gate, GATE_UNDECIDED, "Record for longer, or raise --fail-above.",
			"there is too little data to rule out a slowdown of %g%% in %.0f%% of the run, most of all in %.300s",
			100 * gate->limit, 100 * census.unclear, name);
	else if (census.judged <= LEAST_JUDGED * whole)
		conclude(
			gate, GATE_UNDECIDED,
			"Check that both are runs of one workload, and the filters and --min-share.",
			"there is nothing to compare in %.0f%% of the run after",
			100 * (1 - census.judged));
	else if (has_lost_step(diff))
		conclude(gate, GATE_UNDECIDED,
			 "Record for longer, or judge kernels alone with --kernel .",
			 "the run after has no steady step");
	else if (judges_step(step) && !step->waits_for_requests &&
		 may_exceed(gate, step->ratio, step->doubt))
		conclude(gate, GATE_UNDECIDED, "Record for longer, or raise --fail-above.",
			 "the steps are too few or too noisy to rule out a slowdown of %g%%",
			 100 * gate->limit);
	else
		conclude(gate, GATE_PASSED, "",
			 "no slowdown above %g%% in %sa kernel with %g%% of the run or more",
			 100 * gate->limit, judges_step(step) ? "the step, or in " : "",
			 100 * gate->min_share);
	return gate->outcome == GATE_UNDECIDED ? NULL : warn_of_gaps(gate, diff, &census);
}
