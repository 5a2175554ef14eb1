/* Libraries that come and go, and debug information that lies apart from them. */
#include "tests/system/harness.h"

#define BUILD_ID "0123456789abcdef0123456789abcdef01234567"
#define BY_BUILD_ID ".build-id/01/23456789abcdef0123456789abcdef01234567.debug"
/* Root without the two capabilities that open a deleted file through /proc/PID/map_files. */
#define WITHOUT_MAP_FILES "setpriv --bounding-set -sys_admin,-checkpoint_restore "

SYSTEM_SUITE(libraries);

static void build_plugin(const char *name, const char *flags)
{
	output_of("cc -O2 -g -shared -fPIC -DNAME=%s %s -o %s.so \"$PLUGIN_SOURCE\"", name, flags,
		  name);
}

static struct outcome record_host(const char *prefix, const char *steps)
{
	require_root();
	return expect_status(
		run("%s \"$GPUSAMPLE\" record --stacks all -- \"$BUILD/tests/stacks/host\" %s",
		    prefix, steps),
		0);
}

static int64_t launches_through(const char *frames)
{
	return folded_total(folded("--metric launches"), frames);
}

static int64_t launches_from(const char *name)
{
	return launches_through(format(";main;call;enter;%s;inlined_step;site;launch;work ", name));
}

static void assert_loaded_at_one_address(const char *output)
{
	size_t line = strcspn(output, "\n") + 1;
	cr_assert(strlen(output) == 2 * line && strncmp(output, output + line, line) == 0, "%s",
		  output);
}

Test(libraries, a_library_takes_the_place_of_one_that_was_unloaded)
{
	build_plugin("first", "");
	build_plugin("second", "-DPADDING='\"nop; nop; nop\"'");
	assert_loaded_at_one_address(
		record_host(
			"",
			"load:./first.so call:1 'await:;first;' call:40 unload load:./second.so call:30 'await:;second;'")
			.output);
	/* `enter` is the same in both, so a stack from the moment of the change fits either, and
	 * ends there. */
	int64_t first = launches_through(";first;inlined_step;site;"),
		second = launches_through(";second;inlined_step;site;");
	assert_equal(first, 41);
	assert_equal(second, 30);
	assert_equal(launches_from("first") + launches_from("second") +
			     launches_through("[truncated]"),
		     71);
}

/* Two commits later, the stacks from the moment of the change have all been read. */
#define UNTIL_SETTLED "thread:mark await:mark thread:later await:later"

Test(libraries, where_two_libraries_fit_neither_is_named)
{
	build_plugin("first", "");
	build_plugin("twins", "");
	assert_loaded_at_one_address(
		record_host(
			"",
			"load:./first.so call:1 'await:;first;' call:40 unload load:./twins.so call:30 " UNTIL_SETTLED
			" call:5")
			.output);
	int64_t first = launches_from("first"), twins = launches_from("twins");
	cr_assert(first >= 1 && first <= 41 && twins >= 5 && twins <= 35);
	assert_equal(first + twins + launches_through("[truncated];site;"), 76);
}

Test(libraries, a_library_is_rewritten_in_place_between_two_loads)
{
	build_plugin("first", "");
	build_plugin("second", "");
	record_host(
		"",
		"load:./first.so call:3 'await:;first;' unload 'shell:cp second.so first.so' load:./first.so call:1 " UNTIL_SETTLED
		" call:4");
	assert_equal(launches_from("first"), 3);
	cr_assert(launches_from("second") >= 4);
}

#define REPLACED_BY(file)                                                                          \
	"load:./first.so 'shell:cp " file " new && mv new first.so' call:3 await:site"

Test(libraries, a_library_replaced_on_disk_is_read_as_it_was_mapped)
{
	build_plugin("first", "");
	build_plugin("second", "");
	record_host("", REPLACED_BY("second.so"));
	assert_equal(launches_from("first"), 3);
}

Test(libraries, with_fewer_rights_it_is_unwound_from_memory)
{
	build_plugin("first", "");
	record_host(WITHOUT_MAP_FILES, REPLACED_BY("first.so"));
	assert_equal(launches_from("first"), 3);

	build_plugin("second", "");
	output_of("rm gpusample.data");
	record_host(WITHOUT_MAP_FILES, REPLACED_BY("second.so"));
	assert_equal(launches_through(";main;call;first.so+0x"), 3);
	assert_equal(launches_through("second"), 0);
}

/* Leaves first.so stripped, and first.debug. */
static void split_plugin(const char *build_id)
{
	build_plugin("first", format("-Wl,--build-id=%s", build_id));
	output_of("objcopy --only-keep-debug --compress-debug-sections first.so first.debug");
	output_of("strip first.so");
}

static int64_t named_launches(const char *prefix)
{
	output_of("rm -f gpusample.data");
	record_host(prefix, "load:./first.so call:3 await:site");
	assert_equal(launches_through(";main;call;enter;"), 3);
	return launches_from("first");
}

static void check_debuglink(const char *build_id, const char *other_id)
{
	split_plugin(build_id);
	output_of("objcopy --add-gnu-debuglink=first.debug first.so");
	output_of("mkdir .debug");
	output_of("mv first.debug .debug/");
	build_plugin("wrong", format("-Wl,--build-id=%s", other_id));
	output_of("mv wrong.so first.debug");
	assert_equal(named_launches(""), 3);
	cr_assert(
		query("SELECT line FROM frame WHERE function = 'inlined_step' AND file LIKE '/%%/plugin.c'") >
		0);
}

Test(libraries, a_debug_link_is_followed_past_a_file_of_another_build)
{
	check_debuglink("0x" BUILD_ID, "sha1");
}

Test(libraries, without_a_build_id_its_checksum_decides)
{
	check_debuglink("none", "none");
}

Test(libraries, a_debug_file_is_found_by_build_id)
{
	split_plugin("0x" BUILD_ID);
	assert_equal(named_launches(""), 0);
	output_of("install -D first.debug debug/" BY_BUILD_ID);
	write_text("with-debug.sh",
		   "mkdir upper\n"
		   "mv debug upper/\n"
		   "mount -t overlay -o lowerdir=\"$PWD/upper\":/usr/lib none /usr/lib\n"
		   "exec \"$@\"\n");
	assert_equal(named_launches("unshare --mount sh -e with-debug.sh"), 3);
}

Test(libraries, what_dwz_moved_to_a_common_file_is_read)
{
	const char *common_types = "-include stdio.h -fno-eliminate-unused-debug-types";
	build_plugin("first", common_types);
	build_plugin("second", common_types);
	output_of("dwz -m common.debug -M common.debug first.so second.so");
	assert_contains(output_of("readelf -WS first.so"), ".gnu_debugaltlink");
	assert_equal(named_launches(""), 3);

	/* libdw knows the section by this name too. Left to open the file itself, it would hang. */
	output_of("objcopy --rename-section .gnu_debugaltlink=.zgnu_debugaltlink first.so");
	output_of("rm common.debug");
	output_of("mkfifo common.debug");
	assert_equal(named_launches("timeout -s KILL 30"), 0);
}

Test(libraries, debuginfod_is_asked_when_it_is_configured)
{
	split_plugin("0x" BUILD_ID);
	output_of("install -D first.debug server/buildid/" BUILD_ID "/debuginfo");
	assert_equal(
		named_launches(
			"env DEBUGINFOD_URLS=\"file://$PWD/server\" DEBUGINFOD_CACHE_PATH=\"$PWD/cache\""),
		3);
}

Test(libraries, split_dwarf_is_opened_as_any_file_of_the_targets)
{
	output_of("cc -O2 -g -gsplit-dwarf -fPIC -DNAME=first -c -o first.o \"$PLUGIN_SOURCE\"");
	output_of("cc -shared -o first.so first.o");
	assert_equal(named_launches(""), 3);

	/* Left to open the file itself, libdw would hang. */
	output_of("rm first.dwo");
	output_of("mkfifo first.dwo");
	assert_equal(named_launches("timeout -s KILL 30"), 0);
	assert_equal(launches_through(";enter;first;site;"), 3);
	assert_equal(
		query("SELECT count(*) FROM warning WHERE message LIKE '%%of first.so was not read: first.dwo is missing%%'"),
		1);
}

Test(libraries, a_deeply_nested_name_is_survived_without_a_limit_on_the_stack)
{
	build_plugin("first", "-UNAME -DNAME=_Z1f$(printf P%.0s $(seq 16300))i");
	record_host("prlimit --stack=unlimited", "load:./first.so call:3 await:site");
	assert_equal(launches_through(";main;call;enter;_Z1fPPP"), 3);
}

Test(libraries, stacks_are_collected_while_debug_information_is_read)
{
	require_root();
	build_plugin("first", "-gz");
	/* A child that ends meanwhile must not make the recorder wait either. */
	expect_status(
		run("env LD_PRELOAD=\"$BUILD/tests/stacks/slow_inflation.so\" ASAN_OPTIONS=verify_asan_link_order=0 "
		    "\"$GPUSAMPLE\" record --stacks all -- env -u LD_PRELOAD \"$BUILD/tests/stacks/host\" "
		    "'shell:\"$BUILD/tests/stacks/host\" load:./first.so call:3 thread:early await:early' "
		    "'shell:until test -e held; do sleep 0.02; done' thread:later await:later 'shell:touch go'"),
		0);
	assert_equal(launches_from("first"), 3);
}
