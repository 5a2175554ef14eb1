#include "tests/system/harness.h"

SYSTEM_SUITE(sanitizers);

Test(sanitizers, a_target_that_looks_for_leaks_finds_none_of_ours)
{
	output_of(
		"\"$GPUSAMPLE\" record -- env ASAN_OPTIONS=detect_leaks=1 \"$BUILD/tests/targets/sanitized\"");
	assert_equal(query("SELECT count(DISTINCT function_id) FROM sample"), 2);
}
