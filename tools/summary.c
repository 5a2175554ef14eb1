#include "report/tables/summary_output.h"
#include "tools/tools.h"

enum {
	DEFAULT_GPUS = 8
};

static const char help[] =
	"Usage: gpusample summary [RUN...] [--json] [--step REGEX] [-n ROWS]\n"
	"Says why a job is slow: the time of its step, and findings ranked by what a fix could win.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data.\n\n"
	"  gpusample summary run/\n"
	"  gpusample summary --step train_step --time 1m..\n\n"
	"  --step REGEX     the kernel or NVTX range that comes once in each step (default: found\n"
	"                   from the order of the kernels)\n"
	"  -n, --rows ROWS  how many ranks to list; 0 for all (default: 8)\n"
	"  --json           print JSON\n";

static int check(struct reading *reading)
{
	reading->run.wants_steps = true;
	reading->rows = reading->has_rows ? reading->rows : DEFAULT_GPUS;
	return 0;
}

static enum bearing rests_on(const struct reading *reading)
{
	return metric_bearing(METRIC_TIME) | metric_bearing(METRIC_IDLE) | IN_STACKS | ON_TARGET;
}

static struct error *run(struct reading *reading)
{
	CLEANUP(summary_deinit) struct summary summary;
	TRY(summary_init(&summary, &reading->run));
	return reading->json
		       ? summary_print_json(&summary, reading->rows, !reading->has_rows, stdout)
		       : summary_print(&summary, reading->rows, stdout) ?: print_any_hang(reading);
}

int summary_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "jnP", check, run, rests_on, false },
			    argc, argv);
}
