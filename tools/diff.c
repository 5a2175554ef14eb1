#include "base/text.h"
#include "report/compare/diff/diff_output.h"
#include "report/compare/diff/shifts.h"
#include "tools/tools.h"

/* Without --min-share, a kernel below this is shown, but cannot trip the gate. */
#define GATE_MIN_SHARE 0.01

static const char help[] =
	"Usage: gpusample diff BEFORE AFTER [OPTIONS]\n"
	"       gpusample diff RUN --rank RANKS [OPTIONS]\n"
	"Says what differs between two runs. It compares the time of the job's step, and shows which\n"
	"parts, ranks, callers, modules and kernels explain the change. Then it compares the time of a\n"
	"launch for each kernel and launch configuration, or without kernel times its samples.\n"
	"BEFORE and AFTER are each a recording or a folder of them. Given one run, it compares RANKS\n"
	"with the other ranks.\n"
	"With --fail-above the status is 3 for a slowdown beyond both the limit and the noise, and 1\n"
	"for nothing to compare, too little data or different GPU models.\n\n"
	"  gpusample diff main.data branch.data\n"
	"  gpusample diff main.data branch.data -o diff.html\n"
	"  gpusample diff baseline/ nightly/ --fail-above 10 --time 30s..\n"
	"  gpusample diff nightly/ --rank 5\n\n"
	"  -o FILE         also write a page with a differential flame graph; - for that alone, on\n"
	"                  standard output\n"
	"  --json          print JSON, of all rows\n"
	"  -n ROWS         how many rows, 20 by default; 0 for all\n"
	"  --metric NAME   compare by time (the default) or samples\n"
	"  --step REGEX    the kernel or NVTX range that comes once in each step, as in summary\n"
	"  --fail-above PERCENT   fail if the step or a kernel is slower by more than this\n"
	"  --min-share PERCENT   leave out kernels below this share of both runs; without it, those\n"
	"                  below 1% are shown but cannot fail\n";

struct outcome {
	const struct diff *diff;
	const struct gate *gate; /* NULL without --fail-above */
};

static int check(struct reading *reading)
{
	if (reading->path_count != SIDES &&
	    (reading->path_count != 1 || !reading->run.filter.ranks.count))
		return usage_error("diff",
				   "diff takes two runs, BEFORE and AFTER, or one run and --rank");
	if (reading->metric_name &&
	    find_word(reading->metric_name, (const char *[]){ "time", "samples", NULL }) < 0)
		return usage_error("diff", "diff compares by time or samples, not by %s",
				   reading->metric_name);
	return check_comparison(reading, "diff");
}

static struct error *write_page(const struct reading *reading, FILE *out)
{
	const struct outcome *outcome = reading->result;
	return diff_write_page(outcome->diff, outcome->gate, out);
}

static struct error *announce(struct reading *reading, const struct gate *gate)
{
	if (gate->outcome == GATE_UNDECIDED)
		return error_advise(error_new("the gate cannot decide: %s", gate->reason), "%s",
				    gate->remedy);
	reading->has_regressed = gate->outcome == GATE_REGRESSED;
	fputs(reading->has_regressed ? "Regression: " : "Passed: ", stderr);
	text_print(stderr, gate->reason, 0);
	fputs(".\n", stderr);
	return NULL;
}

static struct error *run(struct reading *reading)
{
	CLEANUP(diff_deinit) struct diff diff;
	TRY(diff_init(&diff, &(struct diff_request){ { reading->paths[BEFORE],
						       reading->paths[reading->path_count - 1] },
						     &reading->run.filter,
						     reading->metric_name,
						     reading->min_share,
						     reading->path_count == 1 }));
	TRY(shifts_find(&diff));
	struct gate gate = { reading->fail_above,
			     reading->has_min_share ? reading->min_share : GATE_MIN_SHARE };
	struct outcome outcome = { &diff, reading->has_gate ? &gate : NULL };
	if (outcome.gate)
		TRY(gate_decide(&gate, &diff));
	if (reading->json)
		TRY(json_print(diff_json(&diff, outcome.gate), stdout));
	else if (!writes_to_stdout(reading))
		TRY(diff_print(&diff, reading->rows, stdout));
	for (size_t side = 0; side < SIDES; side++)
		restrict_output(reading, &diff.runs[side].run);
	TRY(finish_comparison(reading, &diff.notes, reading->output, write_page, &outcome));
	return outcome.gate ? announce(reading, &gate) : NULL;
}

int diff_main(int argc, char **argv)
{
	return reading_main(
		&(struct reading_command){ help, "mojnFSP", check, run, .compares = true }, argc,
		argv);
}
