#include "report/compare/diff/step_output.h"

#include <math.h>

#include "base/clock.h"
#include "report/output/name_cell.h"
#include "report/tables/stats.h"

static const struct {
	const char *key, *noun;
} breakdowns[BREAKDOWNS] = {
	[BREAKDOWN_PARTS] = { "parts", "part" },
	[BREAKDOWN_RANKS] = { "ranks", "rank" },
	[BREAKDOWN_CALLERS] = { "callers", "caller" },
	[BREAKDOWN_MODULES] = { "modules", "module" },
	[BREAKDOWN_KERNELS] = { "kernels", "kernel" },
};

const char *step_diff_subject(const struct step_diff *step)
{
	return step->without_communication ? "step without communication" : "step";
}

struct row_label {
	char text[sizeof(struct fitted_name) + 128];
};

/* Of a caller with a line, as in " (train.py:12)"; otherwise "". */
static struct row_label place_of(const struct step_row *row)
{
	struct row_label place = { "" };
	if (*row->file)
		snprintf(place.text, sizeof(place.text), " (%.100s:%u)", row->file, row->line);
	return place;
}

static struct row_label label_of(const struct step_diff *step, const struct step_row *row,
				 size_t width)
{
	struct row_label label;
	snprintf(label.text, sizeof(label.text), "%s%.120s",
		 short_name(step->kernel_names, row->name, width).text, place_of(row).text);
	return label;
}

static struct short_text step_text(const struct step_diff *step, enum side side)
{
	return text_duration(step->sides[side].mean.value);
}

struct step_sentence step_diff_sentence(const struct step_diff *step)
{
	static const char *const findings[] = {
		[VERDICT_SAME] = "is within the noise",
		[VERDICT_SLOWER] = "is slower",
		[VERDICT_FASTER] = "is faster",
		[VERDICT_UNCLEAR] = "is too noisy to judge",
		[VERDICT_RESIZED] = "does other work, so it is not judged",
		[VERDICT_LOAD] = "seems to wait for requests, so it is not judged",
	};
	struct step_sentence sentence = { "" };
	if (!step->is_compared)
		return sentence;
	int used =
		snprintf(sentence.text, sizeof(sentence.text), "The %s %s: %+.1f%%, from %s to %s.",
			 step_diff_subject(step), findings[step->verdict], 100 * (step->ratio - 1),
			 step_text(step, BEFORE).text, step_text(step, AFTER).text);
	const struct step_row *cause = &step->cause;
	if (verdict_is_significant(step->verdict) && cause->name)
		snprintf(sentence.text + used, sizeof(sentence.text) - (size_t)used,
			 " What changed most is %s time%s%s, above all in %.250s.",
			 step_part_names[cause->part], step->late_rank ? " on " : "",
			 step->late_rank ?: "", label_of(step, cause, NAME_IN_PROSE).text);
	return sentence;
}

static struct short_text change_text(const struct step_row *row)
{
	double change = step_row_change(row);
	struct short_text text = { "-" };
	if (fabs(change) >= 1)
		snprintf(text.text, sizeof(text.text), "%s%c%.20s", row->is_estimate ? "~" : "",
			 change > 0 ? '+' : '-', text_duration(fabs(change)).text);
	return text;
}

static struct short_text amount_text(const struct step_row *row, enum side side)
{
	return stats_duration(floor(row->ns[side]), row->is_estimate);
}

/* A lone row only repeats the step, or says that nothing stands out. */
static bool explains(const struct step_diff *step, enum breakdown breakdown)
{
	size_t count = step->breakdowns[breakdown].count;
	return breakdown == BREAKDOWN_PARTS ? count > 0
					    : count > 1 && step->verdict != VERDICT_SAME;
}

static void print_row(const struct step_diff *step, const struct step_row *row, bool shows_part,
		      FILE *out)
{
	int used = fprintf(out, "%10s %10s %10s  ", change_text(row).text,
			   amount_text(row, BEFORE).text, amount_text(row, AFTER).text);
	char after[160];
	snprintf(after, sizeof(after), "%.120s%s%s", place_of(row).text, shows_part ? ": " : "",
		 shows_part ? step_part_names[row->part] : "");
	name_cell_print((struct name_cell){ NULL, row->name, after, step->kernel_names, true },
			used, out);
}

void step_diff_print(const struct step_diff *step, FILE *out)
{
	if (!step->is_compared)
		return;
	fprintf(out, "\nTime per %s (%s -> %s steps, noise %.0f%%):\n%10s %10s %10s\n",
		step_diff_subject(step), text_count(step->sides[BEFORE].count).text,
		text_count(step->sides[AFTER].count).text, 100 * expm1(fmin(step->margin, 20)),
		"CHANGE", "BEFORE", "AFTER");
	print_row(step,
		  &(struct step_row){
			  "step", "",
			  .ns = { step->sides[BEFORE].mean.value, step->sides[AFTER].mean.value } },
		  false, out);
	for (enum breakdown breakdown = 0; breakdown < BREAKDOWNS; breakdown++) {
		if (!explains(step, breakdown))
			continue;
		bool is_one_ranks = step->late_rank && breakdown > BREAKDOWN_RANKS;
		fprintf(out, "By %s%s", breakdowns[breakdown].noun, is_one_ranks ? ", on " : "");
		text_print(out, is_one_ranks ? step->late_rank : "", 0);
		fputs(":\n", out);
		vec_each(row, &step->breakdowns[breakdown])
			print_row(step, row,
				  breakdown == BREAKDOWN_CALLERS && row->part < STEP_PARTS, out);
	}
}

static json_t *ms_json(double ns)
{
	return json_real(ns / MILLISECOND);
}

static json_t *rows_json(const struct step_diff *step, enum breakdown breakdown)
{
	json_t *rows = json_array();
	vec_each(row, &step->breakdowns[breakdown]) {
		json_t *object = json_pack(
			"{so so ss? so so so sb}", "name", json_text(row->name), "label",
			json_text(label_of(step, row, WIDEST_NAME).text), "part",
			row->part < STEP_PARTS ? step_part_names[row->part] : NULL, "before_ms",
			ms_json(row->ns[BEFORE]), "after_ms", ms_json(row->ns[AFTER]), "change_ms",
			ms_json(step_row_change(row)), "estimated", row->is_estimate);
		if (breakdown == BREAKDOWN_CALLERS) {
			json_put(&object, "file", *row->file ? json_text(row->file) : json_null());
			json_put(&object, "line", json_known(row->line));
		}
		json_push(&rows, object);
	}
	return rows;
}

json_t *step_diff_json(const struct step_diff *step)
{
	if (!step->is_compared)
		return json_null();
	const struct step_timing *then = &step->sides[BEFORE], *now = &step->sides[AFTER];
	json_t *object = json_pack(
		"{so so so so sf sf ss sb sb so}", "before_ms", ms_json(then->mean.value),
		"after_ms", ms_json(now->mean.value), "count_before", json_count(then->count),
		"count_after", json_count(now->count), "change", step->ratio - 1, "noise",
		expm1(fmin(step->margin, 20)), "verdict", verdict_names[step->verdict],
		"significant", verdict_is_significant(step->verdict), "without_communication",
		step->without_communication, "explained_on",
		step->late_rank ? json_text(step->late_rank) : json_null());
	for (enum breakdown breakdown = 0; breakdown < BREAKDOWNS; breakdown++)
		json_put(&object, breakdowns[breakdown].key, rows_json(step, breakdown));
	return object;
}
