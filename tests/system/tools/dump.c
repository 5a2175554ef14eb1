#include <signal.h>

#include "base/clock.h"
#include "tests/system/harness.h"

SYSTEM_SUITE(dump);

static const char *dump_of(const char *prefix, pid_t pid)
{
	return output_of("%s\"$GPUSAMPLE\" dump -p %d", prefix, pid);
}

/* A program cannot say that it has blocked. */
static const char *await_dump(pid_t pid, const char *part)
{
	const char *text = dump_of("", pid);
	for (int i = 0; i < 100 && !strstr(text, part); i++) {
		clock_sleep(100 * MILLISECOND);
		text = dump_of("", pid);
	}
	assert_contains(text, part);
	return text;
}

static struct child start_hung_ranks(int count, int odd_rank, const char *places)
{
	require_root();
	struct child job = start("/usr/bin/python3 \"$SCENES/hung.py\" %d %d", count, odd_rank);
	for (int i = 0; i < count; i++)
		read_line(&job);
	await_dump(job.pid, places);
	return job;
}

static const char *compact(const json_t *object, const char *key)
{
	return json_dumps(value_at(object, key), JSON_COMPACT);
}

Test(dump, of_eight_hung_ranks_the_one_that_is_elsewhere_comes_first)
{
	struct child job = start_hung_ranks(
		8, 5, "\nRanks 1, 2, 3, 4, 6, 7: sleeping in all_reduce (hung.py:");
	const json_t *groups =
		value_at(json_of(output_of("\"$GPUSAMPLE\" dump --json -p %d", job.pid)), "groups");
	/* Rank 0 has a further thread, and the last is the launcher. */
	static const char *const ranks[] = { "[5]", "[0]", "[1,2,3,4,6,7]", "[]" };
	assert_equal(json_array_size(groups), 4);
	for (size_t i = 0; i < 4; i++)
		cr_assert_str_eq(compact(json_array_get(groups, i), "ranks"), ranks[i]);
	cr_assert_str_eq(compact(json_array_get(groups, 3), "pids"), format("[%d]", job.pid));
	const json_t *odd = json_array_get(groups, 0);
	assert_contains(compact(json_array_get(value_at(odd, "threads"), 0), "frames"),
			"\"load_checkpoint (/");
	assert_contains(compact(odd, "threads"), "\"name\":\"watchdog\",\"state\":\"waiting\"");
	assert_lacks(read_text(format("/proc/%lld/maps", json_integer_value(json_array_get(
								 value_at(odd, "pids"), 0)))),
		     "gpusample-agent");
	pid_t stopped = (pid_t)json_integer_value(
		json_array_get(value_at(json_array_get(groups, 2), "pids"), 2));
	kill(stopped, SIGSTOP);
	await_dump(job.pid, "Rank 3: stopped in all_reduce (hung.py:");
	kill(stopped, SIGCONT);
	expect_status(finish(&job), 0);
}

Test(dump, a_recording_of_a_hang_keeps_the_stacks_and_spoils_no_other)
{
	struct child job = start_hung_ranks(3, 1, "\nRank 2: sleeping in all_reduce (hung.py:");
	output_of("\"$GPUSAMPLE\" record -o runs/good.data -- \"$WORKLOAD\" alternate:20");
	const char *before = output_of("\"$GPUSAMPLE\" stats runs --csv");
	static const char place[] = "Rank 1: waiting in load_checkpoint (hung.py:";
	const char *errors =
		expect_status(run("\"$GPUSAMPLE\" record -p %d -d 0.1 -o runs/hung.data", job.pid),
			      1)
			.errors;
	assert_contains(errors, place);
	assert_contains(errors, "no kernel was launched");
	assert_contains(
		expect_status(run("\"$GPUSAMPLE\" record -p %d -d 0.1 -o runs/good.data", job.pid),
			      1)
			.errors,
		"left as it is.\nWrote runs/good.data.hang.");
	expect_status(finish(&job), 0);

	assert_contains(output_of("\"$GPUSAMPLE\" dump runs/good.data.hang"), place);
	assert_contains(output_of("\"$GPUSAMPLE\" summary runs/hung.data"), place);
	struct outcome after = expect_status(run("\"$GPUSAMPLE\" stats runs --csv"), 0);
	cr_assert_str_eq(after.output, before);
	assert_contains(after.errors, "nothing was launched were left out: runs/hung.data");
	output_of("\"$GPUSAMPLE\" report runs");
	output_of("\"$GPUSAMPLE\" diff runs runs/good.data");
	output_of("\"$GPUSAMPLE\" trend runs/good.data runs/hung.data runs");
	assert_contains(expect_status(run("\"$GPUSAMPLE\" dump runs/good.data"), 1).errors,
			"holds no stacks of a hang");
}

#define WITHOUT_PERF                                                                               \
	"strace -f -o trace --seccomp-bpf -e trace=perf_event_open,ptrace -e inject=perf_event_open:error=EACCES "

/* Only a whole native stack leads below the outermost Python frame. */
static void assert_all_threads(const char *text)
{
	assert_contains(text, "    spin (unstoppable.py:");
	assert_contains(text, "    spawn (unstoppable.py:");
	assert_contains(text, "    await_input (unstoppable.py:");
	assert_contains(text, "__libc_start_main");
}

static struct child start_unstoppable(const char *prefix)
{
	require_root();
	struct child child = start("%s/usr/bin/python3 \"$SCENES/unstoppable.py\"", prefix);
	await_dump(child.pid, "    epoll_wait (");
	await_dump(child.pid, "posix_spawn (");
	return child;
}

static void assert_unharmed(struct child *child)
{
	send_line(child);
	cr_assert_str_eq(expect_status(finish(child), 0).output, "1\n");
}

Test(dump, only_a_running_thread_is_paused_and_only_without_perf_events)
{
	struct child child = start_unstoppable("");
	assert_all_threads(await_dump(child.pid, "__libc_start_main"));
	const char *text = "";
	for (int i = 0; i < 20 && !strstr(text, "__libc_start_main"); i++)
		text = dump_of(WITHOUT_PERF, child.pid);
	assert_all_threads(text);
	assert_contains(read_text("trace"), format("PTRACE_SEIZE, %d,", child.pid));
	cr_assert_str_eq(output_of("grep -oE 'PTRACE_SEIZE, [0-9]+' trace | sort -u"),
			 format("PTRACE_SEIZE, %d\n", child.pid));
	assert_unharmed(&child);
}

Test(dump, a_thread_that_another_traces_keeps_its_python_frames)
{
	struct child child = start_unstoppable("strace -o /dev/null -e trace=none ");
	struct outcome outcome =
		expect_status(run(WITHOUT_PERF "\"$GPUSAMPLE\" dump -p %d", child.pid), 0);
	assert_contains(outcome.output, ", running\n    spin (unstoppable.py:");
	assert_contains(outcome.errors, "have no native frames");
	assert_unharmed(&child);
}

Test(dump, a_stopped_process_stays_stopped)
{
	require_root();
	struct child child = start("cat");
	await_dump(child.pid, "Process");
	kill(child.pid, SIGSTOP);
	await_dump(child.pid, ", stopped\n");
	assert_contains(dump_of(WITHOUT_PERF, child.pid), ", stopped\n");
	assert_contains(read_text(format("/proc/%d/status", child.pid)), "T (stopped)");
	kill(child.pid, SIGCONT);
	expect_status(finish(&child), 0);
}

Test(dump, what_cannot_be_read_is_refused_with_a_remedy)
{
	require_root();
	expect_status(run("\"$GPUSAMPLE\" dump"), 2);
	expect_status(run("\"$GPUSAMPLE\" dump -p x"), 2);
	assert_contains(expect_status(run("\"$GPUSAMPLE\" dump -p 2147483647"), 1).errors,
			"there is no process");
	output_of("cp \"$GPUSAMPLE\" .");
	output_of("chmod a+rx . gpusample");
	assert_contains(
		expect_status(
			run("env TMPDIR=/tmp setpriv --reuid 65534 --regid 65534 --clear-groups ./gpusample dump -p %d",
			    getpid()),
			1)
			.errors,
		"sudo");
}

Test(dump, a_parent_that_stands_like_its_child_is_in_its_group)
{
	require_root();
	struct child child = start("/usr/bin/python3 -c 'import os; os.fork(); os.read(0, 1)'");
	await_dump(child.pid, "Processes ");
	expect_status(finish(&child), 0);
}
