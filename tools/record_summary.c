#include "tools/record_summary.h"

#include "base/log.h"
#include "report/output/warnings.h"
#include "report/run/recorded_time.h"
#include "report/tables/stats.h"
#include "report/tables/summary_output.h"

enum {
	MOST_LINES = 15,
	MOST_ROWS = 5,
	MOST_WARNINGS = 3,
	FIRST_FINDINGS = 3,
	/* A table has its heading, a row, and a line that counts the others. */
	LEAST_TABLE_LINES = 3,
};

typedef VEC(struct profile_warning) warning_list;

/* Those to act on: first what may explain a failure, then what concerns the program itself. */
static struct error *rank_warnings(const struct profile *profile, enum bearing failed,
				   warning_list *ret)
{
	for (int rank = 0; rank < 3; rank++) {
		table_each(struct profile_warning, warning, &profile->warnings) {
			if (warning->bearing & IS_MINOR)
				continue;
			if (rank == (bears_on(warning->bearing, failed) ? 0
				     : warning->bearing & ON_TARGET	? 1
									: 2))
				TRY(vec_add(ret, *warning));
		}
	}
	return NULL;
}

/* How many of `wanted` items of `lines` each fit into the room, which they then take up. */
static size_t fit(size_t *room, size_t wanted, size_t lines)
{
	size_t count = MIN(wanted, *room / lines);
	*room -= count * lines;
	return count;
}

struct layout {
	size_t warnings, findings, rows;
	bool has_blank_lines;
};

/* Gives out the room in the order of importance. */
static struct layout lay_out(size_t room, size_t warnings, size_t findings, size_t rows)
{
	struct layout layout = { .warnings = fit(&room, MIN(warnings, 1), LOG_LINES) };
	layout.findings = fit(&room, MIN(findings, FIRST_FINDINGS), 1);
	layout.warnings += fit(&room, MIN(warnings, MOST_WARNINGS) - layout.warnings, LOG_LINES);
	layout.findings += fit(&room, findings - layout.findings, 1);
	layout.rows = 1 + fit(&room, MIN(MAX(rows, 1), MOST_ROWS) - 1, 1);
	layout.has_blank_lines = fit(&room, 1, 2);
	return layout;
}

static void print_totals(const struct run *run)
{
	const struct recording *recording = &run->recordings.items[0];
	fprintf(stderr, "Recorded %s", recorded_time_of(recording).text);
	if (recording->gpu.count == 1 && *recording->gpu.items[0].name) {
		fputs(" on ", stderr);
		text_print(stderr, recording->gpu.items[0].name, 0);
	}
	fprintf(stderr, ": %s launches, %s PC samples.\n",
		text_count(run->profile.totals[METRIC_LAUNCHES]).text,
		text_count(run->profile.totals[METRIC_SAMPLES]).text);
}

/* Ends the line with a command that reads the recording. */
static void print_command(const char *subcommand, const struct run *run)
{
	fprintf(stderr, "gpusample %s%s\n", subcommand, run->shell_words);
}

static struct error *print_summary(struct run *run, const char *path, enum bearing failed,
				   size_t other_lines)
{
	const struct profile *profile = &run->profile;
	enum metric metric;
	TRY(run_choose_metric(run, NULL, &metric));
	AUTO_VEC warning_list warnings = { 0 };
	TRY(rank_warnings(profile, failed, &warnings));
	CLEANUP(summary_deinit) struct summary summary;
	TRY(summary_init(&summary, run));
	size_t all_warnings = table_count(&profile->warnings);

	/* The first and the last line, the step and the verdict, and those that count what is left
	 * out. */
	size_t fixed_lines =
		2 + summary_brief_lines(&summary) + (all_warnings > 0) + LEAST_TABLE_LINES;
	struct layout layout =
		lay_out(MOST_LINES - MIN(fixed_lines + other_lines, MOST_LINES), warnings.count,
			summary.findings.list.count, stats_row_count(profile, metric));
	const char *blank_line = layout.has_blank_lines ? "\n" : "";
	print_totals(run);
	summary_print_briefly(&summary, layout.findings, stderr);
	fputs(blank_line, stderr);
	TRY(stats_print(profile, metric, layout.rows, stderr));
	fputs(blank_line, stderr);
	for (size_t i = 0; i < layout.warnings; i++)
		log_warning(warnings.items[i].message, warnings.items[i].remedy);
	size_t others = all_warnings - layout.warnings;
	if (others) {
		fprintf(stderr, "For %zu %s warning%s, run: ", others,
			warnings.count ? "more" : "minor", others == 1 ? "" : "s");
		print_command("info", run);
	}
	fprintf(stderr, "Wrote %s. For the flame graph, run: ", path);
	print_command("report", run);
	return NULL;
}

struct error *record_summary_print(const char *path, const struct requirements *required,
				   size_t other_lines)
{
	CLEANUP(run_deinit) struct run run = { .wants_steps = true };
	TRY(run_load(&run, (const char *[]){ path, NULL }));
	struct error *shortfall = requirements_check(required, &run);
	struct error *error = shortfall ? print_summary(&run, path, requirements_bearing(required),
							other_lines + LOG_LINES)
					: print_summary(&run, path, 0, other_lines);
	if (error)
		error_free(shortfall);
	return error ?: shortfall;
}
