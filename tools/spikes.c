#include "report/tables/spike_table.h"
#include "tools/tools.h"

enum {
	DEFAULT_ROWS = 20
};

static const char help[] =
	"Usage: gpusample spikes [RUN...] [--json] [-n ROWS]\n"
	"Lists the rare gaps and kernels that took far longer than usual, each with its cause.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data.\n\n"
	"  gpusample spikes\n"
	"  gpusample spikes --time 5m..6m --json\n\n"
	"  -n, --rows ROWS  how many to list; 0 for all (default: 20, and all in JSON)\n"
	"  --json           print JSON, with the stack of every thread\n";

static int check(struct reading *reading)
{
	reading->run.wants_spikes = true;
	if (!reading->has_rows)
		reading->rows = reading->json ? 0 : DEFAULT_ROWS;
	return 0;
}

static enum bearing rests_on(const struct reading *reading)
{
	return metric_bearing(METRIC_TIME) | metric_bearing(METRIC_IDLE) | IN_STACKS | ON_TARGET;
}

static struct error *run(struct reading *reading)
{
	const struct run *run = &reading->run;
	CLEANUP(spikes_deinit) struct spikes spikes;
	TRY(spikes_find(&run->stretches, &run->profile, &spikes));
	return (reading->json ? spikes_print_json : spikes_print)(&spikes, run, reading->rows,
								  stdout);
}

int spikes_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "jn", check, run, rests_on, false },
			    argc, argv);
}
