/* Recording a part of a program's life, and NVTX ranges as frames. */
#include <fnmatch.h>

#include "tests/system/harness.h"

TestSuite(ranges, .init = harness_init_scopes, .fini = leave_scratch_folder, .timeout = 120);

/* Each round launches 50 long and 50 short kernels inside the range. */
static void assert_only_inside(int64_t rounds)
{
	const json_t *truth = read_truth();
	assert_samples_match(truth);
	assert_equal(true_total(truth, "site_outside", "sm_time_ns"), 0);
	assert_equal(true_total(truth, "site_outside", "traced_launches"), 0);
	assert_equal(true_total(truth, NULL, "sm_time_ns"), rounds * 50 * 100000 * 16);
	assert_equal(folded_total(folded("--metric launches"), ""), rounds * 100);
	assert_equal(folded_total(folded("--metric time"), ""), rounds * 50 * 100000);
	assert_equal(counter("blurred_launches"), 0);
}

Test(ranges, the_profiler_may_start_and_stop_any_number_of_times)
{
	record_workload("--capture-range cuda-profiler", "profiler-ranges:40 sync");
	assert_only_inside(40);
}

Test(ranges, the_profilers_ranges_are_seen_after_an_attach)
{
	struct child workload = start_workload("ready wait profiler-ranges:10 sync ready outside");
	struct child recorder = start_recorder(&workload, "--capture-range cuda-profiler");
	send_line(&workload);
	read_line(&workload);
	stop_recorder(&recorder);
	stop_workload(&workload);
	assert_only_inside(10);
}

Test(ranges, an_nvtx_range_is_chosen_by_name_and_domain)
{
	record_workload("--capture-range nvtx:step@trainer --stacks all", "domain-ranges:20 sync");
	assert_only_inside(20);
	assert_equal(folded_total(folded("--metric launches"), ";step;step@trainer;"), 2000);
	record_workload("--capture-range nvtx:step",
			"alternate:5 domain-ranges:2 sync alternate:5");
	assert_equal(folded_total(folded("--metric launches"), ""), 2 * 120 + 2);
}

Test(ranges, a_range_that_never_begins_is_explained)
{
	assert_contains(
		expect_status(
			run("\"$GPUSAMPLE\" record --capture-range nvtx:stpe -- \"$WORKLOAD\" domain-ranges:1"),
			125)
			.errors,
		"the range of --capture-range did not begin");
	assert_equal(true_total(read_truth(), NULL, "traced_launches"), 0);
}

Test(ranges, a_long_kernel_at_the_edge_lets_no_samples_in_from_outside)
{
	struct outcome outcome =
		record_workload("--capture-range cuda-profiler",
				"profiler-start seconds:1 profiler-stop alternate:2000 sync");
	assert_contains(outcome.errors, "at the edge of a range");
	cr_assert(true_total(read_truth(), "site_long", "sm_time_ns") > 0);
	assert_equal(query("SELECT count(*) FROM instruction_samples WHERE function = 'work'"), 0);
	assert_equal(folded_total(folded("--metric launches"), ""), 1);
}

Test(ranges, a_long_kernel_from_before_the_range_gives_no_samples)
{
	struct outcome outcome =
		record_workload("--capture-range cuda-profiler",
				"seconds:1 profiler-start alternate:10 sync alternate:500 sync");
	assert_contains(outcome.errors, "at the edge of a range");
	assert_equal(true_total(read_truth(), "site_seconds", "sm_time_ns"), 0);
	assert_samples_match(read_truth());
}

Test(ranges, with_an_old_cupti_a_short_range_of_graphs_has_times_and_stacks)
{
	simulate("cupti_version=26");
	record_workload("--capture-range cuda-profiler",
			"capture profiler-start replay:4 sync profiler-stop");
	cr_assert(folded_total(folded("--metric time"), ";site_attention;") > 0);
}

Test(ranges, a_delay_leaves_the_start_out)
{
	require_root();
	struct child recorder = start(
		"\"$GPUSAMPLE\" record --delay 2s -- \"$WORKLOAD\" outside:100 sync sleep:2500 alternate:500 sync");
	expect_status(finish(&recorder), 0);
	assert_only_inside(10);
}

Test(ranges, stacks_of_a_capture_during_the_delay_are_no_cost_of_the_recording)
{
	record_workload("--stacks all --delay 2s", "capture sleep:2500 alternate:5");
	assert_equal(counter("sampled_launches"),
		     query("SELECT sum(launches) FROM kernel_launches"));
}

Test(ranges, nvtx_ranges_are_frames_under_the_thread)
{
	record_workload("--stacks all", "name-ranges sync");
	const char *lines = folded("--metric launches");
	assert_equal(matching_total(lines, "^[^;]*;epoch;Größe €😀;fusion.1@XLA;_start;.*site_long"),
		     1);
	assert_equal(matching_total(lines, "^[^;]*;epoch;fusion.1@XLA;_start;.*site_short"), 1);
	assert_equal(matching_total(lines, "^[^;]*;epoch;_start;.*site_near_a"), 1);
	assert_equal(matching_total(lines, "^[^;]*;(deep;){64}_start;.*site_attention"), 1);
	assert_equal(matching_total(lines, "^[^;]*;_start;.*site_(near_b|collective)"), 2);
	assert_equal(folded_total(lines, ";site_sampler;"), 1);
	assert_equal(matching_total(lines, "epoch.*site_sampler"), 0);

	assert_equal(
		number_at(json_array_get(
				  stats_rows("--by range --metric launches --under site_long"), 0),
			  "value"),
		1);
	const char *tree = output_of("\"$GPUSAMPLE\" stats --by range --under site_long");
	cr_assert(fnmatch("*RANGE\n*  epoch\n*   Größe €😀\n*    fusion.1@XLA\n", tree, 0) == 0,
		  "%s", tree);
	assert_contains(output_of("\"$GPUSAMPLE\" stats --by range --csv"),
			"\n\"[outside ranges]\",");
	assert_contains(output_of("\"$GPUSAMPLE\" stats --by module"),
			"No stack has a call of a PyTorch module");
	assert_contains(expect_status(run("\"$GPUSAMPLE\" stats --merge-layers"), 2).errors,
			"needs --by module");
}

Test(ranges, names_are_bounded_and_the_wanted_one_is_still_found)
{
	struct outcome outcome = record_workload("--stacks all", "number-ranges:9000 sync");
	assert_contains(outcome.errors, "too many different names");
	cr_assert(query("SELECT count(*) FROM frame WHERE role = 4") < 8192);
	assert_contains(folded("--metric launches"), ";[other ranges];");
	assert_equal(counter("unnamed_ranges"), 9000 - 7934);
	record_workload("--capture-range 'nvtx:step 8990'", "number-ranges:9000 sync");
	assert_equal(folded_total(folded("--metric launches"), ""), 1);
	assert_contains(folded("--metric launches"), ";step_8990;");
}

Test(ranges, an_attach_says_that_it_cannot_see_nvtx_where_the_program_has_it)
{
	for (int has_nvtx = 1; has_nvtx >= 0; has_nvtx--) {
		struct child workload = start_workload("ready alternate");
		struct outcome outcome =
			expect_status(run("\"$GPUSAMPLE\" record -p %d -d 0.5", workload.pid), 0);
		stop_workload(&workload);
		assert_equal(strstr(warnings_of(outcome), "NVTX ranges are missing") != NULL,
			     has_nvtx);
		setenv("WORKLOAD", built("tests/workload"), true);
	}
}
