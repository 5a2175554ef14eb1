#include "report/tables/annotation.h"
#include "tools/tools.h"

enum {
	DEFAULT_KERNELS = 3
};

static const char help[] =
	"Usage: gpusample annotate [RUN...] [OPTIONS]\n"
	"Prints advice for the hottest kernels, and their source and SASS with two shares of the\n"
	"samples: where warps waited, and what caused the wait. ~ marks an estimate.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data. Several are summed.\n\n"
	"  gpusample annotate\n"
	"  gpusample annotate run.data --kernel gemm --all\n"
	"  gpusample annotate --json --brief\n\n"
	"  -n KERNELS      how many kernels: 3 by default, and all in the full JSON; 0 for all\n"
	"  --all           every instruction of the sampled functions, and not only the hot ones\n"
	"  --brief         limits, advice and the hottest lines, without instructions\n"
	"  --sass-limit TIME   how long nvdisasm may take in all, 10s by default; 0 to do without\n"
	"  --json          print JSON\n";

static int check(struct reading *reading)
{
	if (reading->all && reading->brief)
		return usage_error("annotate", "choose --all or --brief, not both");
	if (!reading->has_rows)
		reading->rows = reading->json && !reading->brief ? 0 : DEFAULT_KERNELS;
	analysis_init(&reading->analysis, &reading->run);
	return 0;
}

static enum bearing rests_on(const struct reading *reading)
{
	return ON_SAMPLES | IN_LINES;
}

static struct error *run(struct reading *reading)
{
	if (!reading->run.profile.totals[METRIC_SAMPLES])
		return error_advise(
			error_new("%s no PC samples, so there is nothing to annotate",
				  reading->run.profile.is_filtered ? "the filters leave"
								   : "the recording holds"),
			"gpusample info shows how it was made, and gpusample stats what it has.");
	enum annotation_detail detail = reading->brief ? ANNOTATE_BRIEF
					: reading->all ? ANNOTATE_ALL
						       : ANNOTATE_HOT;
	return reading->json ? annotation_print_json(&reading->analysis, detail, stdout)
			     : annotation_print(&reading->analysis, detail, stdout);
}

int annotate_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "njasB", check, run, rests_on, false },
			    argc, argv);
}
