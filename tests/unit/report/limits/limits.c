/* What bounds a kernel, from stalls and launches that are given outright. */
#include "report/analysis/limits/limits_output.h"
#include "symbolize/join/device_code.h"
#include "tests/support/child.h"

struct stalls {
	const char *opcode, *stall;
	uint64_t samples, not_issued;
	enum sass_unit unit;
};

struct launch {
	struct launch_config config;
	uint64_t time_ns;
};

/* Both lists end with zeroes. `limits` may hold what the code shows. */
static struct limits judged(struct limits limits, const char *symbol, const struct stalls *stalls,
			    const struct launch *launches)
{
	static struct profile profile;
	static struct table sums;
	table_deinit(&sums);
	struct kernel kernel = { symbol };
	for (; stalls->stall; stalls++) {
		struct stall_count count = { table_index(table_put(&profile.stalls, stalls->stall,
								   strlen(stalls->stall), 0, NULL)),
					     stalls->samples, stalls->not_issued };
		limits_add_cause(&limits, &profile,
				 &(struct instruction){ .opcode = stalls->opcode }, stalls->unit,
				 &(stall_counts){ &count, 1 });
		kernel.totals[METRIC_SAMPLES] += stalls->samples;
	}
	for (; launches && launches->time_ns; launches++) {
		struct config_sum *sum =
			table_put(&sums, launches, sizeof(*launches), sizeof(*sum), NULL);
		*sum = (struct config_sum){ launches->config,
					    { [METRIC_TIME] = launches->time_ns } };
		kernel.totals[METRIC_TIME] += launches->time_ns;
	}
	limits_finish(&limits, &kernel, &sums);
	return limits;
}

#define STALLS(...) ((const struct stalls[]){ __VA_ARGS__, { 0 } })
#define LAUNCHES(...) ((const struct launch[]){ __VA_ARGS__, { { 0 } } })
#define ON(sm, ...) judged((struct limits){ sm }, "k", STALLS(__VA_ARGS__), NULL)

static void assert_bound(struct limits limits, enum bound bound, const char *words)
{
	assert_contains(limits.text, words);
	assert_equal(limits.bound, bound);
}

Test(limits, each_bound_is_named)
{
	assert_bound(ON(90, { "FFMA", "selected", 600 }, { "IADD3", "selected", 400 },
			{ "LDG", "long_scoreboard", 9000, 1000 }),
		     BOUND_ISSUE, "issue in 90% of the cycles");
	assert_bound(ON(90, { "FFMA", "selected", 500 }, { "LDG", "long_scoreboard", 9500, 7000 }),
		     BOUND_MEMORY_LATENCY, "70% of the cycles");
	assert_bound(ON(90, { "FFMA", "selected", 500 }, { "BAR", "barrier", 9500, 7000 }),
		     BOUND_SYNCHRONISATION, "70% of the cycles");
	assert_bound(ON(90, { "HMMA", "selected", 500 },
			{ "HMMA", "math_pipe_throttle", 5000, 4000 },
			{ "HMMA", "wait", 4500, 3000 }),
		     BOUND_PIPE, "the tensor pipe: 70%");
	assert_bound(ON(90, { "HGMMA", "selected", 500 },
			{ "WARPGROUP", "warpgroup_arrive", 9500, 7000 }),
		     BOUND_PIPE, "the tensor pipe: 70%");
	assert_bound(ON(90, { "FFMA", "selected", 500 }, { "LDS", "short_scoreboard", 9500, 7000 }),
		     BOUND_PIPE, "the load/store pipe");
}

Test(limits, waits_that_other_warps_hide_do_not_decide)
{
	assert_bound(ON(90, { "FFMA", "selected", 500 }, { "LDG", "long_scoreboard", 6000, 1500 },
			{ "BAR", "barrier", 3500, 3400 }),
		     BOUND_SYNCHRONISATION, "34% of the cycles");
}

Test(limits, a_pipe_is_busy_by_its_width_on_that_gpu)
{
	const struct stalls *stalls =
		STALLS({ "DFMA", "selected", 400 }, { "IMAD", "selected", 600 },
		       { "LDG", "long_scoreboard", 9000, 5000 });
	assert_bound(judged((struct limits){ 80 }, "k", stalls, NULL), BOUND_PIPE,
		     "the FP64 pipe, which is busy in about 80%");
	assert_bound(judged((struct limits){ 90 }, "k", stalls, NULL), BOUND_MEMORY_LATENCY, "50%");
	cr_assert(judged((struct limits){ 0 }, "k", stalls, NULL).busy[PIPE_FP64] == 0);
}

Test(limits, no_bound_is_given_without_the_evidence)
{
	/* That takes 20 warps, and 14 can be on an H100 but not on a T4. */
	struct limits twenty =
		ON(80, { "DADD", "selected", 4100 }, { "LDG", "long_scoreboard", 95900, 15400 });
	assert_bound(twenty, BOUND_UNKNOWN, "the samples disagree");
	cr_assert(twenty.is_inconsistent && twenty.busy[PIPE_FP64] == 0);
	assert_lacks(limits_in_brief(&twenty).text, "issue");
	const struct stalls *fourteen =
		STALLS({ "FFMA", "selected", 300 }, { "IADD3", "selected", 300 },
		       { "LDG", "long_scoreboard", 9400, 1600 });
	assert_equal(judged((struct limits){ 90 }, "k", fourteen, NULL).bound, BOUND_ISSUE);
	cr_assert(judged((struct limits){ 75 }, "k", fourteen, NULL).is_inconsistent);

	assert_bound(ON(90, { "FFMA", "selected", 99 }, { "LDG", "long_scoreboard", 300, 300 }),
		     BOUND_UNKNOWN, "takes 400 samples");
	struct limits untold =
		ON(90, { "FFMA", "selected", 500 }, { "LDG", "long_scoreboard", 900 });
	assert_bound(untold, BOUND_UNKNOWN, "do not say");
	cr_assert(!untold.has_issue_share);
	assert_bound(ON(90, { "FFMA", "selected", 2500 }, { "FFMA", "wait", 7500, 7500 }),
		     BOUND_UNKNOWN, "75% for fixed latencies");
	assert_bound(ON(90, { "FFMA", "selected", 1000 }, { "LDG", "long_scoreboard", 3000, 1300 },
			{ "BAR", "barrier", 2000, 1200 },
			{ "HMMA", "math_pipe_throttle", 2000, 1100 },
			{ "FFMA", "wait", 2000, 1000 }),
		     BOUND_UNKNOWN, "No single bound");
	assert_bound(ON(0, { "", "selected", 500 }, { "", "math_pipe_throttle", 9500, 7000 }),
		     BOUND_UNKNOWN, "could name");
	assert_bound(judged((struct limits){ 90 }, "ncclDevKernel_Generic", fourteen, NULL),
		     BOUND_UNKNOWN, "communication");
}

Test(limits, warps_that_await_asynchronous_work_say_nothing_of_its_pace)
{
	const struct stalls *stalls =
		STALLS({ "UTCHMMA", "selected", 200 },
		       { "SYNCS", "long_scoreboard", 9800, 9000, UNIT_MBARRIER });
	struct limits limits =
		judged((struct limits){ 100, .has_asynchronous_code = true }, "k", stalls, NULL);
	assert_bound(limits, BOUND_UNKNOWN, "bulk copies or matrix multiplies");
	assert_equal(limits.tensor, TENSOR_USED);
	assert_equal(judged((struct limits){ 100 }, "k", stalls, NULL).bound,
		     BOUND_SYNCHRONISATION);
}

Test(limits, occupancy_and_waves_are_of_the_configuration_with_most_time)
{
	const struct stalls *stalls =
		STALLS({ "FFMA", "selected", 500 }, { "LDG", "long_scoreboard", 9500, 7000 });
	struct launch_config large = { 80, 108, 540, 256, 64 },
			     small = { 80, 108, 16, 256, 32, 149000 };
	struct limits limits =
		judged((struct limits){ 0 }, "k", stalls, LAUNCHES({ small, 1 }, { large, 3 }));
	struct limit_rows rows;
	limits_describe(&limits, &rows);
	assert_contains(rows.items[1].text,
			"50% at most: 32 of 64 warps an SM, limited by 64 registers");
	assert_contains(rows.items[2].text, "1.25: 540 blocks, and room for 432");
	assert_contains(rows.items[2].text, "with 75% of the kernel");
	cr_assert_float_eq(limits.tail, 0.375, 1e-9);
	assert_equal(limits.bound, BOUND_MEMORY_LATENCY);

	limits = judged((struct limits){ 0 }, "k", stalls, LAUNCHES({ small, 3 }, { large, 1 }));
	assert_bound(limits, BOUND_SMALL_LAUNCH, "16 blocks for 108 SMs");
	assert_equal(limits.occupancy.limit, OCCUPANCY_SHARED_MEMORY);

	struct launch_config thin = { 80, 108, 108, 256, 32 }, untimed = { 80, 108, 540, 256 };
	assert_bound(judged((struct limits){ 0 }, "k", stalls, LAUNCHES({ thin, 1 })),
		     BOUND_MEMORY_LATENCY, "fills only 12%");
	limits = judged((struct limits){ 0 }, "k", stalls, LAUNCHES({ untimed, 1 }));
	cr_assert(!limits.has_occupancy && limits.waves == 0);
}

Test(limits, a_kernels_barriers_are_read_from_its_cubin)
{
	struct bytes image;
	CLEANUP(cubin_deinit) struct cubin cubin;
	assert_ok(file_read(built("tests/loops-sm_90.cubin"), SIZE_MAX / 2, &image));
	assert_ok(cubin_init(&cubin, &image));
	assert_equal(cubin_barriers(&cubin, cubin_find(&cubin, "five_barriers", 0)), 5);
	assert_equal(cubin_barriers(&cubin, cubin_find(&cubin, "nested", 0)), 0);
}
