#include <math.h>

#include "base/text.h"
#include "report/compare/diff/diff_output.h"
#include "report/compare/diff/step_output.h"
#include "report/output/name_cell.h"
#include "report/tables/stats.h"

enum {
	SHIFTED_KERNELS = 5,
	SHIFTS_SHOWN = 4,
	LABEL_WIDTH = 16,
};

static void print_run(const struct diff *diff, enum side side, FILE *out)
{
	const struct timings *run = &diff->runs[side];
	const char *parts[] = { diff->paths[side], diff->labels[side], timings_started(run) };
	fprintf(out, "%-8s", side ? "After" : "Before");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		fputs(i && *parts[i] ? ", " : "", out);
		text_print(out, parts[i], 0);
	}
	fputc('\n', out);
}

static void print_differences(const json_t *differences, FILE *out)
{
	fputs(json_array_size(differences)
		      ? "\nWhat differs between the runs:\n"
		      : "\nNothing that was recorded of the GPU, driver, libraries and settings differs.\n",
	      out);
	size_t index;
	const json_t *difference;
#define TEXT(key) (json_string_value(json_object_get(difference, key)) ?: "-")
	int width = LABEL_WIDTH;
	json_array_foreach(differences, index, difference)
		width = MAX(width, (int)strlen(TEXT("what")) + 2);
	json_array_foreach(differences, index, difference) {
		fprintf(out, "  %-*s", width, TEXT("what"));
		text_print(out, TEXT("before"), 0);
		if (strlen(TEXT("before")) + strlen(TEXT("after")) > 60)
			fprintf(out, "\n%*s", width - 2, "");
		fputs(" -> ", out);
		text_print(out, TEXT("after"), 0);
		fputc('\n', out);
#undef TEXT
	}
}

PRINTF_LIKE(2, 0) static struct short_text figure(bool is_known, const char *format, double number)
{
	struct short_text result = { "-" };
	if (is_known)
		snprintf(result.text, sizeof(result.text), format, number);
	return result;
}

static struct short_text value_text(const struct diff *diff, const struct diff_row *row,
				    enum side side)
{
	double value = row->value[side];
	if (diff->basis == TIME_PER_LAUNCH)
		return stats_duration(value, diff_side_is_estimate(diff, row, side));
	return value >= 100 || diff->basis == SAMPLES_ALONE
		       ? text_count((uint64_t)fmin(round(value), 0x1p62))
		       : figure(value > 0, "%.3g", value);
}

static struct short_text launches_text(const struct timing *timing)
{
	struct short_text result =
		text_count((uint64_t)fmin(timing->totals[METRIC_LAUNCHES], 0x1p62));
	result.text[strlen(result.text)] = timing->has_uncounted_launches ? '+' : '\0';
	return result;
}

static bool has_several_models(const struct diff *diff)
{
	vec_each(row, &diff->rows) {
		if ((*row)->key.model != diff->rows.items[0]->key.model &&
		    strcmp((*row)->key.model, diff->rows.items[0]->key.model) != 0)
			return true;
	}
	return false;
}

static struct error *print_row(const struct diff *diff, const struct diff_row *row, FILE *out)
{
	const struct timing *then = &row->sides[BEFORE], *now = &row->sides[AFTER];
	double change = 100 * (row->ratio - 1);
	struct short_text noise = figure(row->margin > 0, row->margin < 2 ? "%.0f%%" : ">600%%",
					 100 * expm1(row->margin));
	int used = fprintf(
		out, "%-7s %8s %6s %10s %10s", diff_verdict_name(diff, row->verdict),
		figure(row->ratio > 0, fabs(change) < 0.05 ? "0.0%%" : "%+.1f%%", change).text,
		noise.text, value_text(diff, row, BEFORE).text, value_text(diff, row, AFTER).text);
	if (diff->basis == SAMPLES_ALONE)
		used += fprintf(out, "  %5.1f%% -> %5.1f%%  ", 100 * row->share[BEFORE],
				100 * row->share[AFTER]);
	else
		used += fprintf(out, " %5.1f%% %9s -> %-9s ",
				100 * row->share[row->verdict == VERDICT_GONE ? BEFORE : AFTER],
				launches_text(then).text, launches_text(now).text);
	struct shape_text first = shape_text(&then->key.shape, then->shape_count),
			  last = shape_text(&row->key.shape, row->shape_count);
	bool is_reshaped = *first.text && strcmp(first.text, last.text) != 0;
	bool names_model = has_several_models(diff);
	AUTO_FREE char *notes = text_format(
		"%s%s%s%s%s%s%s%s", *last.text ? " " : "", is_reshaped ? first.text : "",
		is_reshaped ? " -> " : "", last.text, names_model ? " on " : "",
		names_model ? row->key.model : "", row->is_capped ? " (outliers capped)" : "",
		now->is_communication ? " (waits for other ranks)" : "");
	TRY_ALLOC(notes);
	name_cell_print((struct name_cell){ NULL, row->key.kernel, notes, &diff->kernel_names },
			used, out);
	return NULL;
}

static bool has_shifted(const shift_list *shifts)
{
	return shifts->count && shifts->items[0].change != 0;
}

static void print_shifts(const char *kind, const shift_list *shifts, FILE *out)
{
	for (size_t i = 0; i < MIN(shifts->count, SHIFTS_SHOWN) && shifts->items[i].change != 0;
	     i++) {
		const struct shift *shift = &shifts->items[i];
		int used = fprintf(out, "  %-9s %+6.1f%%  %5.1f%% -> %5.1f%%  ", kind,
				   100 * shift->change, 100 * shift->share[BEFORE],
				   100 * shift->share[AFTER]);
		char source[128];
		snprintf(source, sizeof(source), "  %s", shift->source ?: "");
		name_cell_print(
			(struct name_cell){ shift->name, .after = shift->source ? source : NULL },
			used, out);
	}
	if (shifts->count > SHIFTS_SHOWN && shifts->items[SHIFTS_SHOWN].change != 0)
		fprintf(out, "  ... and more %ss; -o and --json show all.\n", kind);
}

static void print_insides(const struct diff *diff, size_t rows, FILE *out)
{
	for (size_t i = 0, shown = 0; i < rows; i++) {
		const struct diff_kernel *kernel = diff->rows.items[i]->kernel;
		const uint32_t *registers = kernel->registers;
		bool has_other_registers = registers[BEFORE] && registers[AFTER] &&
					   registers[BEFORE] != registers[AFTER];
		if (kernel->rank != i || (!has_shifted(&kernel->lines) &&
					  !has_shifted(&kernel->stalls) && !has_other_registers))
			continue;
		if (shown == SHIFTED_KERNELS) {
			fputs("... and in more kernels; -o and --json show all.\n", out);
			break;
		}
		fputs(shown++ ? ""
			      : "\nWhat moved within kernels: the change in the kernel's cost, and shares of it:\n",
		      out);
		name_cell_print(
			(struct name_cell){ .name = kernel->name, .names = &diff->kernel_names }, 0,
			out);
		print_shifts("line", &kernel->lines, out);
		print_shifts("stall", &kernel->stalls, out);
		if (has_other_registers)
			fprintf(out, "  registers %15u -> %6u\n", registers[BEFORE],
				registers[AFTER]);
	}
}

struct error *diff_print(const struct diff *diff, size_t limit, FILE *out)
{
	static const char *const bases[] = { [TIME_PER_LAUNCH] = "Time per launch",
					     [SAMPLES_PER_LAUNCH] = "Samples per launch",
					     [SAMPLES_ALONE] = "Samples" };
	print_run(diff, BEFORE, out);
	print_run(diff, AFTER, out);
	print_differences(diff->differences, out);
	struct diff_headline headline = diff_headline(diff);
	size_t width = text_terminal_width(out) ?: SIZE_MAX;
	fputc('\n', out);
	if (*headline.text)
		text_print_wrapped(out, headline.text, width, 0);
	step_diff_print(&diff->step, out);
	fputs(diff->step.is_compared ? "\n" : "", out);
	char summary[sizeof(struct diff_summary) + 32];
	snprintf(summary, sizeof(summary), "%s: %s", bases[diff->basis], diff_summary(diff).text);
	text_print_wrapped(out, summary, width, 0);
	size_t count = limit ? MIN(limit, diff->rows.count) : diff->rows.count;
	if (count) {
		int used = fprintf(
			out, "%-7s %8s %6s %10s %10s%s", "", "CHANGE", "NOISE", "BEFORE", "AFTER",
			diff->basis == SAMPLES_ALONE ? "        SHARE       "
						     : "  SHARE        LAUNCHES        ");
		name_cell_print((struct name_cell){ "KERNEL" }, used, out);
	}
	for (size_t i = 0; i < count; i++)
		TRY(print_row(diff, diff->rows.items[i], out));
	if (count < diff->rows.count)
		fprintf(out, "... and %zu more; -n 0 shows all.\n", diff->rows.count - count);
	if (diff->left_out)
		fprintf(out, "... and %zu below --min-share.\n", diff->left_out);
	print_insides(diff, count, out);
	return NULL;
}
