/* A helper in the user's own file, inlined at two lines, with samples at 9 to 1. */
#include "tests/system/harness.h"

SYSTEM_SUITE(inlined_helper);

Test(inlined_helper, both_calling_lines_get_their_share)
{
	output_of(
		"\"$GPUSAMPLE\" import \"$BUILD/tests/targets/relative.csv\" --cubin \"$BUILD/tests/targets/relative.cubin\"");
	const char *text = output_of("\"$GPUSAMPLE\" annotate");
	assert_contains(text, "100.0%  100.0%  relative.cu:10  sum += values[i];");
	assert_contains(text, " 90.0%   90.0%  relative.cu:16  values[0] = helper(");
	assert_contains(text, " 10.0%   10.0%  relative.cu:17  values[1] = helper(");
	assert_contains(text, "from relative.cu:17");
	const json_t *kernel = json_array_get(
		value_at(json_of(output_of("\"$GPUSAMPLE\" annotate --json")), "kernels"), 0);
	const json_t *second = json_array_get(value_at(kernel, "calling_lines"), 1);
	assert_equal(number_at(second, "line"), 17);
	assert_equal(number_at(second, "samples"), 100);

	const char *lines = folded("--depth line");
	assert_contains(lines, ";relative.cu:16;helper(float const*, int);relative.cu:10 900\n");
	assert_contains(lines, ";relative.cu:17;helper(float const*, int);relative.cu:10 100\n");
	assert_contains(output_of("\"$GPUSAMPLE\" export --format speedscope"),
			"\"relative.cu:17\"");
	assert_equal(number_at(json_array_get(stats_rows("--by line"), 0), "value"), 1000);
}
