#include <spawn.h>

#include "base/huge_pages.h"
#include "report/html/page.h"
#include "report/html/page_stretches.h"
#include "tools/tools.h"

static const char help[] =
	"Usage: gpusample report [RUN...] [OPTIONS]\n"
	"Writes one HTML file, which opens offline, with a flame graph from host call sites to GPU\n"
	"source lines, instructions and stall reasons. It holds the text of the source files.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data. Several are summed.\n\n"
	"  gpusample report --open\n"
	"  gpusample report run.data -o run.html\n\n"
	"  -o FILE         instead of gpusample.html; - for standard output\n"
	"  --metric NAME   open on time (the default), samples, launches, cpu, idle, sync or bytes\n"
	"  --interpreter-frames   keep the native frames of Python's interpreter\n"
	"  --sass-limit TIME   how long nvdisasm may take in all, 10s by default; 0 to do without\n"
	"  --open          show it in the browser\n";

/* `struct reading` is every command's, and these are of the page alone. */
static struct page_parts parts;
static struct analysis *analysis;

static int check(struct reading *reading)
{
	reading->rows = 0;
	reading->run.wants_steps = reading->run.wants_events = true;
	/* With some to spare, since not every long stretch turns out to be a spike. */
	reading->run.most_events = 3 * (size_t)MOST_PAGE_EVENTS;
	analysis = &reading->analysis;
	analysis_init(analysis, &reading->run);
	page_parts_init(&parts, &reading->run);
	return 0;
}

static struct error *write_page(const struct reading *reading, FILE *out)
{
	return page_write(analysis, &parts, reading->metric, out);
}

static struct error *open_in_browser(const char *path)
{
	AUTO_FREE char *absolute = realpath(path, NULL);
	TRY_ALLOC(absolute);
	pid_t opener;
	int failure = posix_spawnp(&opener, "xdg-open", NULL, NULL,
				   (char *[]){ "xdg-open", absolute, NULL }, environ);
	return failure ? error_advise(error_os(failure, "cannot run xdg-open"),
				      "Open %s in a browser yourself.", absolute)
		       : NULL;
}

static enum bearing rests_on(const struct reading *reading)
{
	return ON_ALL_DATA | IN_ALL_DETAIL;
}

static struct error *run(struct reading *reading)
{
	const char *path = reading->output ? reading->output : "gpusample.html";
	TRY(write_output(reading, path, write_page));
	if (strcmp(path, "-") == 0)
		return NULL;
	fprintf(stderr, "Wrote %s%s\n", path, reading->open ? "" : ": open it in a browser.");
	return reading->open ? open_in_browser(path) : NULL;
}

int report_main(int argc, char **argv)
{
	huge_pages_prefer();
	int status = reading_main(
		&(struct reading_command){ help, "moOIs", check, run, rests_on, true }, argc, argv);
	page_parts_deinit(&parts);
	return status;
}
