/* Stacks through code that has no unwind table. */
#include "tests/system/harness.h"

SYSTEM_SUITE(generated_code);

static const char *record_plugin(const char *flags, const char *source, const char *prefix,
				 const char *steps)
{
	require_root();
	output_of("cc -O2 -shared -fPIC %s -o plugin.so \"${PLUGIN_SOURCE%%/*}/%s\"", flags,
		  source);
	output_of("\"$GPUSAMPLE\" record --stacks all -- %s \"$BUILD/tests/stacks/host\" "
		  "load:./plugin.so call:1 %s",
		  prefix, steps);
	return folded("--metric launches");
}

#define JIT_FLAGS "-fno-omit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-cp -fno-ipa-sra"

Test(generated_code, the_callers_are_found_or_left_out_but_never_invented)
{
	const char *lines = record_plugin(JIT_FLAGS, "jit.c", "", "await:site");
	assert_equal(folded_total(lines, ";main;call;enter;run;[generated code];site;"), 2);
	assert_equal(folded_total(lines, "host;[truncated];[generated code];site;"), 1);
	assert_lacks(lines, "never_a_caller");
}

Test(generated_code, names_come_from_a_growing_map_in_the_targets_namespaces)
{
	write_text(
		"private-tmp.sh",
		"mount -t tmpfs none /mnt\n"
		"mkdir /mnt/upper /mnt/work\n"
		"mount -t overlay -o lowerdir=/tmp,upperdir=/mnt/upper,workdir=/mnt/work none /tmp\n"
		"exec \"$@\"\n");
	const char *lines = record_plugin(JIT_FLAGS " -DWITH_MAP", "jit.c",
					  "unshare --mount --pid --fork sh -e private-tmp.sh",
					  "await:JIT::opaque call:1 await:JIT::recompiled");
	static const char *const names[] = { "optimised", "interpreted", "recompiled" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_equal(
			folded_total(lines, format(";main;call;enter;run;JIT::%s;site;", names[i])),
			1);
	assert_equal(folded_total(lines, "[truncated];JIT::opaque;site;"), 1);
}

Test(generated_code, a_library_with_only_debug_frame_is_passed_too)
{
	const char *lines =
		record_plugin("-g -fno-asynchronous-unwind-tables", "plugin.c", "", "await:site");
	assert_equal(folded_total(lines, ";main;call;enter;plugin;inlined_step;site;"), 1);
}

Test(generated_code, code_that_was_moved_to_anonymous_memory_keeps_its_names)
{
	const char *lines = record_plugin("-g -D_GNU_SOURCE", "moved.c", "", "await:site");
	assert_equal(folded_total(lines, ";main;call;enter;plugin;inlined_step;site;"), 1);
}
