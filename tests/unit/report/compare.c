/* What diff, its gate and trend make of recordings with known contents. */
#include <math.h>

#include "report/compare/diff/diff_output.h"
#include "report/compare/diff/line_map.h"
#include "report/compare/diff/shifts.h"
#include "report/compare/trend/trend.h"
#include "tests/support/child.h"
#include "tests/support/made_run.h"

#define KERNELS(...)                                                                               \
	.kernels = (const struct made_kernel[])                                                    \
	{                                                                                          \
		__VA_ARGS__,                                                                       \
		{                                                                                  \
			NULL                                                                       \
		}                                                                                  \
	}
#define STEADY(name, count, ns, ...)                                                               \
	{                                                                                          \
		name, .launches = count, .mean_ns = ns, .spread = 0.03, __VA_ARGS__                \
	}
#define WRITE(path, ...) assert_ok(made_run_write(&(struct made_run){ __VA_ARGS__ }, path, &seed))

static uint64_t seed = 2;
static struct filter filter;
static struct diff diff;
static struct gate gate;
static struct trend trend;

static void end(void)
{
	diff_deinit(&diff);
	trend_deinit(&trend);
	filter_deinit(&filter);
	leave_scratch_folder();
}

TestSuite(compare, .init = enter_scratch_folder, .fini = end);

static enum gate_outcome compare_with_limit(double limit)
{
	diff_deinit(&diff);
	assert_ok(diff_init(&diff, &(struct diff_request){ { "before", "after" }, &filter }));
	assert_ok(shifts_find(&diff));
	gate = (struct gate){ limit, 0.01 };
	assert_ok(gate_decide(&gate, &diff));
	return gate.outcome;
}

static enum gate_outcome compare(void)
{
	return compare_with_limit(0.1);
}

/* As in "a slower, b same". */
static void assert_verdicts(const char *expected)
{
	char text[256] = "";
	vec_each(row, &diff.rows)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s %s",
			 *text ? ", " : "", (*row)->key.kernel,
			 diff_verdict_name(&diff, (*row)->verdict));
	cr_assert_str_eq(text, expected);
}

static bool warns_of(const char *words)
{
	table_each(struct profile_warning, warning, &diff.notes.warnings) {
		if (strstr(warning->message, words))
			return true;
	}
	return false;
}

Test(compare, the_quantiles_are_near_those_of_the_tables)
{
	static const double cases[][3] = { { 0.05, 1000, 1.962 },
					   { 0.001, 4, 8.610 },
					   { 0.01, 10, 3.169 },
					   { 0.0001, 20, 4.837 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_assert(fabs(noise_quantile(cases[i][0], cases[i][1]) / cases[i][2] - 1) < 0.03);
}

Test(compare, another_mix_of_shapes_is_no_change)
{
	WRITE("before", KERNELS(STEADY("a", 900, 1e4), STEADY("a", 100, 1e5, .blocks = 10)));
	WRITE("after", KERNELS(STEADY("a", 100, 1e4), STEADY("a", 900, 1e5, .blocks = 10),
			       STEADY("a", 50, 1e6, .blocks = 100)));
	assert_equal(compare(), GATE_PASSED);
	assert_verdicts("a new, a same, a same");
	cr_assert(warns_of("new or resized"));
}

Test(compare, changes_rank_by_the_time_that_they_cost)
{
	WRITE("before", KERNELS(STEADY("same", 100, 9e5), STEADY("small", 100, 2e4),
				STEADY("large", 100, 5e5), STEADY("fast", 100, 1e5),
				STEADY("old", 100, 2e5), STEADY("tiny", 100, 2e3)));
	WRITE("after", KERNELS(STEADY("same", 100, 9e5), STEADY("small", 100, 4e4),
			       STEADY("large", 100, 6e5), STEADY("fast", 100, 5e4),
			       STEADY("young", 100, 3e5), STEADY("tiny", 100, 6e3)));
	assert_equal(compare(), GATE_REGRESSED);
	assert_verdicts(
		"large slower, fast faster, small slower, young new, old gone, tiny slower, same same");
	assert_contains(gate.reason, "large is ");
	assert_equal(compare_with_limit(0.5), GATE_REGRESSED);
	assert_contains(gate.reason, "small is ");
	/* Only tiny is slower by more, and it is below the least share. */
	assert_equal(compare_with_limit(1.5), GATE_PASSED);
}

Test(compare, the_headline_names_the_worst_slowdown_and_not_the_largest_saving)
{
	WRITE("before", KERNELS(STEADY("saved", 100, 9e5), STEADY("worst", 100, 2e5),
				STEADY("steep", 100, 1e4)));
	WRITE("after", KERNELS(STEADY("saved", 100, 3e5), STEADY("worst", 100, 2.5e5),
			       STEADY("steep", 100, 2e4)));
	assert_equal(compare(), GATE_REGRESSED);
	assert_contains(diff_headline(&diff).text, "The worst slowdown is in worst: +2");
}

Test(compare, a_large_change_that_noise_hides_is_unclear)
{
	for (enum side side = 0; side < SIDES; side++) {
		uint64_t same_draws = 3;
		assert_ok(made_run_write(
			&(struct made_run){ KERNELS({ "a", .launches = 12, .spread = 0.9,
						      .mean_ns = side ? 1.87e5 : 1e5 }) },
			side ? "after" : "before", &same_draws));
	}
	assert_equal(compare(), GATE_UNDECIDED);
	assert_verdicts("a unclear");
	cr_assert_str_eq(diff_headline(&diff).text, "Noise may hide a slowdown in a: +87.0%.");
}

Test(compare, a_tuned_launch_is_compared_and_a_larger_problem_is_not)
{
	WRITE("before", KERNELS(STEADY("a", 100, 1e5, .blocks = 64, .threads = 128)));
	WRITE("after", KERNELS(STEADY("a", 100, 1.2e5, .blocks = 32, .threads = 256)));
	assert_equal(compare(), GATE_REGRESSED);
	WRITE("after", KERNELS(STEADY("a", 100, 2e5, .blocks = 128, .threads = 128)));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_verdicts("a resized");
}

Test(compare, shapes_that_are_each_rare_are_compared_together)
{
	struct made_kernel kernels[301] = { 0 };
	for (enum side side = 0; side < SIDES; side++) {
		for (int i = 0; i < 300; i++)
			kernels[i] = (struct made_kernel)STEADY(
				"a", 3, (300 + i) * (side ? 120 : 100), .blocks = 300 + i);
		WRITE(side ? "after" : "before", .kernels = kernels);
	}
	assert_equal(compare(), GATE_REGRESSED);
	assert_verdicts("a slower");
	assert_equal(diff.rows.items[0]->shape_count, 300);
}

Test(compare, a_few_outliers_hide_no_slowdown_and_many_are_one)
{
	WRITE("before", KERNELS(STEADY("a", 400, 1e5, .outlier_chance = 0.004)));
	WRITE("after", KERNELS(STEADY("a", 400, 1.2e5)));
	assert_equal(compare(), GATE_REGRESSED);
	cr_assert(diff.rows.items[0]->is_capped);
	WRITE("after", KERNELS(STEADY("a", 4000, 1e5, .outlier_chance = 0.05)));
	assert_equal(compare(), GATE_REGRESSED);
	cr_assert(!diff.rows.items[0]->is_capped);
}

Test(compare, long_and_short_jobs_of_one_shape_in_a_fixed_mix_are_no_noise)
{
	WRITE("before", KERNELS(STEADY("a", 30, 9e4), STEADY("a", 30, 1e4)));
	WRITE("after", KERNELS(STEADY("a", 60, 9e4), STEADY("a", 60, 1e4)));
	assert_equal(compare(), GATE_PASSED);
	WRITE("after", KERNELS(STEADY("a", 30, 11e4), STEADY("a", 30, 1e4)));
	assert_equal(compare(), GATE_REGRESSED);
	WRITE("after", KERNELS(STEADY("a", 38, 9e4), STEADY("a", 22, 1e4)));
	assert_equal(compare(), GATE_UNDECIDED);
}

Test(compare, the_gate_passes_nothing_that_it_cannot_judge)
{
	WRITE("before", KERNELS(STEADY("a", 3, 1e6), STEADY("b", 100, 1e4)));
	WRITE("after", KERNELS(STEADY("a", 3, 1e6), STEADY("b", 100, 1e4)));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_contains(gate.reason, "too little data");
	WRITE("after", KERNELS(STEADY("c", 100, 1e6), STEADY("b", 100, 1e4)));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_contains(gate.reason, "nothing to compare");
	WRITE("before", KERNELS({ "a", .launches = 20, .mean_ns = 1e5, .spread = 0.8 }));
	output_of("cp before after");
	assert_equal(compare(), GATE_UNDECIDED);
	WRITE("before", KERNELS(STEADY("a", 100, 1e5)));
	WRITE("after", .gpu = "Slower GPU", KERNELS(STEADY("a", 100, 2e5)));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_contains(gate.reason, "different GPU models");
	assert_verdicts("a slower");
}

Test(compare, a_start_up_kernel_or_a_collective_does_not_stop_the_gate)
{
	WRITE("before", KERNELS(STEADY("a", 100, 1e5), STEADY("init", 1, 5e5),
				STEADY("ncclDevKernel_AllReduce", 100, 1e5)));
	WRITE("after", KERNELS(STEADY("a", 100, 1e5), STEADY("init", 1, 9e5),
			       STEADY("ncclDevKernel_AllReduce", 100, 2e5)));
	assert_equal(compare(), GATE_PASSED);
	cr_assert(warns_of("too few launches") && warns_of("wait for other ranks"));
	assert_equal(compare_with_limit(0), GATE_PASSED);
	cr_assert(warns_of("less than 4%"));
}

Test(compare, what_differs_between_the_runs_is_named)
{
	WRITE("before", .driver = 12040, .pc_interval = 2048, KERNELS(STEADY("a", 100, 1e5)));
	WRITE("after", .driver = 12080, .pc_interval = 4096, .library = "/opt/libblas.so.2",
	      KERNELS(STEADY("a", 100, 1e5)));
	assert_equal(compare(), GATE_PASSED);
	AUTO_FREE char *text = json_dumps(diff.differences, JSON_COMPACT);
	assert_equal(json_array_size(diff.differences), 3);
	assert_contains(text, "\"before\":\"for CUDA 12.4\",\"after\":\"for CUDA 12.8\"");
	assert_contains(text, "\"--pc-interval\",\"before\":\"2048\",\"after\":\"4096\"");
	assert_contains(text, "\"after\":\"libblas.so.2, build 01234567\"");
}

Test(compare, under_keeps_one_caller_of_a_shared_kernel)
{
	WRITE("before", KERNELS(STEADY("a", 900, 1e5, .callers = { "x" }),
				STEADY("a", 900, 1e5, .callers = { "y" })));
	WRITE("after", KERNELS(STEADY("a", 900, 1e5, .callers = { "x" }),
			       STEADY("a", 900, 1.3e5, .callers = { "y" })));
	assert_ok(filter_set(&filter, "under", "^y$"));
	assert_equal(compare(), GATE_REGRESSED);
	cr_assert(fabs(diff.rows.items[0]->ratio - 1.3) < 0.01);
	filter_deinit(&filter);
	filter = (struct filter){ 0 };
	assert_ok(filter_set(&filter, "under", "^x$"));
	assert_equal(compare(), GATE_PASSED);
}

Test(compare, without_times_samples_count_per_launch_and_per_interval)
{
	WRITE("before", .is_untimed = true, .pc_interval = 2048,
	      KERNELS({ "a", .launches = 2000, .samples = 80000 }));
	WRITE("after", .is_untimed = true, .pc_interval = 4096,
	      KERNELS({ "a", .launches = 4000, .samples = 80000 }));
	assert_equal(compare(), GATE_PASSED);
	WRITE("after", .is_untimed = true, .pc_interval = 2048,
	      KERNELS({ "a", .launches = 1660, .samples = 80000 }));
	assert_equal(compare(), GATE_REGRESSED);
}

/* When a routine gets cheaper, the share of its caller grows by more than the routine's falls. */
Test(compare, with_samples_alone_what_got_cheaper_stands_out)
{
	WRITE("before", KERNELS({ "main", .samples = 60000 }, { "divide", .samples = 30000 },
				{ "root", .samples = 10000 }));
	WRITE("after", KERNELS({ "main", .samples = 50000 }, { "divide", .samples = 3000 },
			       { "root", .samples = 2000 }));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_verdicts("divide fewer, root fewer, main unclear");
	WRITE("after", KERNELS({ "main", .samples = 120000 }, { "divide", .samples = 60000 },
			       { "root", .samples = 20000 }));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_verdicts("main unclear, divide unclear, root unclear");
}

Test(compare, picking_a_kernel_does_not_hide_its_change_in_samples)
{
	WRITE("before", KERNELS({ "main", .samples = 60000 }, { "divide", .samples = 30000 }));
	WRITE("after", KERNELS({ "main", .samples = 60000 }, { "divide", .samples = 3000 }));
	assert_ok(filter_set(&filter, "kernel", "divide"));
	assert_equal(compare(), GATE_UNDECIDED);
	assert_verdicts("divide fewer");
}

Test(compare, the_stall_that_grew_is_the_shift)
{
	WRITE("before", KERNELS(STEADY("a", 100, 1e5, .samples = 10000, .barrier_samples = 1000)));
	WRITE("after", KERNELS(STEADY("a", 100, 1.5e5, .samples = 15000, .barrier_samples = 6000)));
	assert_equal(compare(), GATE_REGRESSED);
	const struct shift *stalls = diff.rows.items[0]->kernel->stalls.items;
	cr_assert_str_eq(stalls[0].name, "barrier");
	cr_assert(fabs(stalls[0].change - 0.5) < 0.02 && stalls[1].change == 0);
}

Test(compare, a_rebuild_loses_no_line)
{
	static const char then[] = "a\n}\nx / y\n}\nb", now[] = "// new\n\ta\r\n}\nx * z\n}\n\nb\n";
	AUTO_VEC line_map map = { 0 };
	assert_ok(line_map_make(&(struct source_file){ then, strlen(then) },
				&(struct source_file){ now, strlen(now) }, &map));
	cr_assert_arr_eq(map.items, ((uint32_t[]){ 0, 2, 3, 4, 5, 7 }), 6 * sizeof(uint32_t));
}

Test(compare, a_removed_line_does_not_become_its_neighbour)
{
	static const char then[] = "a\nx / y\n}\nb\nc / d\ne\n}\nf", now[] = "a\n}\nb\ne\nnew\n}\n";
	AUTO_VEC line_map map = { 0 };
	assert_ok(line_map_make(&(struct source_file){ then, strlen(then) },
				&(struct source_file){ now, strlen(now) }, &map));
	cr_assert_arr_eq(map.items, ((uint32_t[]){ 0, 1, 0, 2, 3, 0, 4, 6, 0 }),
			 9 * sizeof(uint32_t));
}

/* Each letter is a line, and _ a blank one. `expected` has a digit for each old line. */
static void assert_lines_move(const char *then, const char *now, const char *expected)
{
	char texts[SIDES][32] = { 0 }, numbers[16] = "";
	struct source_file files[SIDES];
	for (enum side side = 0; side < SIDES; side++) {
		size_t size = 0;
		for (const char *letter = side ? now : then; *letter; letter++) {
			texts[side][size++] = (char)(*letter == '_' ? ' ' : *letter);
			texts[side][size++] = '\n';
		}
		files[side] = (struct source_file){ texts[side], size };
	}
	AUTO_VEC line_map map = { 0 };
	assert_ok(line_map_make(&files[0], &files[1], &map));
	for (size_t line = 1; line < map.count; line++)
		numbers[line - 1] = (char)('0' + map.items[line]);
	cr_assert_str_eq(numbers, expected);
}

Test(compare, a_repeated_line_is_followed_by_its_neighbours)
{
	assert_lines_move("axSbS", "aSbScS", "10234");
	assert_lines_move("abScS", "baScS", "21345");
	assert_lines_move("aSb_S", "a_SbS", "13405");
	assert_lines_move("aSbS", "bSaS", "3412");
	assert_lines_move("a_SbS", "aS_bS", "10245");
	assert_lines_move("aS", "", "00");
	assert_lines_move("", "aS", "");
}

Test(compare, commands_that_differ_only_far_along_differ)
{
	char command[2048];
	for (enum side side = 0; side < SIDES; side++) {
		snprintf(command, sizeof(command), "train %02000d", side);
		WRITE(side ? "after" : "before", .command = command,
		      KERNELS(STEADY("a", 100, 1e5)));
	}
	assert_equal(compare(), GATE_PASSED);
	assert_equal(json_array_size(diff.differences), 1);
}

Test(compare, a_trend_goes_by_date_and_keeps_models_apart)
{
	const char *paths[] = { "7", "6", "5", "4", "3", "2", "1", "0", NULL };
	for (int i = 0; i < 8; i++)
		WRITE(paths[7 - i], .started = paths[7 - i], .gpu = i % 2 ? "B" : "A",
		      KERNELS(STEADY("a", 100, i == 7 ? 3.6e5 : 1e5 + i % 2 * 2e5)));
	assert_ok(trend_init(&trend, paths, &filter, 0));
	assert_equal(trend.series.count, 2);
	cr_assert_str_eq(trend.series.items[0]->key.model, "B");
	assert_equal(trend.series.items[0]->regression->run, 7);
	cr_assert(!trend.series.items[1]->regression);
}

Test(compare, a_trend_drops_a_kernel_that_is_gone_and_says_what_it_cannot_judge)
{
	const char *paths[] = { "0", "1", "2", "3", "4", NULL };
	for (int i = 0; i < 5; i++)
		WRITE(paths[i], .started = paths[i],
		      KERNELS(STEADY("a", 100, 1e5),
			      STEADY(i == 4 ? "young" : "old", 100, i == 3 ? 2e5 : 1e5)));
	assert_ok(trend_init(&trend, paths, &filter, 0));
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");
	trend_print(&trend, out);
	fclose(out);
	assert_contains(text, "none is slower");
	assert_contains(text, "1 not judged");

	trend_deinit(&trend);
	assert_ok(filter_set(&filter, "kernel", "old"));
	assert_ok(trend_init(&trend, paths, &filter, 0));
	assert_equal(trend.series.count, 1);
	cr_assert(!trend.series.items[0]->regression);
}
