#include <math.h>

#include "report/compare/diff/diff_output.h"
#include "report/compare/diff/step_output.h"

const char *diff_verdict_name(const struct diff *diff, enum verdict verdict)
{
	if (diff->basis == SAMPLES_ALONE && verdict_is_significant(verdict))
		return verdict == VERDICT_SLOWER ? "more" : "fewer";
	return verdict_names[verdict];
}

struct diff_summary diff_summary(const struct diff *diff)
{
	static const enum verdict order[] = { VERDICT_SLOWER, VERDICT_FASTER,  VERDICT_NEW,
					      VERDICT_GONE,   VERDICT_RESIZED, VERDICT_UNCLEAR,
					      VERDICT_SAME,   VERDICT_TOO_FEW };
	size_t counts[ARRAY_SIZE(order)] = { 0 };
	vec_each(row, &diff->rows)
		counts[(*row)->verdict]++;
	struct diff_summary summary = { "No kernel is left to compare." };
	if (!diff->rows.count)
		return summary;
	if (counts[VERDICT_SAME] == diff->rows.count)
		return (struct diff_summary){ "No kernel's speed changed beyond the noise." };
	size_t used = 0;
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		enum verdict verdict = order[i];
		bool of_samples = diff->basis == SAMPLES_ALONE;
		const char *words = diff_verdict_name(diff, verdict);
		if (verdict == VERDICT_SAME)
			words = "within the noise";
		else if (verdict == VERDICT_UNCLEAR && of_samples)
			words = "without a clear change";
		else if (verdict == VERDICT_TOO_FEW)
			words = "with too little data";
		else if (of_samples && (verdict == VERDICT_SLOWER || verdict == VERDICT_FASTER))
			words = verdict == VERDICT_SLOWER ? "with more samples"
							  : "with fewer samples";
		if (counts[verdict])
			used += (size_t)snprintf(summary.text + used, sizeof(summary.text) - used,
						 "%s%u %s", used ? ", " : "",
						 (unsigned)counts[verdict], words);
	}
	snprintf(summary.text + used, sizeof(summary.text) - used, ".");
	return summary;
}

struct diff_headline diff_headline(const struct diff *diff)
{
	const struct diff_row *row = diff_worst_row(diff, VERDICT_SLOWER);
	bool of_samples = diff->basis == SAMPLES_ALONE, is_slower = row;
	const char *opening = of_samples ? "The largest growth is in" : "The worst slowdown is in";
	if (!row && !of_samples && (row = diff_worst_row(diff, VERDICT_UNCLEAR)))
		opening = "Noise may hide a slowdown in";
	if (!row && (row = diff_worst_row(diff, VERDICT_FASTER)))
		opening = "The largest saving is in";
	char kernel[256] = "";
	if (row)
		snprintf(kernel, sizeof(kernel), "%s %.200s: %+.1f%%.", opening,
			 short_name(&diff->kernel_names, row->key.kernel, NAME_IN_PROSE).text,
			 100 * (row->ratio - 1));
	/* A slower step says it all, and a kernel's launch would only distract from its cause. */
	struct step_sentence step = step_diff_sentence(&diff->step);
	if (diff->step.is_compared && (diff->step.verdict == VERDICT_SLOWER ||
				       (diff->step.verdict == VERDICT_FASTER && !is_slower)))
		*kernel = '\0';
	struct diff_headline headline;
	snprintf(headline.text, sizeof(headline.text), "%s%s%s", is_slower ? kernel : step.text,
		 *kernel && *step.text ? " " : "", is_slower ? step.text : kernel);
	return headline;
}

static json_t *real_or_null(bool is_known, double number)
{
	return is_known ? json_real(number) : json_null();
}

static json_t *value_json(const struct diff *diff, double value)
{
	if (diff->basis == SAMPLES_ALONE)
		return json_count((uint64_t)fmin(round(value), 0x1p62));
	return diff->basis == TIME_PER_LAUNCH ? json_known(value) : real_or_null(value > 0, value);
}

static json_t *shifts_json(const shift_list *shifts, bool are_lines)
{
	json_t *list = json_array();
	vec_each(shift, shifts) {
		if (shift->change == 0)
			break;
		json_t *object = json_pack("{so sf sf sf}", "name", json_text(shift->name),
					   "change", shift->change, "before", shift->share[BEFORE],
					   "after", shift->share[AFTER]);
		if (are_lines) {
			json_put(&object, "file",
				 shift->file ? json_text(shift->file) : json_null());
			json_put(&object, "line", json_known(shift->line));
			json_put(&object, "source",
				 shift->source ? json_text(shift->source) : json_null());
		}
		json_push(&list, object);
	}
	return list;
}

static void put_side(json_t **object, const struct diff *diff, const struct diff_row *row,
		     enum side side)
{
	const struct timing *timing = &row->sides[side];
	const struct {
		const char *name;
		json_t *value;
	} facts[] = {
		{ "share", json_real(row->share[side]) },
		{ "launches",
		  diff->runs[side].run.profile.recordings_with[METRIC_LAUNCHES]
			  ? json_count((uint64_t)fmin(timing->totals[METRIC_LAUNCHES], 0x1p62))
			  : json_null() },
		{ "has_uncounted_launches", json_boolean(timing->has_uncounted_launches) },
		{ "estimated", json_boolean(diff_side_is_estimate(diff, row, side)) },
		{ "shape", json_string(shape_text(&timing->key.shape, timing->shape_count).text) },
		{ "registers", json_known(row->kernel->registers[side]) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		char key[32];
		snprintf(key, sizeof(key), "%s_%s", facts[i].name, side ? "after" : "before");
		json_put(object, key, facts[i].value);
	}
}

static json_t *row_json(const struct diff *diff, const struct diff_row *row)
{
	json_t *object = json_object();
	timing_key_json(&object, &row->key, row->shape_count, &diff->kernel_names);
	json_put(&object, "before", value_json(diff, row->value[BEFORE]));
	json_put(&object, "after", value_json(diff, row->value[AFTER]));
	json_put(&object, "change", real_or_null(row->ratio > 0, row->ratio - 1));
	json_put(&object, "noise", real_or_null(row->margin > 0, expm1(fmin(row->margin, 20))));
	json_put(&object, "significant", json_boolean(diff_row_is_significant(row)));
	json_put(&object, "verdict", json_string(diff_verdict_name(diff, row->verdict)));
	json_put(&object, "outliers_capped", json_boolean(row->is_capped));
	json_put(&object, "estimated",
		 json_boolean(diff_side_is_estimate(diff, row, BEFORE) ||
			      diff_side_is_estimate(diff, row, AFTER)));
	put_side(&object, diff, row, BEFORE);
	put_side(&object, diff, row, AFTER);
	const struct timing *sides = row->sides;
	json_put(&object, "communication",
		 json_boolean(sides[BEFORE].is_communication || sides[AFTER].is_communication));
	json_put(&object, "lines", shifts_json(&row->kernel->lines, true));
	json_put(&object, "stalls", shifts_json(&row->kernel->stalls, false));
	return object;
}

static json_t *run_json(const struct diff *diff, enum side side)
{
	const struct timings *run = &diff->runs[side];
	return json_pack("{so so so}", "path", json_text(diff->paths[side]), "label",
			 json_text(diff->labels[side]), "started", json_text(timings_started(run)));
}

static json_t *gate_json(const struct gate *gate)
{
	static const char *const outcomes[] = { [GATE_PASSED] = "passed",
						[GATE_REGRESSED] = "regressed",
						[GATE_UNDECIDED] = "undecided" };
	return gate ? json_pack("{ss so}", "outcome", outcomes[gate->outcome], "reason",
				json_text(gate->reason))
		    : json_null();
}

json_t *diff_json(const struct diff *diff, const struct gate *gate)
{
	static const char *const units[] = { [TIME_PER_LAUNCH] = "ns per launch",
					     [SAMPLES_PER_LAUNCH] = "samples per launch",
					     [SAMPLES_ALONE] = "samples" };
	json_t *rows = json_array();
	vec_each(row, &diff->rows)
		json_push(&rows, row_json(diff, *row));
	return json_pack("{s[oo] so sO ss ss ss so so so so so so}", "runs", run_json(diff, BEFORE),
			 run_json(diff, AFTER), "filters", json_text(diff->filters ?: ""),
			 "differences", diff->differences, "metric", metric_names[diff->metric],
			 "unit", units[diff->basis], "summary", diff_summary(diff).text, "headline",
			 json_text(diff_headline(diff).text), "gate", gate_json(gate), "warnings",
			 json_warnings(&diff->notes), "left_out", json_count(diff->left_out),
			 "step", step_diff_json(&diff->step), "rows", rows);
}
