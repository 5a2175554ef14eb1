/* What diff, its gate and trend make of jobs with known steps. */
#include <math.h>
#include <sqlite3.h>

#include "report/compare/diff/diff_output.h"
#include "report/compare/trend/trend.h"
#include "tests/support/child.h"
#include "tests/support/made_job.h"
#include "tests/support/made_run.h"

#define WRITE(folder, ...)                                                                         \
	assert_ok(made_job_write(&(struct made_job){ __VA_ARGS__ }, folder, &seed))

static uint64_t seed = 4;
static struct filter filter;
static struct diff diff;
static struct gate gate;

static void end(void)
{
	diff_deinit(&diff);
	filter_deinit(&filter);
	leave_scratch_folder();
}

TestSuite(compare_steps, .init = enter_scratch_folder, .fini = end);

static void assert_sums(void)
{
	for (enum breakdown breakdown = 0; breakdown < BREAKDOWNS; breakdown++) {
		for (enum side side = 0; side < SIDES; side++) {
			double ns = 0;
			vec_each(row, &diff.step.breakdowns[breakdown])
				ns += row->ns[side];
			cr_assert(!diff.step.breakdowns[breakdown].count ||
					  fabs(ns - diff.step.sides[side].mean.value) < 1,
				  "breakdown %d has %g", breakdown, ns);
		}
	}
}

static enum gate_outcome compare_runs(const char *before, const char *after)
{
	diff_deinit(&diff);
	assert_ok(diff_init(&diff, &(struct diff_request){ { before, after },
							   &filter,
							   .is_of_ranks = before == after }));
	gate = (struct gate){ 0.1, 0.01 };
	assert_ok(gate_decide(&gate, &diff));
	assert_sums();
	return gate.outcome;
}

static enum gate_outcome compare(void)
{
	return compare_runs("before", "after");
}

static void assert_first(enum breakdown breakdown, const char *name, double change_ms)
{
	cr_assert(diff.step.breakdowns[breakdown].count);
	const struct step_row *row = diff.step.breakdowns[breakdown].items;
	cr_assert_str_eq(row->name, name);
	cr_assert(fabs(step_row_change(row) / 1e6 - change_ms) < 0.02, "%s changed by %g", name,
		  step_row_change(row));
}

Test(compare_steps, each_of_four_regressions_trips_the_gate_and_is_explained)
{
	WRITE("before", 8);
	WRITE("after", 8, .one_loader_ns = 4.9e6);
	assert_equal(compare(), GATE_REGRESSED);
	cr_assert_str_eq(diff_headline(&diff).text,
			 "The step is slower: +49.0%, from 10.0 ms to 14.9 ms. "
			 "What changed most is idle time on rank 5, above all in load_batch.");
	assert_first(BREAKDOWN_RANKS, "rank 5", 4.9);
	assert_first(BREAKDOWN_CALLERS, "load_batch", 4.9);

	WRITE("after", 8, .loader_ns = 4.8e6);
	assert_equal(compare(), GATE_REGRESSED);
	assert_first(BREAKDOWN_RANKS, "[every rank]", 4.8);
	assert_first(BREAKDOWN_CALLERS, "load_batch", 4.8);
	assert_first(BREAKDOWN_KERNELS, "[idle]", 4.8);

	WRITE("after", 8, .network_ns = 4e6);
	assert_equal(compare(), GATE_REGRESSED);
	assert_first(BREAKDOWN_RANKS, "[communication]", 4);
	assert_first(BREAKDOWN_CALLERS, "all_reduce", 4);
	assert_equal(json_array_size(diff.differences), 0);

	WRITE("after", 8, .one_gpu_ns = 2.5e6);
	assert_equal(compare(), GATE_REGRESSED);
	assert_contains(diff_headline(&diff).text, "compute time on rank 5, above all in gemm");
	assert_first(BREAKDOWN_KERNELS, "gemm", 2.5);
	AUTO_FREE char *text = json_dumps(diff.differences, JSON_COMPACT);
	assert_contains(text, "\"before\":\"1,980 MHz\",\"after\":\"1,200 MHz on rank 5\"");
	assert_contains(text, "thermal\",\"before\":\"0%\",\"after\":\"100% on rank 5\"");

	assert_equal(compare_runs("after", "before"), GATE_PASSED);
	assert_first(BREAKDOWN_RANKS, "rank 5", -2.5);
}

Test(compare_steps, layers_that_changed_alike_share_a_row)
{
	WRITE("before", 1);
	WRITE("after", 1, .second_layer_ns = 2e6, .layers_ns = 1e6);
	compare();
	assert_first(BREAKDOWN_MODULES, "layers.1", 2.25);
	cr_assert_str_eq(diff.step.breakdowns[BREAKDOWN_MODULES].items[1].name, "layers.*");
	assert_equal(diff.step.breakdowns[BREAKDOWN_RANKS].count, 0);
}

Test(compare_steps, a_larger_batch_is_other_work_and_a_further_kernel_is_not)
{
	WRITE("before", 1);
	WRITE("after", 1, .batch = 2);
	cr_assert(compare() != GATE_REGRESSED);
	assert_equal(diff.step.verdict, VERDICT_RESIZED);
	WRITE("after", 1, .new_kernel_ns = 2e6);
	assert_equal(compare(), GATE_REGRESSED);
	assert_first(BREAKDOWN_CALLERS, "clip_gradients", 2);
}

Test(compare_steps, a_server_with_fewer_requests_passes_unless_its_kernels_are_slower)
{
	WRITE("before", 1, .is_server = true, .idle_caller = "next_request");
	WRITE("after", 1, .is_server = true, .idle_caller = "next_request", .loader_ns = 9e6);
	assert_equal(compare(), GATE_PASSED);
	assert_equal(diff.step.verdict, VERDICT_LOAD);
	WRITE("after", 1, .is_server = true, .idle_caller = "next_request", .loader_ns = 9e6,
	      .layers_ns = 2e6);
	assert_equal(compare(), GATE_REGRESSED);
	assert_contains(diff_headline(&diff).text,
			"The worst slowdown is in gemm: +25.0%. The step");
}

Test(compare_steps, a_loaders_name_or_a_backward_pass_shows_that_one_gpu_is_no_server)
{
	static const struct {
		const char *caller, *kernel;
		enum gate_outcome outcome;
	} jobs[] = {
		{ "load_batch", "gemm", GATE_REGRESSED },
		{ "ImageLoader.__next__", "gemm", GATE_REGRESSED },
		{ "main", "gelu_backward", GATE_REGRESSED },
		{ "await_payload", "gemm", GATE_PASSED },
		{ "epoll_wait", "gelu_backward", GATE_PASSED },
	};
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		WRITE("before", 1, .is_server = true, .idle_caller = jobs[i].caller,
		      .kernel = jobs[i].kernel);
		WRITE("after", 1, .is_server = true, .idle_caller = jobs[i].caller,
		      .kernel = jobs[i].kernel, .loader_ns = 4.8e6);
		cr_assert(compare() == jobs[i].outcome, "%s: %s", jobs[i].caller, gate.reason);
	}
}

Test(compare_steps, ranks_without_an_optimizer_are_a_server_only_if_they_wait_on_a_socket)
{
	WRITE("before", 2, .is_server = true, .idle_caller = "epoll_wait");
	WRITE("after", 2, .is_server = true, .idle_caller = "epoll_wait", .loader_ns = 9e6);
	assert_equal(compare(), GATE_PASSED);
	WRITE("before", 2, .is_server = true);
	WRITE("after", 2, .is_server = true, .loader_ns = 9e6);
	assert_equal(compare(), GATE_REGRESSED);
}

Test(compare_steps, the_gate_passes_no_step_that_it_cannot_judge)
{
	WRITE("before", 1, .steps = 12, .step_spread = 0.15);
	WRITE("after", 1, .steps = 12, .step_spread = 0.15, .loader_ns = 1e6);
	assert_equal(compare(), GATE_UNDECIDED);
	assert_equal(diff.step.verdict, VERDICT_UNCLEAR);

	const struct made_kernel gemm[] = {
		{ "gemm", .blocks = 32, .launches = 99, .mean_ns = 2e6 }, { NULL }
	};
	assert_ok(made_run_write(&(struct made_run){ .kernels = gemm }, "stepless", &seed));
	assert_equal(compare_runs("before", "stepless"), GATE_UNDECIDED);
	assert_contains(gate.reason, "no steady step");
	/* A baseline from before steps were recorded still serves. */
	assert_equal(compare_runs("stepless", "before"), GATE_PASSED);
}

static void stretch_steps(const char *path, const char *factor)
{
	sqlite3 *db;
	assert_equal(sqlite3_open(path, &db), SQLITE_OK);
	const char *sql = format("UPDATE step_sum SET time_us = round(time_us * (%s))", factor);
	assert_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(db);
}

Test(compare_steps, a_slowdown_cannot_hide_behind_the_noise_that_it_brings)
{
	WRITE("before", 1);
	WRITE("after", 1);
	stretch_steps("after/0.data", "1.2 + (slice IN (3, 4, 5))");
	assert_equal(compare(), GATE_REGRESSED);
	compare_runs("after", "before");
	assert_equal(diff.step.verdict, VERDICT_FASTER);

	WRITE("after", 1);
	stretch_steps("after/0.data", "1.05 + (slice IN (3, 4, 5))");
	assert_equal(compare(), GATE_UNDECIDED);
}

Test(compare_steps, picking_kernels_leaves_the_step_out)
{
	WRITE("before", 1);
	WRITE("after", 1, .loader_ns = 5e6);
	assert_ok(filter_set(&filter, "kernel", "."));
	assert_equal(compare(), GATE_PASSED);
	cr_assert(!diff.step.is_compared);
}

Test(compare_steps, a_rank_is_compared_with_the_others_without_their_wait_for_it)
{
	const char *job = "job";
	WRITE(job, 8, .one_loader_ns = 4.25e6);
	assert_ok(filter_set(&filter, "rank", "5"));
	assert_equal(compare_runs(job, job), GATE_REGRESSED);
	assert_equal(diff.step.sides[BEFORE].gpus, 7);
	assert_contains(gate.reason, "the step without communication is 50.0% slower");
	assert_first(BREAKDOWN_CALLERS, "load_batch", 4.25);
	filter.ranks.count = 0;
	assert_ok(filter_set(&filter, "rank", "7,0-2"));
	assert_equal(compare_runs(job, job), GATE_PASSED);
	assert_equal(diff.step.sides[BEFORE].gpus, 4);
}

static const char *trend_of(const struct made_job nights[4])
{
	const char *paths[] = { "0", "1", "2", "3", NULL };
	for (size_t i = 0; paths[i]; i++) {
		struct made_job job = nights[i];
		job.label = paths[i];
		assert_ok(made_job_write(&job, paths[i], &seed));
	}
	CLEANUP(trend_deinit) struct trend trend;
	assert_ok(trend_init(&trend, paths, &filter, 0));
	static char text[1024];
	FILE *out = fmemopen(text, sizeof(text), "w");
	trend_print(&trend, out);
	fclose(out);
	return text;
}

Test(compare_steps, a_trend_follows_the_step_but_not_its_batch_size_or_its_requests)
{
	assert_contains(
		trend_of((struct made_job[]){
			{ 2 }, { 2 }, { 2, .loader_ns = 3e6 }, { 2, .loader_ns = 3e6 } }),
		"The step is slower than before: +30.0%, from 10.0 ms to 13.0 ms, since 2.");
	assert_contains(trend_of((struct made_job[]){ { 2 }, { 2 }, { 2 }, { 2, .batch = 2 } }),
			"The step has too few like runs");
	struct made_job server = { 2, .is_server = true, .idle_caller = "epoll_wait" },
			quiet = server;
	quiet.loader_ns = 9e6;
	assert_contains(trend_of((struct made_job[]){ server, server, server, quiet }),
			"without its waits for requests, is not slower");
}
