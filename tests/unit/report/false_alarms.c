/*
 * How often diff and trend cry wolf, and how often they miss a slowdown of 20%, under several kinds
 * of noise. `make false-alarms` runs many more rounds, and prints the counts.
 */
#include "base/text.h"
#include "report/compare/diff/gate.h"
#include "report/compare/trend/trend.h"
#include "tests/support/child.h"
#include "tests/support/made_job.h"
#include "tests/support/made_run.h"

TestSuite(false_alarms, .init = enter_scratch_folder, .fini = leave_scratch_folder);

enum {
	KERNELS = 10,
	NIGHTS = 12,
};

static const struct noise {
	const char *name;
	struct made_kernel kernel;
	double run_spread;
	bool is_clear; /* enough for a slowdown of 20% always to show */
} noises[] = {
	{ "launches 5%", { .launches = 300, .spread = 0.05 }, 0, true },
	{ "launches 30%", { .launches = 1000, .spread = 0.3 }, 0, true },
	{ "12 launches, 2%", { .launches = 12, .spread = 0.02 }, 0, true },
	{ "drift 2%", { .launches = 300, .spread = 0.05, .drift = 0.02 } },
	{ "runs 0.5%", { .launches = 300, .spread = 0.05 }, 0.005, true },
	{ "runs 1%", { .launches = 300, .spread = 0.05 }, 0.01, true },
	{ "12 launches, 30%", { .launches = 12, .spread = 0.3 } },
	{ "drift 5%", { .launches = 300, .spread = 0.05, .drift = 0.05 } },
	{ "random mix", { .launches = 300, .spread = 0.05, .outlier_chance = 0.3 } },
	{ "outliers", { .launches = 1000, .spread = 0.05, .outlier_chance = 0.001 } },
};

static uint64_t seed = 8;

static unsigned rounds(void)
{
	uint64_t count;
	return text_parse_uint(getenv("COMPARE_ROUNDS") ?: "", &count) ? (unsigned)count : 3;
}

/* The first kernel, which `factor` slows down, has a third of the time. */
static void write_run(const struct noise *noise, const char *path, double factor)
{
	static const char *const names[KERNELS] = {
		"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"
	};
	struct made_kernel kernels[KERNELS + 1] = { 0 };
	for (int i = 0; i < KERNELS; i++) {
		kernels[i] = noise->kernel;
		kernels[i].symbol = names[i];
		kernels[i].mean_ns = 1e5 / (i + 1) * (i ? 1 : factor);
	}
	assert_ok(made_run_write(
		&(struct made_run){ .spread = noise->run_spread, .kernels = kernels }, path,
		&seed));
}

struct finding {
	bool has_change, is_first_slower, has_step_changed;
	enum gate_outcome outcome;
};

static struct finding compare(const char *before, const char *after)
{
	CLEANUP(diff_deinit) struct diff diff;
	assert_ok(diff_init(&diff,
			    &(struct diff_request){ { before, after }, &(struct filter){ 0 } }));
	struct gate gate = { 0.1, 0.01 };
	assert_ok(gate_decide(&gate, &diff));
	const struct diff_row *top = diff.rows.items[0];
	return (struct finding){ diff_row_is_significant(top),
				 top->verdict == VERDICT_SLOWER && *top->key.kernel == 'a',
				 verdict_is_significant(diff.step.verdict), gate.outcome };
}

Test(false_alarms, of_diff)
{
	for (const struct noise *noise = noises; noise < noises + ARRAY_SIZE(noises); noise++) {
		unsigned alarms = 0, found = 0, same[3] = { 0 }, slower[3] = { 0 };
		for (unsigned round = 0; round < rounds(); round++) {
			write_run(noise, "before", 1);
			write_run(noise, "again", 1);
			write_run(noise, "slower", 1.2);
			struct finding finding = compare("before", "again");
			alarms += finding.has_change;
			same[finding.outcome]++;
			finding = compare("before", "slower");
			found += finding.is_first_slower;
			slower[finding.outcome]++;
		}
		if (getenv("COMPARE_ROUNDS"))
			printf("diff, %-17s of %u like pairs, %u alarm, %u trip, %u undecided; of slowdowns, %u rank first, %u trip, %u pass\n",
			       noise->name, rounds(), alarms, same[GATE_REGRESSED],
			       same[GATE_UNDECIDED], found, slower[GATE_REGRESSED],
			       slower[GATE_PASSED]);
		cr_expect(alarms <= rounds() / 20, "%s: %u alarms", noise->name, alarms);
		cr_expect(!slower[GATE_PASSED], "%s", noise->name);
		if (noise->is_clear)
			cr_expect(found == rounds() && slower[GATE_REGRESSED] == rounds() &&
					  !same[GATE_REGRESSED],
				  "%s", noise->name);
	}
}

Test(false_alarms, of_steps)
{
	static const struct {
		struct made_job job;
		bool is_clear;
	} jobs[] = {
		{ { 2, 200, .label = "steps 5%", .step_spread = 0.05 }, true },
		{ { 2, 200, .label = "steps 20%", .step_spread = 0.2 } },
		{ { 2, 6, .label = "6 steps, 2%", .step_spread = 0.02 } },
		{ { 2, 12, .label = "12 steps, 20%", .step_spread = 0.2 } },
		{ { 2, 200, .label = "runs 1%", .step_spread = 0.05, .run_spread = 0.01 }, true },
		{ { 2, 200, .label = "runs 2%", .step_spread = 0.05, .run_spread = 0.02 } },
	};
	unsigned count = MAX(rounds() / 3, 1);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		struct made_job job = jobs[i].job, slowed = job;
		slowed.loader_ns = 2e6;
		unsigned alarms = 0, same[3] = { 0 }, slower[3] = { 0 };
		for (unsigned round = 0; round < count; round++) {
			assert_ok(made_job_write(&job, "before", &seed));
			assert_ok(made_job_write(&job, "again", &seed));
			assert_ok(made_job_write(&slowed, "slower", &seed));
			struct finding finding = compare("before", "again");
			alarms += finding.has_step_changed;
			same[finding.outcome]++;
			slower[compare("before", "slower").outcome]++;
		}
		if (getenv("COMPARE_ROUNDS"))
			printf("step, %-17s of %u like pairs, %u alarm, %u trip, %u undecided; of slowdowns, %u trip, %u pass\n",
			       job.label, count, alarms, same[GATE_REGRESSED], same[GATE_UNDECIDED],
			       slower[GATE_REGRESSED], slower[GATE_PASSED]);
		cr_expect(same[GATE_REGRESSED] <= count / 200, "%s", job.label);
		cr_expect(slower[GATE_PASSED] <= count / 100, "%s", job.label);
		cr_expect(!jobs[i].is_clear || slower[GATE_REGRESSED] == count, "%s", job.label);
	}
}

/* Gives how many series have a jump, and whether the first kernel's has regressed. */
static size_t follow(const char *const *paths, bool *has_regressed_ret)
{
	CLEANUP(trend_deinit) struct trend trend;
	assert_ok(trend_init(&trend, paths, &(struct filter){ 0 }, 0));
	size_t jumps = 0;
	vec_each(series, &trend.series) {
		vec_each(point, &(*series)->points)
			jumps += point->jump != JUMP_NONE;
	}
	const struct trend_series *top = trend.series.items[0];
	*has_regressed_ret = top->regression && *top->key.kernel == 'a';
	return jumps;
}

Test(false_alarms, of_trend)
{
	static const double spreads[] = { 0, 0.01, 0.02, 0.05 };
	const char *paths[NIGHTS + 2] = { "1", "2", "3", "4",  "5",  "6",
					  "7", "8", "9", "10", "11", "12" };
	unsigned count = MAX(rounds() / 3, 1);
	for (size_t i = 0; i < ARRAY_SIZE(spreads); i++) {
		struct noise noise = { "", { .launches = 100, .spread = 0.05 }, spreads[i] };
		unsigned alarms = 0, found = 0, found_early = 0;
		for (unsigned round = 0; round < count; round++) {
			for (size_t night = 0; night < NIGHTS; night++)
				write_run(&noise, paths[night], 1);
			bool has_regressed;
			paths[NIGHTS] = NULL;
			alarms += follow(paths, &has_regressed) > 0;
			write_run(&noise, paths[NIGHTS] = "slower", 1.2);
			(void)follow(paths, &has_regressed);
			found += has_regressed;
			(void)follow((const char *[]){ "1", "2", "3", "slower", NULL },
				     &has_regressed);
			found_early += has_regressed;
		}
		if (getenv("COMPARE_ROUNDS"))
			printf("trend, runs %.0f%%: of %u histories of %d runs, %u have a false jump; %u flag a slowdown in the next, and %u as the fourth\n",
			       100 * spreads[i], count, NIGHTS, alarms, found, found_early);
		cr_expect(alarms <= count / 5, "%u alarms", alarms);
		cr_expect(spreads[i] > 0.01 || found == count, "%u found", found);
	}
}
