/* Messages name the true cause. */
#include "tests/system/harness.h"

SYSTEM_SUITE(causes);

#define WORKERS "/usr/bin/python3 \"$TARGETS/workers.py\""

static void assert_ending(struct outcome outcome, const char *how, const char *words)
{
	long pid = strtol(strstr(outcome.output, how) + strlen(how), NULL, 10);
	assert_contains(warnings_of(outcome), format("Process %ld %s", pid, words));
}

Test(causes, a_workers_return_is_told_from_its_death)
{
	struct outcome outcome = expect_status(run("\"$GPUSAMPLE\" record -- " WORKERS " end"), 0);
	assert_ending(
		outcome, "return",
		"ended without running exit handlers, as the forked workers of Python's multiprocessing always do, so");
	assert_ending(outcome, "kill", "ended abruptly, by signal 9");
	assert_ending(outcome, "exec", "executed another program");
}

Test(causes, a_target_without_free_descriptors)
{
	for (int left = 2; left <= 3; left++) {
		const char *errors =
			expect_status(run("\"$GPUSAMPLE\" record --no-bpf -- " WORKERS " starve %d",
					  left),
				      125)
				.errors;
		assert_contains(errors, "too few free file descriptors");
		assert_contains(errors, "ulimit -n");
	}
}

/* The library lies in its place, and needs more address space than the target may have. */
Test(causes, a_limit_on_memory_stops_the_load_of_nvperf)
{
	output_of("install -D \"$BUILD/sim/libcupti.so.13\" large/libcupti.so.13");
	write_text("large.c", "char large[1L << 40];\n");
	output_of("cc -shared -o large/libnvperf_host.so large.c");
	const char *limit = "prlimit --as=100000000000";
	const char *errors =
		expect_status(
			run("\"$GPUSAMPLE\" record --cupti large/libcupti.so.13 -- %s \"$WORKLOAD\" alternate:100 sync",
			    limit),
			0)
			.errors;
	assert_contains(errors,
			"cannot load libnvperf_host.so: it is out of memory or address space");
	assert_contains(errors, "ulimit -v");
	assert_unsaid(errors, "does not lie beside libcupti");
}

Test(causes, an_import_does_not_know_of_launches_or_the_gpu)
{
	write_text("table.csv", "function,pc_offset,stall,samples\nscale,0,selected,10\n");
	output_of("\"$GPUSAMPLE\" import table.csv --arch sm_90");
	const char *info = output_of("\"$GPUSAMPLE\" info");
	assert_contains(info, "GPU          sm_90\n");
	assert_lacks(info, "0 launch");
	const json_t *totals = value_at(json_of(output_of("\"$GPUSAMPLE\" info --json")), "totals");
	cr_assert(json_is_null(value_at(totals, "launches")));
	static const char *const groupings[] = { "kernel", "gpu", "process" };
	for (size_t i = 0; i < ARRAY_SIZE(groupings); i++) {
		const json_t *row = json_array_get(stats_rows(format("--by %s", groupings[i])), 0);
		cr_assert(json_is_null(value_at(row, "launches")));
		const char *table = output_of("\"$GPUSAMPLE\" stats --by %s", groupings[i]);
		assert_contains(table, "100.0%          - ");
		assert_lacks(table, "unknown GPU");
	}
}
