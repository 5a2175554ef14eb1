/* The names that nvcc gives to what is static, or in an anonymous namespace. */
#include "tests/system/harness.h"

SYSTEM_SUITE(internal_linkage);

#define SHIFT "(anonymous namespace)::shift(int, float*)"

static const char *record_build(const char *build)
{
	output_of(
		"\"$GPUSAMPLE\" record --stacks all -o %s.data -- \"$BUILD/tests/stacks/%s/internal\"",
		build, build);
	const char *lines = folded(format("%s.data", build));
	assert_contains(lines, ";bend(float);");
	assert_lacks(lines, "_INTERNAL_");
	assert_lacks(lines, "__nv_static_");
	lines = folded(format("--metric launches %s.data", build));
	assert_equal(folded_total(lines, ";main;left;" SHIFT " [left.cu] "), 40);
	assert_equal(folded_total(lines, ";main;right;" SHIFT " [right.cu] "), 80);
	return lines;
}

Test(internal_linkage, names_have_no_hashes_stay_apart_and_match_across_builds)
{
	require_root();
	/* Without -rdc, nothing in its symbol tells one static kernel from the other. */
	assert_equal(folded_total(record_build("whole"), ";scale(int, float*) "), 120);
	assert_equal(folded_total(record_build("rdc"), ";right;scale(int, float*) [right.cu] "),
		     80);

	const json_t *row,
		*rows = value_at(
			json_of(output_of("\"$GPUSAMPLE\" diff --json whole.data rdc.data")),
			"rows");
	size_t index, shifts = 0;
	json_array_foreach(rows, index, row)
		shifts += starts_with(text_at(row, "name"), SHIFT);
	assert_equal(shifts, 2);
}
