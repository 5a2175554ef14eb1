/* Steps and findings of a training job whose ranks wait for each other. */
#include <math.h>

#include "profile/health.h"
#include "tests/system/harness.h"

SYSTEM_SUITE(summary);

static struct outcome recorded;

static json_t *summary(const char *options)
{
	return json_of(output_of("\"$GPUSAMPLE\" summary --json %s", options));
}

static json_t *train(const char *options, const char *knobs)
{
	recorded = expect_status(
		run("\"$GPUSAMPLE\" record --pc-sampling off %s -- \"$BUILD/tests/training\" %s",
		    options, knobs),
		0);
	return summary("");
}

static double step_ms(const json_t *result)
{
	return real_at(value_at(result, "step"), "ms");
}

static void assert_near(double value, double truth, double percent)
{
	cr_assert(fabs(value / truth - 1) <= percent / 100, "%g is not %g", value, truth);
}

/* The host runs far ahead, so a step is the sum of its kernels, even on a busy machine. */
static void assert_true_step(const json_t *result, double true_ms)
{
	const json_t *step = value_at(result, "step");
	assert_near(step_ms(result), true_ms, 2);
	assert_near(real_at(step, "compute_ms") + real_at(step, "communication_ms") +
			    real_at(step, "transfer_ms") + real_at(step, "idle_ms"),
		    step_ms(result), 0.01);
	assert_equal(json_array_size(value_at(result, "findings")), 0);
	assert_contains(recorded.errors, "bound by the GPU");
}

/* The first that has all of `part`. */
static const json_t *finding_with(const json_t *result, const char *kind, const char *part)
{
	const json_t *findings = value_at(result, "findings"), *finding;
	size_t index;
	json_array_foreach(findings, index, finding) {
		if (strcmp(text_at(finding, "kind"), kind) == 0 &&
		    strstr(text_at(finding, "text"), part))
			return finding;
	}
	cr_assert_fail("no %s with \"%s\" in %s", kind, part, json_dumps(findings, 0));
	return NULL;
}

static const json_t *first_finding(const json_t *result, const char *kind, const char *part)
{
	const json_t *finding = finding_with(result, kind, part);
	cr_assert(finding == json_array_get(value_at(result, "findings"), 0), "%s",
		  recorded.errors);
	assert_contains(recorded.errors, text_at(finding, "text"));
	assert_lacks(recorded.errors, "bound by the GPU");
	return finding;
}

static const char *output_of_command(const json_t *finding)
{
	return output_of("\"$GPUSAMPLE\"%s", text_at(finding, "command") + strlen("gpusample"));
}

Test(summary, the_step_is_the_optimizers_unless_another_is_named)
{
	json_t *result = train("", "ranks=2 steps=30 accumulate=4 ranges=1 log=5");
	assert_true_step(result, 4 * 17.28 + 2 + 0.72);
	assert_near(step_ms(summary("--step '^step [0-9]+'")), step_ms(result), 0.01);
	assert_near(step_ms(summary("--step pass")), step_ms(result) / 4, 0.01);
	assert_near(step_ms(summary("--step cross_entropy")), step_ms(result) / 4, 2);
	assert_contains(expect_status(run("\"$GPUSAMPLE\" summary --step nothing"), 1).errors,
			"no kernel or NVTX range matches");
	expect_status(run("\"$GPUSAMPLE\" summary --step '('"), 2);
}

Test(summary, a_replayed_graph_has_steps_and_its_warm_up_is_left_out)
{
	json_t *result = train("", "ranks=2 steps=40 compute=54000 graph=1 warm_up=1000000");
	assert_true_step(result, 54 + 2);
	assert_contains(output_of("\"$GPUSAMPLE\" summary"), "warm-up");
}

Test(summary, lengths_may_vary)
{
	json_t *result = train("", "steps=120 vary=50");
	const json_t *gpu = json_array_get(value_at(read_truth(), "devices"), 0);
	assert_true_step(result, (double)number_at(gpu, "busy_ns") / 120e6);
}

Test(summary, one_slow_loader_is_named_with_its_rank_and_line)
{
	require_root();
	const json_t *finding = first_finding(
		train("", "ranks=4 steps=40 late=2 late_loader=40000"), "late-rank", "load_batch");
	assert_equal(number_at(finding, "rank"), 2);
	const json_t *source = value_at(finding, "source");
	assert_contains(output_of("sed -n %dp '%s'", (int)number_at(source, "line"),
				  text_at(source, "file")),
			"The loader's line");
	assert_contains(output_of_command(finding), "load_batch");
	size_t lines = 0;
	for (const char *at = recorded.errors; *at; at++)
		lines += *at == '\n';
	cr_assert(lines <= 15, "%s", recorded.errors);
}

Test(summary, a_slow_network_is_named)
{
	const json_t *finding = first_finding(train("", "ranks=2 steps=40 reduce=10000"),
					      "communication", "ncclDevKernel_AllReduce");
	assert_near(real_at(finding, "share"), 10.0 / 28, 2);
}

Test(summary, a_slow_gpu_is_named_also_where_kernels_are_timed_in_windows)
{
	json_t *result = train("--kernel-times-limit 1500", "ranks=2 steps=100 late=1 slower=28");
	assert_equal(
		number_at(first_finding(result, "late-rank", "kernels are slower by 28%"), "rank"),
		1);
}

Test(summary, a_throttled_gpu_comes_first_with_its_clock_and_the_reason)
{
	setenv("SIM_NVML", "throttled=1,mhz=780", 1);
	const json_t *finding = first_finding(
		train("", "ranks=2 steps=60 late=1 slower=28"), "throttled",
		"Rank 1 ran at 780 MHz: thermal, at 90 C. Other GPUs ran at 1,000 MHz");
	assert_equal(number_at(finding, "rank"), 1);
	assert_near(real_at(finding, "share"), 5.04 / 25.04, 5);
	assert_contains(recorded.errors, "late rank");

	/* Alone, it is set against its highest clock. */
	finding = json_array_get(value_at(summary("--rank 1"), "findings"), 0);
	assert_contains(text_at(finding, "text"), "780 MHz of 1,000 MHz");
	assert_near(real_at(finding, "share"), 0.22 * 23.04 / 25.04, 5);
	change_recording("gpusample.data",
			 format("UPDATE health SET figure = -figure WHERE figure IN (%d, %d);"
				"UPDATE health SET figure = %d + figure WHERE figure < 0",
				HEALTH_THERMAL, HEALTH_POWER_CAP,
				HEALTH_THERMAL + HEALTH_POWER_CAP));
	finding_with(summary(""), "throttled", "power cap, at 700 W");
	assert_equal(json_array_size(value_at(summary("--rank 1"), "findings")), 0);
}

Test(summary, without_kernel_times_the_step_is_an_estimate_without_parts)
{
	const json_t *step =
		value_at(train("--kernel-times off", "steps=40 accumulate=2 item=1"), "step");
	assert_near(real_at(step, "launches"), 2 * 18 + 5, 2);
	cr_assert(json_is_true(value_at(step, "estimated")) &&
		  json_is_null(value_at(step, "idle_ms")));
	assert_contains(recorded.errors, "A step takes about ");
}

Test(summary, a_read_back_and_a_blocking_copy_are_named)
{
	require_root();
	json_t *result = train("", "steps=30 item=10000 pageable=16000");
	finding_with(result, "host", ".item() does, in log_loss (training.cu:");
	finding_with(result, "transfer", "[copy host to device] in copy_batch (training.cu:");
}

Test(summary, so_are_allocations_in_the_step)
{
	require_root();
	finding_with(train("", "steps=30 malloc=10000"), "host", "cudaFree in grow_buffer");
}

Test(summary, and_tiny_launches)
{
	finding_with(train("", "steps=15 compute=1000 reduce=100 tiny=200"), "launches",
		     "small_operators");
}
