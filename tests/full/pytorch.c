/* The stacks of real PyTorch, and programs that are started through Python or a shell. */
#include <inttypes.h>

#include "tests/system/harness.h"

#define PYTHON "\"$PYTORCH_ENV/bin/python\""

SYSTEM_SUITE(pytorch);

enum {
	STEPS = 50,
	LAUNCHES_IN_A_STEP = 6
};

/* The launches of the stacks that start with `root` and have the parts in this order. */
static int64_t launches_along(const char *lines, const char *root, const char *const *parts)
{
	int64_t total = 0;
	char *rest;
	for (char *line = strtok_r(format("%s", lines), "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		const char *at = starts_with(line, root) ? line : NULL;
		for (const char *const *part = parts; at && *part; part++)
			at = strstr(at, *part);
		total += at ? strtoll(strrchr(line, ' '), NULL, 10) : 0;
	}
	return total;
}

#define ALONG(lines, root, ...) launches_along(lines, root, (const char *[]){ __VA_ARGS__, NULL })

Test(pytorch, forward_and_backward_have_whole_stacks)
{
	require_root();
	struct outcome outcome = expect_status(run("\"$GPUSAMPLE\" record --stacks all -- " PYTHON
						   " \"$SCENES/train.py\" %d",
						   STEPS),
					       0);
	assert_no_warning_of_stacks(outcome);
	const char *lines = folded("--metric launches");
	assert_equal(folded_total(lines, ""), LAUNCHES_IN_A_STEP * STEPS);
	assert_lacks(lines, "PyEval");
	assert_equal(ALONG(lines, "python;", "__libc_start_main", ";train (train.py:",
			   ";Model.forward (train.py:", ";Sequential.forward (container.py:",
			   ";Block.forward (train.py:", ";c10::Dispatcher::callBoxed(",
			   ";Transform::forward(", ";launch;work "),
		     STEPS);
	assert_equal(ALONG(lines, "python;", ";Model.forward (train.py:", "THPFunction_apply(",
			   ";Custom.forward (train.py:", ";Transform::forward("),
		     STEPS);
	/* The last operator's backward runs on the calling thread, and the others on the device's.
	 */
	assert_equal(ALONG(lines, "python;", ";Model.forward (train.py:",
			   ";[backward] CppNode<Transform>;", ";Transform::backward("),
		     2 * STEPS - 1);
	assert_equal(ALONG(lines, "python;", ";Block.forward (train.py:", ";[backward] "),
		     STEPS - 1);
	/* Nothing is known of the nodes before a thread's first launch. */
	assert_equal(ALONG(lines, "pt_autograd_0;", "Engine::thread_init(",
			   ";[unlinked backward] CppNode<Transform>;", ";Transform::backward("),
		     1);
	assert_equal(ALONG(lines, "python;", ";train (train.py:", ";[backward] CustomBackward;",
			   "PyNode::apply(", ";Custom.backward (train.py:"),
		     STEPS);
}

Test(pytorch, modules_have_their_paths)
{
	require_root();
	output_of("\"$GPUSAMPLE\" record --stacks all -- " PYTHON " \"$SCENES/modules.py\" run");
	output_of("/usr/bin/python3 \"$SCENES/modules.py\" check");
}

Test(pytorch, after_an_attach_without_ebpf_99_percent_reach_their_threads_root)
{
	setenv("WORKLOAD", format("%s/bin/python", getenv("PYTORCH_ENV")), true);
	struct child training = start_workload("\"$SCENES/train.py\"");
	output_of("\"$GPUSAMPLE\" record -p %d -d 2s --no-bpf", training.pid);
	stop_workload(&training);
	int64_t stacks = query("SELECT sum(launches) FROM cell_sum WHERE stack_id");
	int64_t flawed = counter("truncated_stacks") + counter("stacks_without_python");
	cr_assert(stacks >= 50 && flawed * 100 <= stacks, "%lld of %lld", (long long)flawed,
		  (long long)stacks);
	const char *lines = folded("--metric launches");
	cr_assert(ALONG(lines, "python;", ";Block.forward (train.py:") > 0);
	cr_assert(ALONG(lines, "python;", ";[backward] CppNode<Transform>;",
			";Transform::backward(") > 0);
	cr_assert(ALONG(lines, "python;", ";[backward] CustomBackward;",
			";Custom.backward (train.py:") > 0);
}

/* Its output, its messages and its status are the same, and the report of `record` only follows
 * them. */
static void assert_unchanged(const char *command, int status, const char *site, int64_t launches)
{
	require_root();
	setenv("PYTHONPATH", format("%s", getenv("SCENES")), true);
	setenv("PATH", format("%s/bin:%s", getenv("PYTORCH_ENV"), getenv("PATH")), true);
	write_text("input", "a line\n");
	struct outcome plain = expect_status(run("%s <input", command), status);
	struct outcome recorded = expect_status(
		run("\"$GPUSAMPLE\" record --stacks all -- %s <input", command), status);
	cr_assert(*plain.output);
	cr_assert_str_eq(recorded.output, plain.output);
	cr_assert(starts_with(recorded.errors, plain.errors), "%s", recorded.errors);
	assert_equal(folded_total(folded("--metric launches"), site), launches);
}

/* Twice quiet, it prints no time. */
#define PYTEST_ARGUMENTS " -qq -p no:cacheprovider --tb=line \"$SCENES/cases.py\""

Test(pytorch, pytest_behaves_as_it_does_alone)
{
	assert_unchanged("pytest" PYTEST_ARGUMENTS, 1, ";launch_once (cases.py:", 6);
	assert_equal(query("SELECT count(*) FROM " CUDA_PROCESSES), 3);
}

Test(pytorch, so_does_a_module)
{
	assert_unchanged("python -m cases 'two words' '' --pid 3", 3, ";main (cases.py:", 1);
}

Test(pytorch, so_does_a_shell_script_around_both)
{
	write_text("job.sh", "#!/bin/sh\n"
			     "python -m pytest -k captured" PYTEST_ARGUMENTS "\n"
			     "echo \"pytest gave $?\"\n"
			     "python -m cases \"$@\" | tr a-z A-Z\n"
			     "exec python -m cases 7 <input\n");
	output_of("chmod +x job.sh");
	assert_unchanged("./job.sh 'an argument' 0", 7, ";launch_once (cases.py:", 3);
}

Test(pytorch, a_slow_data_loader_is_traced_to_its_transform)
{
	require_root();
	struct outcome outcome =
		expect_status(run("\"$GPUSAMPLE\" record -- " PYTHON " \"$SCENES/loader.py\""), 0);
	assert_contains(outcome.errors, "bound by other work of the host");
	assert_contains(outcome.errors, "of the idle time: blocked in train (loader.py:");
	assert_contains(outcome.errors, "of that in slow_transform (loader.py:");
	assert_contains(folded("--metric idle"), "_MultiProcessingDataLoaderIter._try_get_data");
	/* The transform takes 3 s in all, which is 147 samples. */
	int64_t transform_ns =
		ALONG(folded("--metric cpu"), "", ";_worker_loop (worker.py:",
		      ";Pictures.__getitem__ (loader.py:", ";slow_transform (loader.py:");
	cr_assert(transform_ns > 2.4e9 && transform_ns < 3.6e9, "%" PRId64, transform_ns);
	assert_equal(
		json_array_size(stats_rows("--by process --metric cpu --under slow_transform")), 2);
	output_of("\"$GPUSAMPLE\" report");
	assert_contains(read_text("gpusample.html"), "of that in slow_transform (loader.py:");
}
