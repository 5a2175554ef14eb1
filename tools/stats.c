#include "report/stats.h"
#include "tools/tools.h"

static const char help[] =
	"Usage: gpusample stats [RUN...] [OPTIONS]\n"
	"Prints each kernel's share, launches, mean and median time, registers and main stalls.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data. Several are summed.\n\n"
	"  gpusample stats\n"
	"  gpusample stats run.data --metric time -n 0 --json\n\n"
	"  --metric NAME   rank by samples (the default), time or launches\n"
	"  -n ROWS         how many kernels, 20 by default; 0 for all\n"
	"  --json          print JSON\n";

static struct error *run(const struct reading *reading)
{
	return (reading->json ? stats_print_json : stats_print)(
		&reading->run.profile, reading->metric, reading->rows, stdout);
}

int stats_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "mnj", NULL, run, true }, argc, argv);
}
