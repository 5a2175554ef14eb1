/* What diff and trend share. */
#include "tools/tools.h"

bool writes_to_stdout(const struct reading *reading)
{
	return reading->output && strcmp(reading->output, "-") == 0;
}

int check_comparison(const struct reading *reading, const char *subcommand)
{
	if (reading->run.filter.has_step && filter_picks_work(&reading->run.filter))
		return usage_error(
			subcommand,
			"--kernel and --under leave the step out, so they cannot go with --step");
	return reading->json && writes_to_stdout(reading)
		       ? usage_error(subcommand, "--json and -o - cannot share standard output")
		       : 0;
}

struct error *finish_comparison(struct reading *reading, const struct profile *notes,
				const char *page,
				struct error *(*write)(const struct reading *, FILE *),
				const void *result)
{
	/* In a log that joins the two streams, the results come first. main checks for errors. */
	(void)fflush(stdout);
	/* The tables show times, launches and the lines that moved; only the page has stacks. */
	bool has_stacks = page || reading->run.filter.has_under;
	if (!reading->json)
		warnings_print(notes,
			       ON_TRACING | ON_SAMPLES | IN_LINES | (has_stacks ? IN_STACKS : 0));
	if (!page)
		return NULL;
	reading->result = result;
	struct error *error = write_output(reading, page, write);
	reading->result = NULL;
	if (!error && !writes_to_stdout(reading))
		fprintf(stderr, "Wrote %s: open it in a browser.\n", page);
	return error;
}
