/* The sources of reproducible builds, whose paths are relative. */
#include "tests/system/harness.h"

SYSTEM_SUITE(relative_sources);

#define SOURCE "tests/workloads/targets/relative.cu"
#define KEPT "SELECT count(*) FROM source WHERE path LIKE '%%relative.cu'"
#define MISSING "There is no source text for "

/* A copy under `root`, changed by a script of sed's. */
static void place_source(const char *root, const char *script)
{
	output_of("install -D \"$TARGETS/relative.cu\" %s/" SOURCE, root);
	output_of("sed -i '%s' %s/" SOURCE, script, root);
}

/* The recorder runs in the test's folder, and the program in `folder`. */
static const char *record_in(const char *folder)
{
	return warnings_of(expect_status(
		run("\"$GPUSAMPLE\" record --pc-sampling off --cpu-rate 0 -- env -C %s \"$PWD/tree/out/bin/relative\"",
		    folder),
		0));
}

Test(relative_sources, the_hosts_are_found_around_the_program_or_its_folder_and_only_if_they_fit)
{
	output_of("install -D \"$BUILD/tests/targets/relative\" tree/out/bin/relative");
	const char *warnings = record_in(".");
	assert_contains(warnings, MISSING);
	assert_contains(warnings, "Record in the folder that it was built in");

	place_source("older", "1d");
	assert_contains(record_in("older"), "older/" SOURCE " does not match the code");
	assert_equal(query(KEPT), 0);

	place_source("tree", "");
	assert_lacks(record_in("older"), "relative.cu, whose path is relative");
	assert_equal(
		query(KEPT
		      " AND path LIKE '%%/tree/tests/%%' AND path IN (SELECT file FROM frame)"),
		1);

	place_source("edited", "s/10000/20000/");
	assert_contains(record_in("edited"), "could be it");
	assert_equal(query(KEPT), 0);
}

static const char *import(void)
{
	write_text("table.csv", "function,pc_offset,stall,samples\ntwice,0,selected,10\n");
	output_of("cp \"$BUILD/tests/targets/relative.cubin\" .");
	output_of("\"$GPUSAMPLE\" import table.csv --cubin relative.cubin");
	return output_of("\"$GPUSAMPLE\" annotate --all 2>&1");
}

Test(relative_sources, and_so_are_the_gpus_under_bazels_name_for_its_folder)
{
	assert_contains(import(), MISSING "/proc/self/cwd/" SOURCE);
	place_source(".", "s/twice/other/");
	assert_contains(import(), "does not match the code");
	assert_equal(query(KEPT), 0);
	place_source(".", "");
	const char *annotation = import();
	assert_contains(annotation, "__global__ void twice(");
	assert_lacks(annotation, MISSING);
}

Test(relative_sources, so_is_a_python_script_that_a_launcher_runs_and_that_leaves_its_folder)
{
	write_text("train.py", "import ctypes, os\n"
			       "library = ctypes.CDLL(os.environ['LIBLAUNCH'])\n"
			       "os.chdir('elsewhere')\n"
			       "library.start_cuda()\n"
			       "def step():\n"
			       "    library.launch(b'step', 1000)\n"
			       "step()\n"
			       "library.synchronize()\n");
	output_of("mkdir elsewhere");
	write_text("elsewhere/train.py",
		   "def other():\n    pass\n\n\ndef another():\n    pass\n\n\n");
	write_text(
		"launcher.py",
		"import os, sys\n"
		"command = [sys.executable, '-c', 'import runpy; runpy.run_path(\"train.py\")']\n"
		"os.execve(command[0], command, dict(os.environ, RANK='2'))\n");
	output_of("\"$GPUSAMPLE\" record -- /usr/bin/python3 launcher.py");
	assert_equal(
		query("SELECT instr(text, 'def step') > 0 FROM source WHERE path = 'train.py'"), 1);
	assert_equal(query("SELECT rank = '2' FROM " CUDA_PROCESSES), 1);
}
