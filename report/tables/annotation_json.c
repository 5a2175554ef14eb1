#include "report/analysis/limits/limits_output.h"
#include "report/analysis/stalls.h"
#include "report/tables/annotation.h"
#include "symbolize/join/own_code.h"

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
	return object;
}

json_t *advice_json(const struct profile *profile, const struct kernel_analysis *kernel)
{
	json_t *list = json_array();
	vec_each(advice, &kernel->advice.findings) {
		const struct topic_text *text = &topic_texts[advice->topic];
		json_t *places = json_array();
		for (size_t i = 0; i < advice->place_count; i++)
			json_push(&places, place_json(&advice->places[i]));
		json_t *object = json_pack(
			"{ss ss so so so sb}", "kind", text->key, "title", text->title, "samples",
			json_count(advice->samples), "share",
			share_json(advice->samples, kernel->kernel->totals[METRIC_SAMPLES]),
			"share_of_all",
			share_json(advice->samples, profile->totals[METRIC_SAMPLES]), "estimated",
			advice->estimated);
		put_line(&object, "file", "line", advice->places[0].frame);
		json_put(&object, "meaning", json_text(advice->meaning));
		json_put(&object, "remedy", json_text(text->remedy));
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

static json_t *lines_json(const struct blame *blame, enum line_role role)
{
	AUTO_VEC own_lines lines = { 0 };
	json_t *list = annotation_own_lines(blame, role, &lines) ? NULL : json_array();
	vec_each(line, &lines) {
		json_t *object = json_object();
		put_line(&object, "file", "line", line->frame);
		json_put(&object, "samples", json_count(line->waited));
		json_put(&object, "blamed", json_count(line->blamed));
		json_put(&object, "estimated", json_boolean(line->is_waited_estimated));
		json_put(&object, "blame_estimated", json_boolean(line->is_blame_estimated));
		json_push(&list, object);
	}
	return list;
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
	return json_pack("{so so so so so ss? so so so so}", "name", json_text(kernel->name),
			 "symbol", json_text(kernel->symbol), "samples",
			 json_count(kernel->totals[METRIC_SAMPLES]), "limits",
			 limits_json(&analysis->limits), "advice", advice_json(profile, analysis),
			 "note", analysis->advice.note, "loops",
			 kernel_loops_json(&analysis->loops, kernel->totals[METRIC_SAMPLES]),
			 "lines", lines_json(&analysis->blame, OWN_LINES), "calling_lines",
			 lines_json(&analysis->blame, CALLING_LINES), "instructions", instructions);
}

struct error *annotation_print_json(struct analysis *analysis, bool whole, FILE *out)
{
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
	return json_print(json_pack("{so so so so}", "total",
				    json_count(profile->totals[METRIC_SAMPLES]), "warnings",
				    json_warnings(profile), "stall_meanings", meanings, "kernels",
				    kernels),
			  out);
}
