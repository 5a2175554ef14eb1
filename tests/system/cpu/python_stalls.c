/* Waits for the GIL and collections, in Debian's interpreter, which is static and stripped. */
#include "tests/system/harness.h"

SYSTEM_SUITE(python_stalls);

static void assert_about(int64_t ns, int64_t true_ns, const char *stacks)
{
	cr_assert(ns > true_ns / 3 && ns < true_ns * 3 / 2, "%ld ns, not %ld, in:\n%.4000s", ns,
		  true_ns, stacks);
}

static const char *text_of_finding(const json_t *summary, const char *kind)
{
	size_t i;
	const json_t *finding;
	json_array_foreach(value_at(summary, "findings"), i, finding) {
		if (strcmp(text_at(finding, "kind"), kind) == 0)
			return text_at(finding, "text");
	}
	return format("no finding of kind %s in %s", kind, json_dumps(summary, 0));
}

static void check_stalls(const char *options, const char *collector)
{
	require_root();
	const json_t *spent = json_of(output_of(
		"\"$GPUSAMPLE\" record %s -- /usr/bin/python3 \"$SCENES/stalls.py\" 12 gil gc lock",
		options));
	const char *idle = folded("--metric idle");
	assert_about(
		matching_total(
			idle,
			";site_gil .*;\\[GIL held by\\];tokenizer;.*;hog \\(stalls.py:[0-9]+\\);\\[waiting for the GIL\\] "),
		number_at(spent, "gil"), idle);
	assert_about(folded_total(idle, ";[garbage collection]"), number_at(spent, "gc"), idle);
	assert_equal(matching_total(idle, ";site_lock .*(GIL held|garbage collection)"), 0);
	cr_assert(folded_total(folded("--metric cpu"), ";[garbage collection] ") > 0);

	const json_t *summary = json_of(output_of("\"$GPUSAMPLE\" summary --json"));
	assert_contains(text_of_finding(summary, "gil"), "held most of all by hog (stalls.py:");
	assert_contains(text_of_finding(summary, "gc"), collector);
}

Test(python_stalls, a_hog_of_the_gil_and_a_collection_are_named)
{
	check_stalls("", "garbage collection, most of all in site_gc (stalls.py:");
}

Test(python_stalls, without_bpf_only_the_collections_caller_is_missing)
{
	check_stalls("--no-bpf", "during Python's garbage collection.");
}

static void check_spike(const char *options, const char *stall, const char *cause)
{
	require_root();
	output_of(
		"env RARE=1 \"$GPUSAMPLE\" record %s -- /usr/bin/python3 \"$SCENES/stalls.py\" 1 %s",
		options, stall);
	assert_contains(output_of("\"$GPUSAMPLE\" spikes --json"), cause);
	const json_t *summary = json_of(output_of("\"$GPUSAMPLE\" summary --json"));
	assert_lacks(text_of_finding(summary, stall), "no finding of kind");
}

Test(python_stalls, a_rare_hog_is_the_cause_of_a_spike_even_without_bpf)
{
	check_spike(
		"--no-bpf", "gil",
		"was [waiting for the GIL], which the thread tokenizer held in hog (stalls.py:");
}

Test(python_stalls, so_is_a_long_collection)
{
	check_spike("", "gc", ", inside [garbage collection].");
}
