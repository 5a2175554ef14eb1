#include "report/analysis/limits/limits_output.h"
#include "report/analysis/stalls.h"
#include "report/tables/annotation.h"
#include "symbolize/join/kernel_parts.h"
#include "symbolize/join/own_code.h"

enum {
	BRIEF_FINDINGS = 3
};

static json_t *share_json(uint64_t part, uint64_t whole)
{
	return json_real((double)part / (double)MAX(whole, 1));
}

static void put_line(json_t **object, const char *file_key, const char *line_key,
		     const struct frame *frame)
{
	bool is_known = frame && frame->line;
	json_put(object, file_key, is_known ? json_text(frame->file) : json_null());
	json_put(object, line_key, is_known ? json_count(frame->line) : json_null());
}

static json_t *place_json(const struct advice_place *place)
{
	json_t *object = json_pack("{so so so sb so so}", "label", json_text(place->label),
				   "evidence", json_text(place->evidence), "samples",
				   json_count(place->samples), "estimated", place->estimated,
				   "function", json_text(place->site->waited.function), "offset",
				   json_count(place->site->waited.offset));
	put_line(&object, "file", "line", place->frame);
	json_put(&object, "loop", place->loop ? json_count(place->loop->number) : json_null());
	return object;
}

/* The keys that the short form has too. */
static json_t *finding_json(const struct advice *advice, const struct kernel *kernel)
{
	json_t *object =
		json_pack("{ss so sb sf sf}", "kind", topic_texts[advice->topic].key, "share",
			  share_json(advice->samples, kernel->totals[METRIC_SAMPLES]), "estimated",
			  advice->estimated, "gain", advice->gain, "step_gain", advice->step_gain);
	double speedups[] = { speedup_of(advice->gain), speedup_of(advice->step_gain) };
	json_put(&object, "speedup", speedups[0] > 0 ? json_real(speedups[0]) : json_null());
	json_put(&object, "step_speedup", speedups[1] > 0 ? json_real(speedups[1]) : json_null());
	put_line(&object, "file", "line", advice->places[0].frame);
	json_put(&object, "meaning", json_text(advice->meaning));
	json_put(&object, "remedy", json_text(advice->remedy));
	return object;
}

json_t *advice_json(const struct profile *profile, const struct kernel_analysis *kernel)
{
	json_t *list = json_array();
	vec_each(advice, &kernel->advice.findings) {
		json_t *places = json_array();
		for (size_t i = 0; i < advice->place_count; i++)
			json_push(&places, place_json(&advice->places[i]));
		json_t *object = finding_json(advice, kernel->kernel);
		json_put(&object, "title", json_string(topic_texts[advice->topic].title));
		json_put(&object, "samples", json_count(advice->samples));
		json_put(&object, "share_of_all",
			 share_json(advice->samples, profile->totals[METRIC_SAMPLES]));
		json_put(&object, "hidden", json_boolean(advice->is_hidden));
		json_put(&object, "bound", json_text(advice->bound));
		json_put(&object, "places", places);
		json_push(&list, object);
	}
	return list;
}

/* A damaged recording may name a stall with any bytes. */
static void put_stall(json_t **object, const void *stall, json_t *value)
{
	AUTO_JSON json_t *name = json_text(table_key(stall));
	json_put(object, json_string_value(name) ?: "", value);
}

static json_t *stalls_json(const struct profile *profile, const stall_counts *counts)
{
	json_t *object = json_object();
	vec_each(count, counts) {
		if (count->samples)
			put_stall(&object, table_at(&profile->stalls, count->stall),
				  json_count(count->samples));
	}
	return object;
}

static json_t *site_json(const struct profile *profile, const struct kernel_loops *loops,
			 const struct site *site)
{
	const struct instruction *at = &site->waited;
	json_t *causes = json_array();
	vec_each(cause, &site->causes)
		json_push(&causes,
			  json_pack("{so so}", "offset", json_count(cause->site->waited.offset),
				    "samples", json_count(cause->samples)));
	json_t *object = json_pack(
		"{so so ss so so so so so sb sb}", "function", json_text(at->function), "offset",
		json_count(at->offset), "sass", site_text(site), "samples", json_count(at->samples),
		"stalls", stalls_json(profile, &at->stalls), "blamed", json_count(site->blamed),
		"blamed_stalls", stalls_json(profile, &site->caused), "waits_for", causes,
		"estimated", at->samples && at->estimated, "blame_estimated",
		site_blame_is_estimate(site));
	put_line(&object, "file", "line", at->path->frames[at->path->depth - 1]);
	put_line(&object, "own_file", "own_line", path_own_frame(at->path));
	const struct kernel_loop *loop = kernel_loop_at(loops, at);
	json_put(&object, "loop", loop ? json_count(loop->number) : json_null());
	return object;
}

static json_t *cost_json(const struct line_cost *cost)
{
	json_t *object = json_object();
	if (cost->frame)
		put_line(&object, "file", "line", cost->frame);
	json_put(&object, "samples", json_count(cost->waited));
	json_put(&object, "blamed", json_count(cost->blamed));
	json_put(&object, "estimated", json_boolean(cost->is_waited_estimated));
	json_put(&object, "blame_estimated", json_boolean(cost->is_blame_estimated));
	return object;
}

/* The user's lines come with the remainder that makes them sum to the kernel's samples. */
static void put_lines(json_t **kernel, const struct blame *blame, enum line_role role, bool whole)
{
	CLEANUP(line_listing_deinit) struct line_listing listing;
	struct error *error = line_listing_init(&listing, blame, role, whole);
	json_t *list = error ? NULL : json_array();
	error_free(error);
	vec_each(line, &listing.lines)
		json_push(&list, cost_json(line));
	json_put(kernel, role == OWN_LINES ? "lines" : "calling_lines", list);
	line_cost_add(&listing.others, &listing.lineless);
	if (role == OWN_LINES)
		json_put(kernel, "remainder", cost_json(&listing.others));
}

static json_t *brief_advice_json(const struct kernel_analysis *analysis)
{
	json_t *list = json_array();
	vec_each(advice, &analysis->advice.findings) {
		if (advice->is_hidden || json_array_size(list) == BRIEF_FINDINGS)
			break;
		const struct advice_place *place = advice->places;
		json_t *object = finding_json(advice, analysis->kernel);
		json_put(&object, "place",
			 advice->place_count ? json_text(place->label) : json_null());
		json_put(&object, "evidence",
			 advice->place_count ? json_text(place->evidence) : json_null());
		json_push(&list, object);
	}
	return list;
}

static json_t *stall_sums_json(const struct blame *blame)
{
	AUTO_VEC stall_counts sums = { 0 };
	struct error *error = annotation_sum_stalls(blame, &sums);
	json_t *object = error ? NULL : stalls_json(blame->profile, &sums);
	error_free(error);
	return object;
}

static json_t *brief_kernel_json(const struct kernel_analysis *analysis,
				 const struct short_names *names)
{
	const struct kernel *kernel = analysis->kernel;
	json_t *object = json_pack("{so ss so so so ss? so}", "name",
				   json_text(short_name(names, kernel->name, 0).text), "language",
				   language_keys[analysis->advice.language], "samples",
				   json_count(kernel->totals[METRIC_SAMPLES]), "limits",
				   limits_brief_json(&analysis->limits), "advice",
				   brief_advice_json(analysis), "note",
				   analysis->advice.note ?: analysis->advice.caveat, "stalls",
				   stall_sums_json(&analysis->blame));
	put_lines(&object, &analysis->blame, OWN_LINES, false);
	return object;
}

static struct error *print_brief(const struct analysis *analysis, FILE *out)
{
	const struct profile *profile = &analysis->run->profile;
	CLEANUP(short_names_deinit) struct short_names names = { 0 };
	TRY(kernel_names_init(&names, profile));
	json_t *kernels = json_array();
	vec_each(kernel, &analysis->kernels)
		json_push(&kernels, brief_kernel_json(kernel, &names));
	return json_print(
		json_pack("{so ss so so so}", "total", json_count(profile->totals[METRIC_SAMPLES]),
			  "gains_of", analysis->shares.whole, "kernels", kernels, "left_out",
			  json_count(analysis->left_out), "warnings", json_warnings(profile)),
		out);
}

static json_t *kernel_json(const struct profile *profile, const struct kernel_analysis *analysis,
			   bool whole)
{
	json_t *instructions = json_array();
	table_each(struct blame_section, section, &analysis->blame.sections) {
		vec_each(site, &section->sites) {
			if (whole || (*site)->waited.samples || (*site)->blamed)
				json_push(&instructions,
					  site_json(profile, &analysis->loops, *site));
		}
	}
	const struct kernel *kernel = analysis->kernel;
	json_t *object = json_pack(
		"{so so ss so so so ss? so}", "name", json_text(kernel->name), "symbol",
		json_text(kernel->symbol), "language", language_keys[analysis->advice.language],
		"samples", json_count(kernel->totals[METRIC_SAMPLES]), "limits",
		limits_json(&analysis->limits), "advice", advice_json(profile, analysis), "note",
		analysis->advice.note, "loops",
		kernel_loops_json(&analysis->loops, kernel->totals[METRIC_SAMPLES]));
	put_lines(&object, &analysis->blame, OWN_LINES, true);
	put_lines(&object, &analysis->blame, CALLING_LINES, true);
	json_put(&object, "instructions", instructions);
	return object;
}

struct error *annotation_print_json(struct analysis *analysis, enum annotation_detail detail,
				    FILE *out)
{
	if (detail == ANNOTATE_BRIEF)
		return print_brief(analysis, out);
	bool whole = detail == ANNOTATE_ALL;
	const struct profile *profile = &analysis->run->profile;
	vec_each(kernel, &analysis->kernels) {
		table_each(struct blame_section, section, &kernel->blame.sections) {
			if (whole)
				TRY(annotation_add_range(&kernel->blame, section, 0, UINT64_MAX));
		}
		blame_sort(&kernel->blame);
	}
	json_t *kernels = json_array(), *meanings = json_object();
	vec_each(kernel, &analysis->kernels)
		json_push(&kernels, kernel_json(profile, kernel, whole));
	table_each(void, stall, &profile->stalls)
		put_stall(&meanings, stall, json_string(stall_meaning(table_key(stall))));
	return json_print(json_pack("{so ss so so so}", "total",
				    json_count(profile->totals[METRIC_SAMPLES]), "gains_of",
				    analysis->shares.whole, "warnings", json_warnings(profile),
				    "stall_meanings", meanings, "kernels", kernels),
			  out);
}
