/* Stacks through the code of real compilers that write no .eh_frame. */
#include "tests/system/harness.h"

SYSTEM_SUITE(generated_code);

/* 3.12's trampolines keep no frame pointer, and those of later versions do. */
Test(generated_code, pythons_trampolines_are_passed_and_folded_away)
{
	require_root();
	write_text(
		"train.py",
		"import ctypes, os, subprocess, time\n"
		"gpu = ctypes.CDLL(os.environ['LIBLAUNCH'])\n"
		"def step(): gpu.launch(b'', 1)\n"
		"def train(): step()\n"
		"gpu.start_cuda()\n"
		"train()\n"
		"# Generated code is read from the living process.\n"
		"export = [os.environ['GPUSAMPLE'], 'export', '--format', 'folded', '--metric', 'launches']\n"
		"while b';step' not in subprocess.run(export, capture_output=True).stdout: time.sleep(0.1)\n");
	static const char *const versions[] = { "3.12", "3.14" };
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		output_of("rm -f gpusample.data");
		output_of(
			"\"$GPUSAMPLE\" record --stacks all -- \"$BUILD/env/python%s/bin/python\" -X perf train.py",
			versions[i]);
		output_of("rm /tmp/perf-%lld.map",
			  (long long)query("SELECT pid FROM " CUDA_PROCESSES));
		const char *lines = folded("--metric launches");
		assert_lacks(lines, "[truncated]");
		assert_equal(
			folded_total(
				lines,
				";<module> (train.py:6);train (train.py:4);step (train.py:3);launch;work "),
			1);
		cr_assert(query(
			"SELECT count(*) FROM frame WHERE function LIKE 'py::train:%%/train.py'"));
	}
}

static void check_go(const char *options, const char *program)
{
	output_of("rm -f gpusample.data");
	output_of("\"$GPUSAMPLE\" record --stacks all %s -- ./%s", options, program);
	const char *lines = folded("--metric launches"),
		   *call = "main._Cfunc_in_c;runtime.cgocall;runtime.asmcgocall;[^;]*;launch;work ";
	assert_equal(matching_total(lines, format(";runtime.goexit;runtime.main;main.main;"
						  "main.\\(\\*Server\\).Step;%s",
						  call)),
		     1);
	assert_equal(matching_total(lines, format(";runtime.goexit;[^;]*;main.worker;"
						  "(main.\\(\\*Server\\).Step;){301}%s",
						  call)),
		     1);
}

Test(generated_code, gos_callers_are_found_through_cgo)
{
	require_root();
	output_of("cp \"$SCENES/../go/server.go\" .");
	const char *build =
		"env GOROOT=\"$BUILD/env/go/go\" GOCACHE=\"$BUILD/env/go/cache\" GOFLAGS= CC=cc CGO_ENABLED=1 "
		"CGO_LDFLAGS=\"$LIBLAUNCH -Wl,-rpath-link,$BUILD/sim\" \"$BUILD/env/go/bin/go\" build";
	output_of("%s -o server server.go", build);
	check_go("", "server");
	output_of("strip server");
	check_go("--no-bpf", "server");
}
