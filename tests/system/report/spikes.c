/* The flight recorder on a server of two processes. `make spikes` has the long cases. */
#include "tests/system/harness.h"

SYSTEM_SUITE(spikes);

static json_t *serve(const char *options, const char *arguments)
{
	return json_of(output_of(
		"env GUIDE_KERNELS=\"$SERVER_KERNELS\" PYTHONPATH=\"$SERVER_MODULES\" \"$GPUSAMPLE\" record %s -- python3 \"$SERVER\" %s",
		options, arguments));
}

static json_t *spikes(const char *options)
{
	return json_of(output_of("\"$GPUSAMPLE\" spikes --json %s", options));
}

/* The bounds allow for a busy machine. */
static const json_t *row_covering(const json_t *rows, const json_t *truth)
{
	int64_t start = number_at(truth, "at_ns"), end = start + number_at(truth, "ns");
	const json_t *row;
	size_t index;
	json_array_foreach(rows, index, row) {
		int64_t at = number_at(row, "wall_ns"), ns = number_at(row, "duration_ns");
		if (at < (start + end) / 2 && at + ns > (start + end) / 2) {
			cr_assert(ns > (end - start) * 3 / 4 && ns < 2 * (end - start));
			assert_contains(text_at(row, "kind"), text_at(truth, "kind"));
			return row;
		}
	}
	cr_assert_fail("no row for %s in %.4000s", json_dumps(truth, 0), json_dumps(rows, 0));
	return NULL;
}

Test(spikes, name_the_function_of_another_process_and_the_kernel_with_its_caller)
{
	require_root();
	const json_t *truth = serve("", "5 --gap 1.8 3.4 --kernel 2.7 --save 4.3");
	const json_t *found = spikes("-n 3"), *rows = value_at(found, "rows");
	assert_equal(json_array_size(rows), 3);
	const json_t *running = row_covering(rows, json_array_get(truth, 0)),
		     *kernel = row_covering(rows, json_array_get(truth, 1)),
		     *sleeping = row_covering(rows, json_array_get(truth, 2));
	assert_contains(text_at(running, "cause"), "ran in evict_blocks (server.py:");
	assert_contains(text_at(sleeping, "cause"), "slept in evict_blocks (server.py:");
	assert_contains(text_at(kernel, "cause"), "softmax ran, which usually takes 100 us");
	assert_contains(text_at(kernel, "cause"), "sample_tokens (server.py:");
	const json_t *threads = value_at(sleeping, "threads");
	cr_assert(number_at(json_array_get(threads, 0), "pid") != number_at(sleeping, "pid"));
	assert_contains(json_dumps(threads, 0), "\"function\": \"work\"");
	assert_contains(json_dumps(value_at(spikes(""), "others"), 0),
			"\"reason\": \"checkpoint\"");

	assert_equal(json_array_size(value_at(spikes("--kernel softmax"), "rows")), 1);
	assert_contains(output_of("\"$GPUSAMPLE\" spikes -n 1"), "more; gpusample spikes -n 0");
	const char *findings = json_dumps(
		value_at(json_of(output_of("\"$GPUSAMPLE\" summary --json")), "findings"), 0);
	assert_contains(findings, "\"kind\": \"spike\", \"text\": \"2 spikes took up to");
	const json_t *softmax = json_array_get(stats_rows("--kernel softmax"), 0);
	cr_assert(real_at(softmax, "max_ns") > 399e6 && real_at(softmax, "max_ns") < 401e6);
	cr_assert(query("SELECT count(*) FROM stretch WHERE kind = 1") > 0);

	change_recording("gpusample.data", "UPDATE stretch SET events = x'00'");
	assert_contains(expect_status(run("\"$GPUSAMPLE\" spikes"), 1).errors, "damaged stretch");
}

Test(spikes, are_found_without_kernel_times_and_without_ebpf)
{
	const json_t *truth = serve("--kernel-times off --no-bpf", "4 --gap 1.8 2.5 --kernel 3.3");
	const json_t *rows = value_at(spikes(""), "rows");
	const json_t *sleeping = row_covering(rows, json_array_get(truth, 1)),
		     *kernel = row_covering(rows, json_array_get(truth, 2));
	assert_contains(text_at(sleeping, "cause"), "Nothing was launched while process");
	assert_contains(text_at(sleeping, "cause"), "slept in evict_blocks (server.py:");
	assert_contains(text_at(kernel, "cause"), "untimed work that ended with softmax");
	cr_assert(json_is_true(value_at(kernel, "estimated")));
}
