/* The command line: what is passed on to a command, and what a mistake looks like. */
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/system/harness.h"

SYSTEM_SUITE(commands);

static void assert_refused(struct outcome outcome, int status, const char *cause,
			   const char *remedy)
{
	expect_status(outcome, status);
	assert_contains(outcome.errors, cause);
	assert_contains(outcome.errors, remedy);
	cr_assert_str_eq(output_of("find . -name 'gpusample.*'"), "");
}

Test(commands, input_output_and_status_pass_through)
{
	struct child child = start(
		"\"$GPUSAMPLE\" record -- sh -c '\"$WORKLOAD\" alternate:10 sync; tr a-z A-Z; echo oh >&2; exit 42'");
	fputs("quiet\n", child.input);
	struct outcome outcome = expect_status(finish(&child), 42);
	cr_assert_str_eq(outcome.output, "QUIET\n");
	cr_assert(starts_with(outcome.errors, "oh\n"));
	assert_equal(query("SELECT launches FROM kernel_launches"), 20);
}

Test(commands, signals_pass_through_and_the_file_is_finished)
{
	struct child child = start(
		"\"$GPUSAMPLE\" record -- \"$WORKLOAD\" alternate:1 ready alternate ready wait");
	read_line(&child);
	kill(child.pid, SIGUSR1);
	cr_assert_str_eq(read_line(&child), "ready");
	kill(child.pid, SIGTERM);
	char end;
	assert_equal(read(fileno(child.output), &end, 1), 0);
	expect_status(finish(&child), 128 + SIGTERM);
	assert_equal(query("SELECT value FROM meta WHERE key = 'finished'"), 1);
	assert_equal(query("SELECT launches - timed_launches FROM kernel_launches"), 0);
}

Test(commands, the_command_inherits_no_blocked_signal_or_descriptor)
{
	const char *look =
		"sh -c 'ls /proc/self/fd; exec grep -E \"^Sig(Blk|Ign)\" /proc/self/status'";
	cr_assert_str_eq(run("\"$GPUSAMPLE\" record -- %s", look).output, output_of("%s", look));
}

Test(commands, after_the_duration_the_command_runs_on_unless_killed)
{
	struct outcome outcome = record_workload("-d 500ms", "alternate:15000 sync ready");
	cr_assert_str_eq(outcome.output, "ready\n");
	cr_assert(query("SELECT launches FROM kernel_launches") < 30000);
	assert_equal(json_array_size(value_at(read_truth(), "enabled")), 0);
	expect_status(run("\"$GPUSAMPLE\" record -d 500ms --kill=INT -- \"$WORKLOAD\" alternate"),
		      128 + SIGINT);
	cr_assert(query("SELECT sum(samples) FROM sample") > 0);
}

Test(commands, the_duration_counts_from_the_first_kernel)
{
	require_root();
	expect_status(
		run("\"$GPUSAMPLE\" record -d 300ms --kill -- sh -c 'sleep 0.6; exec \"$WORKLOAD\" sleep:600 alternate'"),
		128 + SIGTERM);
	cr_assert(query("SELECT launches FROM kernel_launches") > 0);
	cr_assert(query("SELECT value FROM meta WHERE key = 'duration_ns'") >=
		  (int64_t)(1500 * MILLISECOND));
}

Test(commands, kill_ends_a_command_without_cuda_and_waits_for_one_that_has_loaded_it)
{
	require_root();
	const char *record = "\"$GPUSAMPLE\" record -d 100ms --kill";
	struct child slow = start(
		"%s -o slow.data -- env LD_PRELOAD=libcuda.so.1 sh -c 'echo; read line; exec \"$WORKLOAD\" alternate'",
		record);
	read_line(&slow);
	assert_refused(run("%s -- sleep 1000", record), 128 + SIGTERM,
		       "sleep did not start CUDA in time", "--delay");
	send_line(&slow);
	assert_contains(expect_status(finish(&slow), 128 + SIGTERM).errors, "Wrote slow.data");
}

Test(commands, a_command_that_dies_keeps_its_status_and_what_was_recorded)
{
	struct outcome outcome = expect_status(
		run("\"$GPUSAMPLE\" record -- \"$WORKLOAD\" alternate:5000 abort"), 7);
	assert_contains(outcome.errors, "ended abruptly");
	assert_equal(query("SELECT launches FROM kernel_launches"), 10000);
}

Test(commands, a_command_that_cannot_run_gives_126_or_127)
{
	assert_refused(run("\"$GPUSAMPLE\" record -- no-such-program"), 127,
		       "cannot run no-such-program", "Check its name");
	write_text("plain", "");
	assert_refused(run("\"$GPUSAMPLE\" record -- ./plain"), 126, "Permission denied",
		       "may execute");
}

Test(commands, a_missing_pid_is_explained)
{
	assert_refused(run("\"$GPUSAMPLE\" record -p 2147483647"), 1,
		       "there is no process 2147483647", "nvidia-smi");
}

Test(commands, a_process_without_cuda_is_explained)
{
	struct child child = start("cat");
	assert_refused(run("\"$GPUSAMPLE\" record -p %d", child.pid), 1, "does not use CUDA",
		       "nvidia-smi");
	expect_status(finish(&child), 0);
	assert_refused(run("\"$GPUSAMPLE\" record -- true"), 125, "true did not start CUDA",
		       "Check that it uses a GPU");
}

Test(commands, a_target_that_launches_nothing_gives_no_file_unless_it_lives_on)
{
	assert_refused(run("\"$GPUSAMPLE\" record -- \"$WORKLOAD\" sync"), 125,
		       "no kernel was launched", "Record while");
	struct child workload = start_workload("ready wait");
	assert_contains(
		expect_status(run("\"$GPUSAMPLE\" record -p %d -d 0.2", workload.pid), 1).errors,
		"no kernel was launched");
	assert_contains(output_of("\"$GPUSAMPLE\" dump gpusample.data"), "    main (");
	send_line(&workload);
	stop_workload(&workload);
}

Test(commands, an_unwritable_output_is_found_before_anything_runs)
{
	struct outcome outcome =
		run("\"$GPUSAMPLE\" record -o /proc/none/x -- \"$WORKLOAD\" ready");
	assert_refused(outcome, 125, "/proc/none", "-o FILE");
	cr_assert_str_eq(outcome.output, "");
	struct child workload = start_workload("ready alternate");
	assert_refused(run("\"$GPUSAMPLE\" record -p %d -o /proc/x", workload.pid), 1,
		       "cannot create /proc/x", "-o FILE");
	stop_workload(&workload);
	assert_equal(number_at(read_truth(), "subscriptions"), 0);
}

Test(commands, wrong_usage_gives_2)
{
	static const char *const mistakes[] = {
		"frobnicate",
		"record",
		"record -p 1 true",
		"record -p x",
		"record -d soon true",
		"record -p",
		"record --overhead 0 true",
		"record --pc-interval 1000 true",
		"record --kill true",
		"record --require joy true",
		"record --require samples, true",
		"record --require time --kernel-times off true",
		"record --require samples --no-agent true",
		"record --no-agent --no-bpf true",
		"record --no-agent --capture-range cuda-profiler true",
		"stats --metric joy",
		"stats -o x",
		"export",
		"export --format folded --depth 3",
		"info --open",
	};
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
		assert_refused(run("\"$GPUSAMPLE\" %s", mistakes[i]), 2, "error", "--help");
	assert_contains(output_of("\"$GPUSAMPLE\" record --help"), "cannot bound what CUPTI");
}

Test(commands, what_is_no_recording_is_explained)
{
	assert_refused(run("\"$GPUSAMPLE\" report"), 1, "cannot open gpusample.data",
		       "gpusample record");
	write_text("notes",
		   "These are notes, and long enough to be taken for the header of a database.\n");
	assert_refused(run("\"$GPUSAMPLE\" report notes"), 1, "not a gpusample recording",
		       "Name a file");
}

Test(commands, output_names_expand_and_a_folder_is_summed)
{
	setenv("RANK", "3", true);
	struct outcome outcome =
		record_workload("-o 'all runs/%r.data' --label first", "alternate:10 sync");
	assert_contains(outcome.errors, "gpusample report 'all runs/3.data'\n");
	record_workload("-o 'all runs/%q{RANK}-%p.data'", "alternate:5 sync");
	struct stat status;
	cr_assert(stat("all runs/3.data", &status) == 0 && (status.st_mode & 0777) == 0600);
	const json_t *info = json_of(output_of("\"$GPUSAMPLE\" info --json 'all runs'"));
	assert_equal(number_at(json_object_get(info, "totals"), "launches"), 30);
	assert_contains(output_of("\"$GPUSAMPLE\" info 'all runs/3.data'"), "Label        first\n");
	assert_refused(run("\"$GPUSAMPLE\" record -o '%%q{UNSET}' true"), 125, "UNSET is not set",
		       "-o knows");
}

Test(commands, a_terminal_gets_a_status_line_and_a_pipe_does_not)
{
	struct child workload = start_workload("ready alternate");
	const char *record = format("$GPUSAMPLE record -p %d -d 1s", workload.pid);
	struct child terminal = start("env TERM=xterm script -qec \"%s\" /dev/null", record);
	const char *first_line = read_line(&terminal);
	assert_contains(first_line, "\rRecording: ");
	assert_contains(first_line, "\r\033[KRecorded ");
	expect_status(finish(&terminal), 0);
	assert_lacks(expect_status(run("%s", record), 0).errors, "\r");
	stop_workload(&workload);
}

Test(commands, a_signal_to_the_whole_group_reaches_the_command_once)
{
	struct child child =
		start("setsid \"$GPUSAMPLE\" record -- \"$WORKLOAD\" alternate:1 count-interrupts");
	read_line(&child);
	kill(-child.pid, SIGINT);
	while (!strstr(read_text(child.error_path), "Waiting for"))
		clock_sleep(10 * MILLISECOND);
	kill(child.pid, SIGUSR1);
	cr_assert_str_eq(expect_status(finish(&child), 0).output, "1\n");
}

Test(commands, recordings_are_not_overwritten_counted_twice_or_mixed)
{
	record_workload("-o a.data", "alternate:10 sync");
	record_workload("-o b.data --pc-interval 2048", "alternate:10 sync");
	assert_refused(run("\"$GPUSAMPLE\" report a.data -o b.data"), 1, "b.data is a recording",
		       "without -o");
	assert_refused(run("\"$GPUSAMPLE\" stats a.data b.data"), 1, "cannot be summed",
		       "one at a time");
	assert_equal(folded_total(folded("--metric launches a.data ./a.data"), ""), 20);
}

Test(commands, require_turns_a_step_down_into_a_failure_and_keeps_the_file)
{
	record_workload("--require samples,time --require launches,stacks", "alternate:1000 sync");
	simulate("enable_error=35");
	record_workload("--require time,stacks", "alternate:10 sync");
	const char *strict = "\"$GPUSAMPLE\" record --require samples";
	struct outcome outcome =
		expect_status(run("%s -- \"$WORKLOAD\" alternate:20 sync", strict), 125);
	assert_contains(outcome.errors, "CAP_PERFMON");
	assert_contains(outcome.errors, "--require samples: the recording has none");
	assert_equal(query("SELECT launches FROM kernel_launches"), 40);
	expect_status(run("%s -- \"$WORKLOAD\" alternate:10 abort", strict), 7);

	struct child workload = start_workload("ready alternate");
	expect_status(run("%s -p %d -d 300ms", strict, workload.pid), 1);
	stop_workload(&workload);
}

Test(commands, require_holds_for_each_process)
{
	require_root();
	static const char *const cases[][2] = {
		{ "enable_error=26", "missing for launches of process" },
		{ "subscribe_error=39", "not every CUDA process" }
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome = run(
			"\"$GPUSAMPLE\" record --require samples -- sh -c '\"$WORKLOAD\" alternate:1000 sync; SIM_OPTIONS=%s \"$WORKLOAD\" alternate:10 sync'",
			cases[i][0]);
		assert_contains(expect_status(outcome, 125).errors, cases[i][1]);
	}
}
