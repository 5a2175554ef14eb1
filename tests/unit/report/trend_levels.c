/* What trend makes of series with known courses. */
#include <math.h>

#include "base/random.h"
#include "report/compare/trend/trend.h"
#include "tests/support/child.h"

#define COURSE(...) (double[]){ __VA_ARGS__ }, ARRAY_SIZE(((double[]){ __VA_ARGS__ }))

enum {
	MOST_RUNS = 60
};

static struct trend_point points[MOST_RUNS];
static uint64_t seed = 5;

/* A change of sign stands for a kernel that was resized. `jitter` is the most it is off. */
static struct trend_series judged(const double *factors, size_t count, double jitter)
{
	for (size_t i = 0; i < count; i++) {
		double off = jitter * ((double)(random_next(&seed) % 2001) / 1000 - 1);
		points[i] = (struct trend_point){
			i,
			{ 1e5 * fabs(factors[i]) * (1 + off), 0, 99 },
		};
		if (i && factors[i] * factors[i - 1] < 0)
			points[i].jump = JUMP_RESIZED;
	}
	struct trend_series series = { .points = { points, count } };
	assert_ok(trend_judge(&series, noise_chance(0.1, 10)));
	return series;
}

/* One letter for each run: . for no jump, and else S(lower), F(aster) or R(esized). */
static void assert_course(const double *factors, size_t count, const char *expected,
			  enum trend_verdict verdict, size_t slower_since)
{
	for (int round = 0; round < 20; round++) {
		struct trend_series series = judged(factors, count, round ? 0.01 : 0);
		char jumps[MOST_RUNS + 1] = "";
		vec_each(point, &series.points)
			jumps[point->run] = ".SFR"[point->jump];
		cr_assert_str_eq(jumps, expected);
		assert_equal(series.verdict, verdict);
		assert_equal(series.regression ? series.regression->run : 0, slower_since);
	}
}

Test(trend_levels, a_jump_is_found_wherever_it_lies)
{
	assert_course(COURSE(1, 1.3, 1.3), ".S.", TREND_SLOWER, 1);
	assert_course(COURSE(1, 1, 1.3), "..S", TREND_SLOWER, 2);
	assert_course(COURSE(1, 1, 1, 1.2, 1.2, 1.2), "...S..", TREND_SLOWER, 3);
	assert_course(COURSE(1, 1, 1, 1, 1.3, 1.6), "....SS", TREND_SLOWER, 4);
	assert_course(COURSE(1, 1, 1, 0.7, 0.7, 1), "...F.S", TREND_SLOWER, 5);
}

Test(trend_levels, a_slow_first_run_hides_no_later_jump)
{
	for (int round = 0; round < 20; round++) {
		struct trend_series series =
			judged(COURSE(1.15, 1, 1, 1, 1.3, 1.3), round ? 0.01 : 0);
		assert_equal(series.verdict, TREND_SLOWER);
		assert_equal(series.regression->run, 4);
		cr_assert(fabs(series.regression->baseline / 1e5 - 1) < 0.01);
	}
}

Test(trend_levels, a_creep_is_set_against_its_start)
{
	double factors[MOST_RUNS];
	for (size_t i = 0; i < MOST_RUNS; i++)
		factors[i] = pow(1.51, (double)i / (MOST_RUNS - 1));
	for (int round = 0; round < 20; round++) {
		struct trend_series series = judged(factors, MOST_RUNS, 0.002 * round);
		assert_equal(series.verdict, TREND_SLOWER);
		cr_assert(series.regression->baseline < 1.07e5 && series.regression->run < 30);
	}
}

Test(trend_levels, a_stray_run_is_no_baseline)
{
	assert_course(COURSE(1, 1, 1, 1, 0.5, 1, 1, 1), "....F...", TREND_SAME, 0);
	assert_course(COURSE(1, 1, 1, 1, 0.5, 1), "....F.", TREND_SAME, 0);
	assert_course(COURSE(1, 1, 1, 1, 1.3, 1, 1), "....S..", TREND_SAME, 0);
	struct trend_series series = judged(COURSE(1, 1, 1, 1, 0.5, 1.3), 0);
	cr_assert(fabs(series.regression->baseline / 1e5 - 1) < 0.01);
}

Test(trend_levels, a_slowdown_that_was_mended_is_over)
{
	assert_course(COURSE(1, 1, 1, 1.3, 1.3, 1, 1), "...S.F.", TREND_SAME, 0);
}

Test(trend_levels, what_cannot_be_judged_gets_no_all_clear)
{
	assert_course(COURSE(1, 1.12, 0.91, 1.08, 0.95, 1.2), "......", TREND_TOO_NOISY, 0);
	assert_course(COURSE(1, 1.3, 1.7), "...", TREND_TOO_NOISY, 0);
	assert_course(COURSE(1, 1.5), "..", TREND_TOO_FEW, 0);
	assert_course(COURSE(1, 1, 1), "...", TREND_SAME, 0);
}

Test(trend_levels, a_resized_kernel_starts_anew)
{
	assert_course(COURSE(1, 1, 1, -2), "...R", TREND_TOO_FEW, 0);
	assert_course(COURSE(1, 1, 1, -2, -2, -2.5), "...R.S", TREND_SLOWER, 5);
}
