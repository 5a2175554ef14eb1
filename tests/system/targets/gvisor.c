/* Inside a real sandbox of gVisor. What is written there is gone with it, so one script asks all.
 */
#include "tests/system/harness.h"

SYSTEM_SUITE(gvisor);

Test(gvisor, a_command_is_recorded_with_symbols_and_doctor_says_so)
{
	require_root();
	write_text(
		"script",
		"\"$GPUSAMPLE\" record --stacks all -- sh -c 'RANK=3 \"$WORKLOAD\" alternate:10 sync; true'\n"
		"\"$GPUSAMPLE\" export --format folded --metric launches\n"
		"\"$GPUSAMPLE\" info\n"
		"\"$GPUSAMPLE\" annotate --all\n"
		"\"$GPUSAMPLE\" record -- \"$WORKLOAD\" alternate:10 sync abort\n"
		"\"$GPUSAMPLE\" info\n"
		"\"$GPUSAMPLE\" doctor\n");
	/* runsc writes to a file from its start, whatever the offset. */
	const char *output = output_of(
		"runsc --network=none --ignore-cgroups --root \"$PWD/state\" do sh script 2>&1 | cat");
	assert_contains(output, ";site_long;common 10\n");
	assert_contains(output, ";site_short;common 10\n");
	assert_contains(output, ", rank 3: ");
	assert_contains(output, "values[");
	assert_contains(output, "gVisor has no perf events");
	assert_contains(output, "gVisor: record -- COMMAND works");
	assert_contains(output, "record -p cannot attach under gVisor");
	assert_contains(output, "yes    launch counts and host stacks");
	assert_contains(output, "or else was killed, so the samples");
	assert_unsaid(output, "Upgrade to Linux");
}
