/* diff and trend, on recordings of the simulated driver. */
#include <math.h>

#include "tests/system/harness.h"

static void begin(void)
{
	harness_init();
	setenv("WORKLOAD", built("tests/server"), true);
}

TestSuite(compare, .init = begin, .fini = leave_scratch_folder, .timeout = 120);

static json_t *diff(const char *arguments, int status)
{
	return json_of(
		expect_status(run("\"$GPUSAMPLE\" diff --json %s", arguments), status).output);
}

static const json_t *row_of(const json_t *result, size_t index)
{
	return json_array_get(json_object_get(result, "rows"), index);
}

static void assert_no_change(const char *runs)
{
	const json_t *rows = json_object_get(diff(format("%s --fail-above 10", runs), 0), "rows"),
		     *row;
	assert_equal(json_array_size(rows), 3);
	size_t index;
	json_array_foreach(rows, index, row) {
		cr_assert(json_is_false(json_object_get(row, "significant")));
		cr_assert_str_eq(text_at(row, "verdict"), "same");
		assert_equal(json_array_size(value_at(row, "lines")), 0);
		assert_equal(json_array_size(value_at(row, "stalls")), 0);
	}
}

Test(compare, two_runs_of_one_workload_show_no_change_nor_does_doubled_traffic)
{
	record_workload("-o a.data", "pause:1000 serve:400");
	record_workload("-o b.data", "seed:2 pause:1000 serve:400");
	record_workload("-o doubled.data", "seed:3 serve:400");
	assert_no_change("a.data b.data");
	assert_no_change("a.data doubled.data");
	assert_no_change("doubled.data a.data");
	const char *table = output_of("\"$GPUSAMPLE\" diff a.data doubled.data");
	assert_contains(table, "No kernel's speed changed");
	assert_contains(table, "200 -> 400");
}

Test(compare, phases_of_long_and_short_launches_are_no_noise)
{
	setenv("WORKLOAD", built("tests/workload"), true);
	record_workload("-o a.data", "alternate:50 sync sleep:300 trickle:20 sync");
	record_workload("-o b.data", "alternate:100 sync trickle:40 sync");
	diff("a.data b.data --fail-above 10", 0);
}

Test(compare, a_slowdown_on_a_saturated_gpu_ranks_first_and_trips_the_gate)
{
	record_workload("-o a.data", "serve:500");
	record_workload("-o b.data", "seed:2 slow:20 serve:500");
	const json_t *result = diff("a.data b.data --fail-above 10", 3), *row = row_of(result, 0);
	cr_assert_str_eq(text_at(row, "name"), "void multiply<float>(int, float*)");
	cr_assert_str_eq(text_at(row, "shape"), "<<<32,128>>>");
	cr_assert(json_is_true(json_object_get(row, "significant")));
	cr_assert(fabs((double)number_at(row, "before") / 200e3 - 1) < 0.01);
	cr_assert(fabs((double)number_at(row, "after") / 240e3 - 1) < 0.01);
	cr_assert(json_is_false(json_object_get(row_of(result, 1), "significant")));

	struct outcome gated = expect_status(
		run("\"$GPUSAMPLE\" diff a.data b.data --fail-above 10%% -o diff.html"), 3);
	assert_contains(gated.errors, "Regression: multiply");
	assert_contains(read_text("diff.html"), "site_small");
	diff("a.data b.data", 0);
	diff("a.data b.data --fail-above 25", 0);
	diff("b.data a.data --fail-above 10", 0);
	diff("a.data b.data --fail-above 10 --kernel reduce", 0);
	diff("a.data b.data --fail-above 10 --under site_small", 3);
	assert_equal(number_at(diff("a.data b.data --min-share 50", 0), "left_out"), 1);
}

Test(compare, a_rebuild_moves_only_the_line_that_was_added)
{
	record_workload("-o a.data", "serve:300");
	setenv("WORKLOAD", built("tests/rebuilt/server"), true);
	record_workload("-o b.data", "serve:300");
	assert_equal(json_array_size(value_at(row_of(diff("a.data b.data --kernel multiply", 0), 0),
					      "lines")),
		     0);
	const char *table = output_of("\"$GPUSAMPLE\" diff a.data b.data");
	assert_contains(table, "Binary          server, build ");
	assert_contains(table, "values[steps] = 0;");
	assert_contains(table, "barrier");
	assert_lacks(table, "gone");
	assert_contains(output_of("\"$GPUSAMPLE\" diff b.data a.data"), " (removed)\n");
}

Test(compare, a_gate_without_a_sound_comparison_fails_with_status_1)
{
	record_workload("-o few.data", "serve:3");
	record_workload("", "serve:100");
	output_of("cp gpusample.data a.data");
	output_of("python3 -c \"import sqlite3; db = sqlite3.connect('gpusample.data'); "
		  "db.execute('UPDATE gpu SET name = ?', ['Another GPU']); db.commit()\"");
	static const char *const cases[][2] = {
		{ "a.data few.data", "too little data" },
		{ "a.data gpusample.data", "different GPU models" },
		{ "a.data \"$FIXTURES/format-1.data\"", "nothing to compare" },
		{ "a.data a.data --kernel absent", "nothing to compare" },
		{ "a.data a.data --min-share 99", "nothing to compare" },
		{ "a.data absent.data", "absent.data" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_contains(
			expect_status(run("\"$GPUSAMPLE\" diff %s --fail-above 10", cases[i][0]), 1)
				.errors,
			cases[i][1]);
	const char *table = output_of("\"$GPUSAMPLE\" diff a.data gpusample.data");
	cr_assert(strstr(table, "Another GPU") < strstr(table, "Time per launch"));
	assert_contains(table, "Another GPU");
}

Test(compare, imported_tables_are_compared_by_samples)
{
	for (int i = 0; i < 2; i++) {
		write_text("table", format("function pc_offset stall_reason samples\n"
					   "solve 0 wait 50000\ndivide 0 wait %d\n",
					   i ? 3000 : 30000));
		output_of("\"$GPUSAMPLE\" import table -o %d.data", i);
	}
	const json_t *row = row_of(diff("0.data 1.data", 0), 0);
	cr_assert_str_eq(text_at(row, "name"), "divide");
	assert_equal(number_at(row, "before"), 30000);
	assert_equal(number_at(row, "after"), 3000);
	cr_assert(json_is_null(json_object_get(row, "launches_after")));
	assert_contains(
		expect_status(run("\"$GPUSAMPLE\" diff 0.data 1.data --metric time"), 1).errors,
		"kernel times");
	assert_contains(expect_status(run("\"$GPUSAMPLE\" trend 0.data 1.data"), 1).errors,
			"kernel times");
}

Test(compare, a_trend_names_the_run_that_brought_a_slowdown)
{
	for (int i = 1; i <= 5; i++)
		record_workload(format("--pc-sampling off -o runs/%d.data --label v%d", i, i),
				format("seed:%d slow:%d serve:60", i, i == 5 ? 20 : 0));
	const char *text = output_of("\"$GPUSAMPLE\" trend runs/*.data");
	assert_contains(text, "5 runs, 3 series: 1 slower");
	assert_contains(text, "<<<32,128>>>");
	assert_contains(text, "since v5");
	cr_assert(remove("gpusample-trend.html") == 0);
	const json_t *series = json_array_get(
		json_object_get(json_of(output_of("\"$GPUSAMPLE\" trend runs/*.data --json")),
				"series"),
		0);
	assert_equal(number_at(series, "slower_since"), 4);
	cr_assert(access("gpusample-trend.html", F_OK) != 0);
	assert_contains(output_of("\"$GPUSAMPLE\" trend runs/[1-4].data"), "none is slower");
	assert_contains(expect_status(run("\"$GPUSAMPLE\" trend runs"), 0).errors,
			"A folder is one run");
}

static const json_t *first_of(const json_t *step, const char *breakdown)
{
	return json_array_get(value_at(step, breakdown), 0);
}

/* The host of the healthy job runs ahead of its GPU, so a busy machine does not slow it. */
Test(compare, four_regressions_of_eight_ranks_trip_the_gate_and_are_explained)
{
	static const struct {
		const char *knobs, *rank, *caller;
	} cases[] = {
		{ "late=5 late_loader=74500", "rank 5", "load_batch" },
		{ "loader=74000", "[every rank]", "load_batch" },
		{ "reduce=25000", "[communication]", "reduce_gradients" },
		{ "late=5 slower=28", "rank 5" },
	};
	/* A step of 50 ms is long beside the delays of a busy machine. */
	const char *job = "ranks=8 steps=30 compute=45000 reduce=5000";
	require_root();
	setenv("WORKLOAD", built("tests/training"), true);
	record_workload("--pc-sampling off --stacks all -o healthy.data", job);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (!cases[i].caller)
			setenv("SIM_NVML", "throttled=5,mhz=780", true);
		record_workload("--pc-sampling off --stacks all",
				format("%s %s", job, cases[i].knobs));
		const json_t *step =
			value_at(diff("healthy.data gpusample.data --fail-above 10", 3), "step");
		cr_assert_str_eq(text_at(first_of(step, "ranks"), "name"), cases[i].rank);
		if (cases[i].caller)
			cr_assert_str_eq(text_at(first_of(step, "callers"), "name"),
					 cases[i].caller);
	}
	const char *table = output_of("\"$GPUSAMPLE\" diff healthy.data gpusample.data");
	assert_contains(table, "1,000 MHz -> 780 MHz on rank 5");
	assert_contains(table, "By kernel, on rank 5:");
	const json_t *step = value_at(diff("gpusample.data --rank 5 --fail-above 10", 3), "step");
	cr_assert_str_eq(text_at(first_of(step, "kernels"), "name"), "gemm");
	diff("healthy.data --rank 5 --fail-above 10", 0);
	step = value_at(diff("healthy.data gpusample.data --step cross_entropy", 0), "step");
	cr_assert(fabs(real_at(step, "before_ms") / 50 - 1) < 0.05);
	assert_contains(
		expect_status(run("\"$GPUSAMPLE\" trend healthy.data --step absent"), 1).errors,
		"matches --step");
}

Test(compare, wrong_usage_is_refused_with_the_reason)
{
	static const char *const cases[][2] = {
		{ "diff a", "two runs" },
		{ "diff --rank 1", "one run and --rank" },
		{ "trend a --step b --kernel c", "leave the step out" },
		{ "diff a b c", "two runs" },
		{ "diff a b --fail-above -5", "percentage" },
		{ "diff a b --fail-above nan", "percentage" },
		{ "diff a b --min-share ''", "percentage" },
		{ "diff a b --metric launches", "time or samples" },
		{ "diff a b --json -o -", "standard output" },
		{ "trend", "takes the runs" },
		{ "export --format svg", "folded, pprof, speedscope or trace" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_contains(expect_status(run("\"$GPUSAMPLE\" %s", cases[i][0]), 2).errors,
				cases[i][1]);
}
