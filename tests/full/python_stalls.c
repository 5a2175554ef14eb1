/* Waits for the GIL and collections in each CPython, and the stacks of a hang against py-spy. */
#include "tests/system/harness.h"

SYSTEM_SUITE(python_stalls);

static void check_version(const char *version, bool strips, const char *options)
{
	require_root();
	const char *home = built(format("env/python%s", version));
	output_of("%s '%s/bin/python'", strips ? "strip -o python" : "ln -s", home);
	output_of(
		"env PYTHONHOME='%s' \"$GPUSAMPLE\" record %s -- ./python \"$SCENES/stalls.py\" 6 gil gc",
		home, options);
	const char *idle = folded("--metric idle");
	cr_assert(matching_total(idle, ";site_gil .*;\\[GIL held by\\];tokenizer;.*;hog ") > 0,
		  "%.4000s", idle);
	assert_contains(folded("--metric cpu"), ";[garbage collection] ");
	assert_equal(matching_total(idle, ";hog .*garbage collection"), 0);
}

/* The versions take turns at the two ways to find the collector, and to take a waiter's stack. */
Test(python_stalls, version_3_10)
{
	check_version("3.10", true, "--no-bpf");
}

Test(python_stalls, version_3_12)
{
	check_version("3.12", false, "");
}

Test(python_stalls, version_3_13)
{
	check_version("3.13", true, "");
}

Test(python_stalls, version_3_14)
{
	check_version("3.14", false, "--no-bpf");
}

Test(python_stalls, version_3_15)
{
	check_version("3.15", true, "");
}

/* Gives "function (file:line)" for each of Python's frames. */
static const char *frames_of_dump(const json_t *thread)
{
	const char *text = "";
	size_t i;
	const json_t *frame;
	json_array_foreach(value_at(thread, "frames"), i, frame) {
		const char *name = json_string_value(frame), *class_end = strchr(name, '.');
		/* py-spy leaves the class out. */
		if (strstr(name, ".py:"))
			text = format("%s%s\n", text,
				      class_end < strchr(name, ' ') ? class_end + 1 : name);
	}
	return text;
}

static const char *frames_of_spy(const json_t *threads, int64_t id)
{
	const char *text = "";
	size_t i, j;
	const json_t *thread, *frame;
	json_array_foreach(threads, i, thread) {
		if (number_at(thread, "os_thread_id") != id)
			continue;
		json_array_foreach(value_at(thread, "frames"), j, frame)
			text = format("%s%s (%s:%ld)\n", text, text_at(frame, "name"),
				      text_at(frame, "filename"), number_at(frame, "line"));
	}
	return text;
}

Test(python_stalls, dump_agrees_with_py_spy_on_eight_hung_ranks)
{
	require_root();
	struct child job = start("/usr/bin/python3 \"$SCENES/hung.py\" 8 5");
	for (int i = 0; i < 8; i++)
		read_line(&job);
	/* Until the last rank has come from its print to its wait. */
	const char *places = "";
	for (int i = 0;
	     i < 100 && !(strstr(places, "Ranks 1, 2, 3, 4, 6, 7: sleeping") &&
			  strstr(places, "Rank 0: sleeping") && strstr(places, "Rank 5: waiting"));
	     i++)
		places = output_of("\"$GPUSAMPLE\" dump -p %d", job.pid);
	const json_t *groups =
		value_at(json_of(output_of("\"$GPUSAMPLE\" dump --json -p %d", job.pid)), "groups");
	size_t i, j, compared = 0;
	const json_t *group, *item;
	json_array_foreach(groups, i, group) {
		const json_t *threads = value_at(group, "threads");
		json_array_foreach(value_at(group, "pids"), j, item) {
			json_int_t pid = json_integer_value(item);
			const json_t *spied =
				json_of(output_of("'%s' dump --json --pid %lld",
						  built("env/py-spy/bin/py-spy"), pid));
			assert_contains(frames_of_spy(spied, pid), "hung.py:");
			cr_assert_str_eq(frames_of_dump(json_array_get(threads, 0)),
					 frames_of_spy(spied, pid));
			for (size_t k = 1; !j && k < json_array_size(threads); k++) {
				const json_t *thread = json_array_get(threads, k);
				cr_assert_str_eq(frames_of_dump(thread),
						 frames_of_spy(spied, number_at(thread, "id")));
			}
			compared++;
		}
	}
	assert_equal(compared, 9);
	expect_status(finish(&job), 0);
}
