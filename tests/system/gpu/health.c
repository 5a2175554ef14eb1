/* What NVML says of the GPUs, and what happens when it fails. */
#include "base/clock.h"
#include "tests/system/harness.h"

TestSuite(health, .init = harness_init_scopes, .fini = leave_scratch_folder, .timeout = 120);

#define UUID_START "53696d75-6c61-7465-6447-5055000000"

static bool says(const char *command, const char *text)
{
	struct outcome outcome = run("\"$GPUSAMPLE\" %s gpusample.data.partial", command);
	return strstr(outcome.output, text) || strstr(outcome.errors, text);
}

/* Attaches to a program on GPUs 0 and 1, until `info` or the second GPU's row has `awaited`. */
static struct outcome record_until(const char *nvml, const char *options, const char *awaited)
{
	simulate("devices=2");
	struct child workload = start_workload("ready two-gpus");
	setenv("SIM_NVML", format("%s,pid=%d", nvml, workload.pid), 1);
	struct child recorder = start_recorder(
		&workload, format("--pc-sampling off --stacks off --kernel-times off %s", options));
	while (!says("info", awaited) && !says("stats --by gpu --gpu " UUID_START "01", awaited))
		clock_sleep(500 * MILLISECOND);
	struct outcome outcome = stop_recorder(&recorder);
	stop_workload(&workload);
	return outcome;
}

static const json_t *health_of(int gpu)
{
	const json_t *rows = stats_rows(format("--by gpu --gpu " UUID_START "%02x", gpu));
	assert_equal(json_array_size(rows), 1);
	return value_at(json_array_get(rows, 0), "health");
}

#define assert_figure(health, key, expected)                                                       \
	cr_assert_float_eq(real_at(health, key), expected, 1e-6)

Test(health, each_gpu_has_its_own_figures)
{
	record_until("throttled=1,mhz=600,other_pid=4242", "", "NVLINK");
	const json_t *cool = health_of(0), *hot = health_of(1);
	assert_figure(cool, "sm_mhz", 1000);
	cr_assert(json_is_null(value_at(cool, "throttle")));
	assert_figure(hot, "sm_mhz", 600);
	assert_figure(hot, "max_sm_mhz", 1000);
	cr_assert_str_eq(text_at(hot, "throttle"), "thermal");
	assert_figure(hot, "temperature_c", 90);
	assert_figure(hot, "power_w", 350);
	assert_figure(hot, "memory_used_mib", 4096);
	assert_figure(hot, "other_processes", 1);
	assert_figure(hot, "sm_share", 0.8);
	assert_figure(hot, "tensor_share", 0.4);
	assert_figure(hot, "dram_share", 0.25);
	assert_figure(hot, "nvlink_mib_per_s", 3000);
	assert_contains(output_of("\"$GPUSAMPLE\" stats --by gpu"), ")  <- thermal");
	assert_contains(output_of("\"$GPUSAMPLE\" info"), "process 4242 on GPU-");
}

Test(health, a_mig_instance_has_its_own_memory_and_the_clock_of_its_gpu)
{
	record_until("mig,throttled=1", "", "WATTS");
	assert_figure(health_of(1), "sm_mhz", 800);
	assert_figure(health_of(1), "memory_mib", 8192);
	assert_figure(health_of(1), "other_processes", 0);
	cr_assert(json_is_null(value_at(health_of(1), "sm_share")));
}

Test(health, the_clock_of_an_idle_gpu_and_counters_that_were_reset_are_left_out)
{
	record_until("throttled=1,reasons=1,mhz=210,gpm_reset", "", "WATTS");
	assert_figure(health_of(1), "power_w", 350);
	cr_assert(json_is_null(value_at(health_of(1), "sm_mhz")));
	cr_assert(json_is_null(value_at(health_of(1), "sm_share")));
}

Test(health, a_failure_is_named_and_costs_nothing_else)
{
	static const char *const cases[][2] = { { "init_error=18", "version mismatch" },
						{ "lost", "GPU is lost" },
						{ "crash", "NVML crashed" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_contains(warnings_of(record_until(cases[i][0], "", cases[i][1])),
				cases[i][1]);
		cr_assert(json_is_null(health_of(0)));
	}
}

Test(health, a_library_that_never_answers_does_not_hold_up_the_recording)
{
	record_until("hang", "", "Launches");
	cr_assert(json_is_null(health_of(0)));
	cr_assert_gt(query("SELECT sum(launches) FROM kernel_launches"), 0);
}

Test(health, no_nvml_leaves_the_library_alone)
{
	assert_unsaid(warnings_of(record_until("crash", "--no-nvml", "Launches")), "NVML crashed");
	assert_equal(query("SELECT count(*) FROM health"), 0);
}

Test(health, a_machine_without_the_library_gets_no_warning)
{
	output_of("mkdir driver");
	output_of("cp \"$BUILD\"/sim/libcu* \"$BUILD\"/sim/libnvperf* driver");
	setenv("LD_LIBRARY_PATH", realpath("driver", NULL), 1);
	if (strstr(output_of("/sbin/ldconfig -p"), "libnvidia-ml.so.1"))
		skip_test("this machine has NVIDIA's NVML");
	assert_unsaid(warnings_of(record_until("", "", "not found, so GPU health")),
		      "power and temperature are missing");
}
