// A target that forks and executes. "--" in place of a step executes what follows. The first
// argument may name what it does before it starts CUDA: "split" forks, and parent and child both
// run the steps; "late-split" first waits for a line; "shun" keeps the driver from loading the
// agent.
#include <link.h>
#include <sys/wait.h>
#include <thread>

#include "tests/workloads/steps.h"

// Set by slow.c for as long as it is being loaded.
extern "C" {
std::atomic<int> library_is_half_loaded;
}

extern "C" __global__ void work(int steps, float *values)
{
	values[threadIdx.x] = steps;
}

SITE(site_first, work<<<WAVE, THREADS>>>(20 * MICROSECOND, data))
SITE(site_second, work<<<WAVE, THREADS>>>(20 * MICROSECOND, data))

static void await_child(pid_t child)
{
	int status;
	check(waitpid(child, &status, 0) == child && status == 0, "the child exited well");
}

// The child does what needs the locks of the loader and of the agent. A hang ends by its alarm.
static void fork_once()
{
	pid_t child = fork();
	if (child != 0)
		return await_child(child);
	alarm(20);
	check(!library_is_half_loaded, "no library was half loaded");
	dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return 0; }, nullptr);
	exit(0);
}

static void fork_beside_launches(long rounds)
{
	std::atomic<bool> is_over{ false };
	std::thread launcher([&] {
		while (!is_over)
			site_first();
	});
	repeat(rounds, [](long) { fork_once(); });
	is_over = true;
	launcher.join();
}

// Like a data loader's worker, it has libcuda and cannot use it. It ends with its parent.
static void fork_worker(long)
{
	int lifeline[2];
	CHECK(pipe(lifeline));
	pid_t child = fork();
	if (child == 0) {
		char byte;
		close(lifeline[1]);
		_exit(read(lifeline[0], &byte, 1));
	}
	say(std::to_string(child).c_str());
}

static char **next_program;

static const std::vector<Step> steps = {
	{ "first", [](long rounds) { repeat(rounds, [](long) { site_first(); }); } },
	{ "second", [](long rounds) { repeat(rounds, [](long) { site_second(); }); } },
	{ "forks", fork_beside_launches },
	{ "worker", fork_worker },
	{ "sync", [](long) { CHECK(cudaDeviceSynchronize()); } },
	{ "ready", [](long) { say("ready"); } },
	{ "wait", wait_for_line },
	{ "--", [](long) { CHECK(execvp(next_program[0], next_program)); } },
};

int main(int argc, char **argv)
{
	for (int i = argc - 1; i > 0; i--) {
		if (strcmp(argv[i], "--") == 0)
			next_program = argv + i + 1;
	}
	std::string prelude = argc > 1 ? argv[1] : "";
	if (prelude == "shun") {
		std::string agent = getenv("CUDA_INJECTION64_PATH");
		unsetenv("CUDA_INJECTION64_PATH");
		CHECK(cudaMalloc(&data, 1));
		setenv("CUDA_INJECTION64_PATH", agent.c_str(), true);
	}
	if (prelude == "late-split") {
		say("ready");
		wait_for_line(0);
	}
	bool splits = prelude == "split" || prelude == "late-split",
	     skips = splits || prelude == "shun";
	pid_t child = splits ? fork() : 0;
	int status = run_steps(steps, argc - skips, argv + skips);
	if (child)
		await_child(child);
	return status;
}
