/* Who a process is, when it has changed its environment or its title. */
#include "tests/system/harness.h"

SYSTEM_SUITE(identity);

#define WORKERS "/usr/bin/python3 \"$TARGETS/workers.py\""

static void assert_two_named_workers(void)
{
	for (int rank = 0; rank < 2; rank++)
		assert_equal(
			query("SELECT command = 'VLLM::Worker_TP%d --api-key ***' FROM " CUDA_PROCESSES
			      " AND rank = '%d'",
			      rank, rank),
			1);
	expect_status(run("grep hunter2 gpusample.data"), 1);
}

Test(identity, spawned_workers_get_the_ranks_and_titles_that_they_give_themselves)
{
	output_of("\"$GPUSAMPLE\" record -- env SLURM_PROCID=0 HF_TOKEN=hunter2 " WORKERS " spawn");
	assert_two_named_workers();

	/* Their parent had slept before it started them. */
	int64_t longest = query("SELECT value FROM meta WHERE key = 'longest_process_ns'");
	cr_assert(query("SELECT value FROM meta WHERE key = 'shortest_process_ns'") >
		  210 * 2000000);
	cr_assert(longest < query("SELECT value FROM meta WHERE key = 'duration_ns'") - 300000000);
	change_recording(
		"gpusample.data",
		"UPDATE meta SET value = CASE key WHEN 'duration_ns' THEN 40600000000 WHEN 'longest_process_ns' THEN 22500000000 ELSE 21000000000 END "
		"WHERE key IN ('duration_ns', 'longest_process_ns', 'shortest_process_ns')");
	assert_contains(output_of("\"$GPUSAMPLE\" info"), "21.0 s to 22.5 s a process, of 40.6 s");
}

Test(identity, so_do_they_without_the_agent)
{
	require_root();
	output_of("\"$GPUSAMPLE\" record --no-agent -- env HF_TOKEN=hunter2 " WORKERS " fork");
	assert_two_named_workers();
}

/*
 * The program has its own copy of `environ`, /proc/PID/exe is the loader, and an upgrade has
 * removed the program and its libc.
 */
Test(identity, an_attach_and_doctor_read_the_environment_behind_a_title)
{
	require_root();
	output_of("install -D \"$BUILD/sim/libcupti.so.13\" toolkit/lib64/libcupti.so.13");
	output_of("install -D \"$BUILD/sim/libcuda.so.1\" driver/libcuda.so.1");
	output_of("cp /usr/bin/python3 /lib/x86_64-linux-gnu/libc.so.6 driver");
	struct child server = start(
		"env RANK=5 SLURM_JOB_ID=4711 LD_LIBRARY_PATH=driver /lib64/ld-linux-x86-64.so.2 driver/python3 \"$TARGETS/workers.py\" serve");
	cr_assert_str_eq(read_line(&server), "ready");
	output_of("rm driver/python3 driver/libc.so.6");
	expect_status(run("grep -a RANK /proc/%d/environ", server.pid), 1);
	assert_contains(run("\"$GPUSAMPLE\" doctor -p %d", server.pid).output,
			"toolkit/lib64/libcupti");
	output_of("\"$GPUSAMPLE\" record -p %d -d 300ms --pc-sampling off", server.pid);
	expect_status(finish(&server), 0);
	assert_equal(query("SELECT rank = '5' AND command = 'ray::Worker' FROM " CUDA_PROCESSES),
		     1);
	assert_equal(query("SELECT count(*) FROM meta WHERE key = 'job'"), 1);
}
