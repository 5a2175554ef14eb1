/* Loops and limits, as annotate and summary give them. */
#include "tests/system/cubin_checks.h"

SYSTEM_SUITE(limits);

Test(limits, loops_are_those_of_nvdisasms_graph)
{
	const char *output = output_of(
		"python3 -B \"$COMPARE_LOOPS\" \"$BUILD\"/tests/loops-sm_75.cubin \"$BUILD\"/tests/loops-sm_80.cubin \"$BUILD\"/tests/loops-sm_90.cubin \"$BUILD\"/tests/loops-newest.cubin");
	assert_contains(output, " loops, 0 differences");
	assert_lacks(output, ": 0 loops");
}

/* Each instruction of the kernel gets 100 samples. */
static const json_t *sampled_throughout(const char *cubin, const char *kernel)
{
	write_text("table", format(TABLE_HEADER "%s\t0\tselected\t100\n", kernel));
	const char *import = format("\"$GPUSAMPLE\" import table --cubin '%s'", cubin);
	const char *annotate = "\"$GPUSAMPLE\" annotate --json --all --sass-limit 0";
	output_of("%s", import);
	const json_t *all =
		json_array_get(value_at(json_of(output_of("%s", annotate)), "kernels"), 0);
	const char *rows = TABLE_HEADER;
	for (size_t i = 0; i < json_array_size(value_at(all, "instructions")); i++)
		rows = format("%s%s\t%zu\tselected\t100\n", rows, kernel, 16 * i);
	write_text("table", rows);
	output_of("%s", import);
	return json_array_get(value_at(json_of(output_of("%s", annotate)), "kernels"), 0);
}

static int64_t line_of(const char *mark)
{
	return strtol(output_of("grep -n '// %s$' \"$LOOPS_SOURCE\"", mark), NULL, 10);
}

Test(limits, loops_have_their_samples_and_lines)
{
	const json_t *kernel = sampled_throughout(built("tests/loops-sm_90.cubin"), "nested");
	const json_t *loops = value_at(kernel, "loops");
	assert_equal(json_array_size(loops), 2);
	const json_t *outer = json_array_get(loops, 0), *inner = json_array_get(loops, 1);
	assert_equal(number_at(inner, "parent"), number_at(outer, "id"));
	assert_equal(number_at(outer, "first_line"), line_of("outer-first"));
	assert_equal(number_at(outer, "last_line"), line_of("outer-last"));
	assert_equal(number_at(inner, "first_line"), line_of("inner-first"));
	assert_equal(number_at(inner, "last_line"), line_of("inner-last"));
	assert_equal(number_at(outer, "samples"), 100 * number_at(outer, "instructions"));
	assert_equal(number_at(outer, "own_samples") + number_at(inner, "samples"),
		     number_at(outer, "samples"));

	const char *text = output_of("\"$GPUSAMPLE\" annotate --all --sass-limit 0");
	const char *parts[] = { format("%%    loop 2, %s: ", text_at(inner, "label")),
				"-- loop 1, ", "-- loop 2, ", "-- loop 1, ",
				"-- outside the loops" };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		assert_contains(text, parts[i]);
		text = strstr(text, parts[i]);
	}
}

Test(limits, a_librarys_loop_is_given_by_its_offsets)
{
	output_of("mkdir third_party");
	write_text(
		"third_party/sum.cu",
		"extern \"C\" __global__ void sum(int *at) { while (*at) at += *at; *at = 1; }\n");
	output_of("\"$NVCC\" -cubin -arch=sm_90 -lineinfo third_party/sum.cu");
	const json_t *loop =
		json_array_get(value_at(sampled_throughout("sum.cubin", "sum"), "loops"), 0);
	cr_assert(json_is_null(value_at(loop, "file")));
	cr_assert_str_eq(text_at(loop, "label"),
			 format("0x%04x-0x%04x", (int)number_at(loop, "first_offset"),
				(int)number_at(loop, "last_offset")));
}

Test(limits, an_import_has_pipes_and_no_launch)
{
	const char *cubin = built("tests/loops-newest.cubin");
	const json_t *limits = value_at(sampled_throughout(cubin, "multiplies"), "limits");
	cr_assert(json_is_true(value_at(limits, "tensor_cores")));
	cr_assert(real_at(value_at(value_at(limits, "pipes"), "tensor"), "share") > 0);
	const char *unknown[] = { "occupancy", "occupancy_limit", "waves", "tail", "launch" };
	for (size_t i = 0; i < ARRAY_SIZE(unknown); i++)
		cr_assert(json_is_null(value_at(limits, unknown[i])), "%s", unknown[i]);
	assert_contains(output_of("\"$GPUSAMPLE\" summary"),
			"by samples:\n 100%  multiplies: issue 100%, tensor cores");
	limits = value_at(sampled_throughout(cubin, "nested"), "limits");
	cr_assert(json_is_false(value_at(limits, "tensor_cores")));
}

static const json_t *first_limits(const char *command)
{
	const json_t *kernels =
		value_at(json_of(output_of("\"$GPUSAMPLE\" %s --json", command)), "kernels");
	return value_at(json_array_get(kernels, 0), "limits");
}

Test(limits, a_recording_gives_the_same_in_annotate_and_summary)
{
	record_workload("", "alternate:200 sync");
	const json_t *limits = first_limits("annotate --sass-limit 0"), *value;
	double not_issued = (double)query("SELECT sum(not_issued) FROM sample") /
			    (double)query("SELECT sum(samples) FROM sample");
	cr_assert_float_eq(real_at(limits, "issue_share"), 1 - not_issued, 1e-4);
	cr_assert_float_eq(real_at(limits, "occupancy"), 1, 1e-9);
	double threads = (double)query("SELECT grid_x * block_x FROM shape WHERE registers");
	cr_assert_float_eq(real_at(limits, "waves"),
			   threads / 2048 / (double)query("SELECT sm_count FROM gpu"), 1e-4);
	cr_assert_str_eq(text_at(limits, "bound"), "memory_latency");
	const char *key;
	json_t *brief = (json_t *)first_limits("summary");
	cr_assert(json_object_size(brief) >= 5);
	json_object_foreach(brief, key, value)
		cr_assert(json_equal(value, value_at(limits, key)), "%s", key);
	assert_contains(output_of("\"$GPUSAMPLE\" summary"), "Bound by memory latency");

	change_recording("gpusample.data", "UPDATE shape SET registers = 128, grid_x = 2");
	limits = first_limits("annotate --sass-limit 0");
	cr_assert_float_eq(real_at(limits, "occupancy"), 0.25, 1e-9);
	cr_assert_str_eq(text_at(limits, "occupancy_limit"), "registers");
	cr_assert_str_eq(text_at(limits, "bound"), "small_launch");
	assert_contains(output_of("\"$GPUSAMPLE\" annotate --sass-limit 0"),
			"25% at most: 16 of 64 warps an SM, limited by 128 registers");
}
