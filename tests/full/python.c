/* Python frames from each version of CPython, held against its own traceback. */
#include "tests/system/harness.h"

SYSTEM_SUITE(python);

static const char *environment(const char *version)
{
	return built(format("env/python%s", version));
}

static struct outcome record_scenes(const char *options, const char *python, const char *scenes)
{
	require_root();
	return expect_status(
		run("\"$GPUSAMPLE\" record --stacks all %s -- %s \"$SCENES/scenes.py\" %s", options,
		    python, scenes),
		0);
}

static void check_scenes(const char *options, const char *python)
{
	assert_no_warning_of_stacks(record_scenes(options, python, ""));
	output_of("/usr/bin/python3 \"$SCENES/compare.py\"");
}

static struct outcome record_modules(const char *options, const char *python, const char *part)
{
	require_root();
	return expect_status(
		run("env PYTHONPATH=\"$SCENES/stand_in\" \"$GPUSAMPLE\" record --stacks all %s -- %s \"$SCENES/modules.py\" %s",
		    options, python, part),
		0);
}

/* Modules, the names of threads and a notebook's cells, with a stand-in for PyTorch. */
static void check_modules(const char *options, const char *python)
{
	record_modules(options, python, "run");
	output_of("/usr/bin/python3 \"$SCENES/modules.py\" check");
}

static void check_version(const char *version)
{
	const char *home = environment(version), *python = format("'%s/bin/python'", home);
	check_scenes("", python);
	/* A CPU sample may add a frame for another line of the function. */
	assert_equal(query("SELECT DISTINCT role = 1 AND file = '%s/scenes.py' FROM frame WHERE "
			   "function = 'freed_code' ORDER BY 1",
			   getenv("SCENES")),
		     1);
	check_scenes("--no-bpf", python);
	/* The two share the walk, so the versions take turns. */
	check_modules(version[3] % 2 ? "--no-bpf" : "", python);

	assert_contains(warnings_of(record_scenes("", python, "too_deep")),
			"under [truncated]: 1 (");
	output_of("/usr/bin/python3 \"$SCENES/compare.py\" --inner");

	/* conda-forge's program has the interpreter linked in, and keeps its symbols. */
	const char *library = format("libpython%s.so.1.0", version);
	output_of("strip -o %s '%s/lib/%s'", library, home, library);
	output_of("cc -s -o embedder \"$SCENES/embedder.c\" ./%s -Wl,-rpath,\"$PWD\"", library);
	setenv("PYTHONHOME", home, true);
	assert_no_warning_of_stacks(record_scenes("", "./embedder", ""));
	unsetenv("PYTHONHOME");
	output_of("/usr/bin/python3 \"$SCENES/compare.py\"");
}

Test(python, version_3_10)
{
	check_version("3.10");
}

Test(python, version_3_11)
{
	check_version("3.11");
}

Test(python, version_3_12)
{
	check_version("3.12");
}

Test(python, version_3_13)
{
	check_version("3.13");
}

Test(python, version_3_14)
{
	check_version("3.14");
}

Test(python, version_3_14_free_threaded)
{
	const char *python = format("'%s/bin/python'", environment("3.14t"));
	check_scenes("", python);
	check_scenes("--no-bpf", python);
	check_modules("", python);
}

Test(python, version_3_15)
{
	const char *python = format("'%s/bin/python'", environment("3.15"));
	check_scenes("", python);
	check_modules("--no-bpf", python);
}

Test(python, an_unknown_version_gives_native_frames_and_a_warning)
{
	struct outcome outcome = record_scenes("", format("'%s/bin/python'", environment("3.9")),
					       "native_frames_between");
	assert_contains(outcome.errors, "have native frames only: it is older than Python 3.10");
	assert_contains(outcome.errors, "CPython 3.10 or later");
	const char *lines = folded("--metric launches");
	assert_lacks(lines, "scenes.py");
	assert_lacks(lines, "[truncated]");
	assert_equal(folded_total(lines, ";_PyEval_EvalFrameDefault"), 4);
}

Test(python, a_program_with_the_interpreter_linked_in_keeps_its_own_frames)
{
	output_of(
		"cc -no-pie -rdynamic -o embedder \"$SCENES/embedder.c\" /usr/lib/python3*/config-*/libpython3.*[0-9].a -lm -lz -lexpat");
	check_scenes("", "./embedder");
	record_scenes("", "./embedder", "native_frames_between");
	const char *lines = folded("--metric launches");
	assert_equal(folded_total(lines, ";main;"), 4);
	assert_lacks(lines, "run_mod");
	assert_contains(folded("--metric launches --interpreter-frames"),
			";_PyEval_EvalFrameDefault");
}

Test(python, one_that_is_loaded_after_cuda_has_started_is_noticed)
{
	require_root();
	output_of("cc -DLOAD_LATE -o embedder \"$SCENES/embedder.c\" -ldl");
	const char *home = environment("3.12");
	output_of(
		"env PYTHONHOME='%s' LIBPYTHON='%s/lib/libpython3.12.so' PYTHONPATH=\"$SCENES\" \"$GPUSAMPLE\" record --stacks all -- ./embedder -c '"
		"import launcher, time\n"
		"for _ in range(100): launcher.library.launch(b\"\", 1); time.sleep(0.01)'",
		home, home);
	int64_t lacking = counter("stacks_without_python");
	cr_assert(lacking >= 1 && lacking < 100);
	assert_equal(folded_total(folded("--metric launches"), ";<module> (<string>:2);"),
		     100 - lacking);
}

Test(python, a_subinterpreter_shows_its_own_frames)
{
	require_root();
	write_text(
		"outer.py",
		"import _interpreters, launcher\n"
		"launcher.library.launch(b'', 1)\n"
		"inner = _interpreters.create('legacy')\n"
		"assert not _interpreters.run_string(inner, 'import launcher\\ndef inside(): launcher.library.launch(b\"\", 1)\\ninside()')\n"
		"launcher.library.launch(b'', 1)\n"
		"_interpreters.destroy(inner)\n");
	output_of(
		"env PYTHONPATH=\"$SCENES\" \"$GPUSAMPLE\" record --stacks all -- '%s/bin/python' outer.py",
		environment("3.13"));
	const char *lines = folded("--metric launches");
	assert_equal(folded_total(lines, ";<module> (outer.py:2);launch;"), 1);
	assert_equal(folded_total(lines, ";<module> (<string>:3);inside (<string>:2);launch;"), 1);
	assert_equal(folded_total(lines, ";<module> (outer.py:5);launch;"), 1);
}

Test(python, cpu_samples_have_modules_and_the_names_of_threads)
{
	record_modules("", "/usr/bin/python3", "spin");
	cr_assert(
		matching_total(
			folded("--metric cpu"),
			"^spinner;.*;Block;Block.forward [^;]*;mlp \\(Spinner\\);Spinner.forward ") >
		0);
	/* A name that only counts threads is not taken. */
	assert_equal(matching_total(folded("--metric launches"), "^python3;"), 3);
	record_modules("--no-bpf", "/usr/bin/python3", "spin");
	cr_assert(matching_total(folded("--metric cpu"), "^spinner;") > 0);
}

Test(python, modules_of_an_unknown_layout_have_their_class_and_one_warning)
{
	assert_contains(record_modules("--no-sources", "/usr/bin/python3", "unknown").errors,
			"modules have no paths");
	assert_equal(query("SELECT count(*) FROM warning WHERE message LIKE '%%modules%%'"), 1);
	assert_equal(folded_total(folded("--metric launches"), ";Leaf;Leaf.forward "), 3);
}
