/* Recordings made by hand in which only a part of the launches was timed. */
#include "base/clock.h"
#include "profile/writer.h"
#include "report/analysis/findings/summary.h"
#include "report/compare/timings.h"
#include "symbolize/join/estimates.h"
#include "tests/support/child.h"

#define SLICE (SECOND / 4)

static struct writer *writer;
static struct run run;

static void begin(void)
{
	enter_scratch_folder();
	assert_ok(writer_open("test.data", &writer));
	(void)writer_insert(writer, process, .pid = 1);
	(void)writer_insert(writer, gpu, .process_id = 1);
	(void)writer_insert(writer, kernel, .symbol = "kernel");
}

static void end(void)
{
	writer_close(writer);
	run_deinit(&run);
	leave_scratch_folder();
}

TestSuite(time_weights, .init = begin, .fini = end);

static int64_t add_shape(int64_t kernel, int64_t full, int64_t windowed, int64_t timed)
{
	return writer_insert(writer, shape, .gpu_id = 1, .kernel_id = kernel, .full_launches = full,
			     .windowed_launches = windowed, .windowed_timed = timed);
}

/* `each_ns` is 0 for launches that were not timed. */
static void launch(int64_t shape, bool windowed, int64_t slice, int64_t count, uint64_t each_ns)
{
	int64_t cell = writer_insert(
		writer, cell, .shape_id = shape, .origin_id = shape, .windowed = windowed,
		.duration_class = each_ns ? duration_class(each_ns) : CLASS_UNTIMED);
	writer_add(writer, cell_sum, cell, 0, slice, count, count * (int64_t)each_ns);
	if (each_ns)
		writer_add(writer, duration, shape, duration_bucket(each_ns), count,
			   count * (int64_t)each_ns);
}

static void close_recording(void)
{
	assert_ok(writer_finish(writer, 16 * SLICE));
}

/* `time` may be NULL. */
static const struct kernel *load(const char *time)
{
	run_deinit(&run);
	run = (struct run){ 0 };
	if (time)
		assert_ok(filter_set(&run.filter, "time", time));
	assert_ok(run_load(&run, (const char *[]){ "test.data", NULL }));
	return table_at(&run.profile.kernels, 0);
}

static void assert_verdict(const char *part)
{
	CLEANUP(summary_deinit) struct summary summary;
	assert_ok(summary_init(&summary, &run));
	assert_contains(summary.verdict, part);
}

/* Both durations lie in one class, so the cells alone do not tell them apart. */
Test(time_weights, the_mean_and_the_median_weigh_a_window_by_its_launches)
{
	int64_t shape = add_shape(1, 1000, 2000, 200);
	launch(shape, false, 0, 1000, 100000);
	launch(shape, true, 8, 200, 250000);
	launch(shape, true, 9, 1800, 0);
	close_recording();
	const struct kernel *kernel = load(NULL);
	assert_equal(kernel->totals[METRIC_TIME], 600 * MILLISECOND);
	assert_equal(kernel->timed_launches, 1200);
	cr_assert_float_eq(kernel->mean_ns, 200000, 1);
	cr_assert_float_eq(kernel->median_ns, 250000, 1);
	cr_assert(profile_total_is_estimate(&run.profile, METRIC_TIME));

	cr_assert_float_eq(load("1s..")->mean_ns, 250000, 1);
	cr_assert_float_eq(load("..1s")->mean_ns, 100000, 1);
	cr_assert(!profile_total_is_estimate(&run.profile, METRIC_TIME));

	CLEANUP(table_deinit) struct table names = { 0 };
	CLEANUP(timings_deinit) struct timings timings;
	assert_ok(timings_load(
		&timings, &(struct timings_request){ "test.data", &(struct filter){ 0 }, &names }));
	const struct timing *timing = table_at(&timings.table, 0);
	cr_assert_float_eq(durations_mean(&timing->durations).value, 200000, 1);
	cr_assert_float_eq(timing->durations.observed, 3000.0 * 3000 / (1000 + 200 * 100), 1e-6);
	cr_assert(timing->is_estimate);
}

/* A GPU that is always busy: 2 s of kernels of 100 us, and then 2 s of 250 us. */
static void assert_phases_keep_their_weights(int64_t early_window)
{
	int64_t shape = add_shape(1, 5000, 23000, 1000 + (early_window ? 500 : 0));
	for (int64_t slice = 0; slice < 16; slice++) {
		int64_t count = slice < 8 ? 2500 : 1000, timed = slice < 2 ? count : 0;
		timed += slice == 10 || slice == 14 || (slice && slice == early_window) ? 500 : 0;
		if (timed)
			launch(shape, slice >= 2, slice, timed, SLICE / (uint64_t)count);
		if (timed < count)
			launch(shape, true, slice, count - timed, 0);
	}
	close_recording();
	const struct kernel *kernel = load(NULL);
	cr_assert_float_eq((double)kernel->totals[METRIC_TIME], 4e9, 1e3);
	cr_assert_float_eq(kernel->mean_ns, 4e9 / 28000, 1);
	cr_assert_float_eq(kernel->median_ns, 100000, 1);

	/* Ranges add up to the whole, and the mean of each fits its total. */
	uint64_t left = kernel->totals[METRIC_TIME];
	static const char *const ranges[] = { "..2.75s", "2.75s.." };
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		kernel = load(ranges[i]);
		left -= kernel->totals[METRIC_TIME];
		cr_assert_float_eq(kernel->mean_ns * (double)kernel->totals[METRIC_LAUNCHES],
				   (double)kernel->totals[METRIC_TIME], 1e3);
	}
	assert_equal(left, 0);
}

Test(time_weights, a_phase_weighs_by_its_launches_and_not_by_its_windows)
{
	assert_phases_keep_their_weights(5);
}

Test(time_weights, one_without_a_window_takes_its_times_from_before_the_limit)
{
	assert_phases_keep_their_weights(0);
}

Test(time_weights, a_grid_that_no_window_caught_takes_the_mean_of_the_kernels_others)
{
	for (int i = 0; i < 10; i++) {
		int64_t shape = add_shape(1, 0, 5, i < 4);
		if (i < 4)
			launch(shape, true, 0, 1, 1000);
		launch(shape, true, 1, 5 - (i < 4), 0);
	}
	close_recording();
	const struct kernel *kernel = load(NULL);
	assert_equal(kernel->totals[METRIC_TIME], 50 * 1000);
	cr_assert_float_eq(kernel->mean_ns, 1000, 1e-6);
}

/* Every second, 700 ms of work is queued at once. The one later window sees none of it. */
static void add_bursts(int64_t late_shape)
{
	for (int64_t slice = 0; slice < 16; slice++) {
		int64_t busy_ms = slice > 2 ? 0 : slice == 2 ? 200 : 250;
		if (busy_ms)
			launch(1, false, slice, busy_ms, MILLISECOND);
		else if (slice % 4 == 0)
			launch(late_shape, true, slice, 700, 0);
		writer_add(writer, busy, 1, slice, SLICE, slice < 4 || slice == 9 ? SLICE : 0,
			   busy_ms * (int64_t)MILLISECOND);
	}
	close_recording();
}

Test(time_weights, a_window_that_misses_the_launches_is_no_sign_of_idleness)
{
	add_bursts(add_shape(1, 700, 2100, 0));
	load(NULL);
	assert_verdict("busy about 70%");
	assert_equal(load("2s..4s")->totals[METRIC_TIME], 1400 * MILLISECOND);
	assert_verdict("busy about 70%");
	assert_equal(load("1s..2s")->totals[METRIC_TIME], 0);
	assert_verdict("this stretch is untimed");
	load("..1s");
	assert_verdict("busy 70%");
}

Test(time_weights, nor_is_one_that_misses_a_kernel_that_was_never_timed)
{
	add_shape(1, 700, 0, 0);
	add_bursts(add_shape(writer_insert(writer, kernel, .symbol = "late"), 0, 2100, 0));
	load(NULL);
	assert_verdict("busy about 70%");
	load("2s..4s");
	assert_verdict("this stretch is untimed");
}

Test(time_weights, the_gaps_of_a_window_stand_for_the_idle_time_around_it)
{
	int64_t shape = add_shape(1, 0, 1600, 200);
	int64_t gaps = writer_insert(writer, host_cell, .process_id = 1, .gpu_id = 1,
				     .metric = "idle", .activity = ACTIVITY_BLOCKED);
	for (int64_t slice = 0; slice < 16; slice++) {
		bool is_window = slice == 3 || slice == 12;
		launch(shape, true, slice, 100, is_window ? MILLISECOND : 0);
		writer_add(writer, busy, 1, slice, SLICE, is_window ? SLICE / 2 : 0,
			   is_window ? 100 * MILLISECOND : 0);
		if (is_window)
			writer_add(writer, host_sum, gaps, 0, slice, 100 * MILLISECOND);
	}
	close_recording();
	load(NULL);
	cr_assert_float_eq((double)run.profile.totals[METRIC_IDLE], 2.4e9, 10);
	load("0.5s..1.5s");
	cr_assert_float_eq((double)run.profile.totals[METRIC_IDLE], 0.6e9, 10);
	assert_verdict("busy about 40%");
}

Test(time_weights, diff_weighs_the_windows_of_a_range_by_the_launches_of_that_range)
{
	int64_t shape = add_shape(1, 1000, 2000, 200);
	launch(shape, false, 0, 1000, 100000);
	launch(shape, true, 8, 200, 250000);
	launch(shape, true, 9, 800, 0);
	launch(shape, true, 12, 1000, 0);
	close_recording();
	CLEANUP(filter_deinit) struct filter filter = { 0 };
	assert_ok(filter_set(&filter, "time", "..2.5s"));
	CLEANUP(table_deinit) struct table names = { 0 };
	CLEANUP(timings_deinit) struct timings timings;
	assert_ok(
		timings_load(&timings, &(struct timings_request){ "test.data", &filter, &names }));
	const struct timing *timing = table_at(&timings.table, 0);
	cr_assert_float_eq(durations_mean(&timing->durations).value, 175000, 1);
	cr_assert_float_eq(load("..2.5s")->mean_ns, 175000, 1);
}
