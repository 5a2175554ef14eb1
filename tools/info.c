#include "report/tables/info.h"
#include "tools/tools.h"

static const char help[] =
	"Usage: gpusample info [RUN...] [--json]\n"
	"Prints how a recording was made, what it holds, its overhead and all of its warnings.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data.\n\n"
	"  gpusample info run.data\n\n"
	"  --json   print JSON\n";

static int check(struct reading *reading)
{
	reading->run.wants_steps = true;
	return 0;
}

static enum bearing rests_on(const struct reading *reading)
{
	return ON_ALL_DATA | ON_TARGET | IN_ALL_DETAIL;
}

static struct error *run(struct reading *reading)
{
	return (reading->json ? info_print_json : info_print)(&reading->run, stdout)
		       ?: print_any_hang(reading);
}

int info_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "j", check, run, rests_on, false },
			    argc, argv);
}
