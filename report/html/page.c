#include "report/html/page.h"

#include "base/embed.h"
#include "report/analysis/findings/summary.h"
#include "report/analysis/stalls.h"
#include "report/html/page_health.h"
#include "report/html/page_stretches.h"
#include "report/html/page_tables.h"
#include "report/output/template.h"
#include "report/tables/info.h"

EMBED_TEXT(page_template, "report/web/page.html");
EMBED_TEXT(page_style, "report/web/page.css");
/* The Makefile bundles it from report/web. */
EMBED_TEXT(page_script, "web/main.js");

/* For each step, a BusyStep of web/model/profile.js. */
static json_t *busy_json(const struct gpu_time *steps)
{
	size_t count = steps ? MOST_STEPS : 0;
	while (count && steps[count - 1].recorded_ns + steps[count - 1].untimed_ns <= 0)
		count--;
	json_t *list = json_array();
	for (const struct gpu_time *step = steps; count--; step++)
		json_push(&list, json_pack("[ffffi]", step->recorded_ns, step->traced_ns,
					   step->recorded_ns - step->idle_ns, step->untimed_ns,
					   gpu_time_is_estimate(step)));
	return list;
}

static json_t *timing_json(const uint8_t steps[MOST_STEPS])
{
	size_t count = MOST_STEPS;
	while (count && !steps[count - 1])
		count--;
	json_t *list = json_array();
	for (size_t i = 0; i < count; i++)
		json_push(&list, json_integer(steps[i]));
	return list;
}

static json_t *places_json(const struct page_parts *parts)
{
	json_t *list = json_array();
	table_each(struct place, place, &parts->places) {
		json_t *object = json_copy(place->identity);
		json_put(&object, "busy", busy_json(place->busy));
		json_put(&object, "timing", timing_json(place->timing));
		json_push(&list, object);
	}
	return list;
}

static json_t *timeline_json(const struct page_parts *parts)
{
	uint64_t duration_ns = 0;
	vec_each(recording, &parts->run->recordings)
		duration_ns = MAX(duration_ns, recording->duration_ns);
	const struct filter *filter = &parts->run->filter;
	json_t *given = filter->has_time
				? json_pack("[ff]", (double)filter->from_ns, (double)filter->to_ns)
				: json_null();
	return json_pack("{so so so ss?}", "givenNs", given, "stepNs", json_count(parts->step_ns),
			 "durationNs", json_count(duration_ns), "lack", parts->by_time.lack);
}

/* Those of `summary`, each with its place in the flame graph. They say nothing of a part of the
 * work. */
static json_t *findings_json(const struct summary *summary)
{
	json_t *list = json_array();
	if (filter_picks_work(&summary->findings.run->filter))
		return list;
	vec_each(finding, &summary->findings.list) {
		/* The page lists the kernels' advice beneath these, with links to its lines. */
		if (finding->kind == FINDING_KERNEL)
			continue;
		const struct frame *site =
			finding->site ?: &(struct frame){ .name = "", .file = "" };
		json_push(&list,
			  json_pack("{si so ss? so sf sI ss so so so}", "stretch",
				    page_stretch_id(summary->findings.run, finding->spike), "text",
				    json_text(finding->text), "remedy", finding->remedy, "command",
				    json_text(finding->command), "share", finding->share, "rank",
				    (json_int_t)(finding->gpu ? finding->gpu->rank : -1), "metric",
				    metric_names[finding->metric], "function",
				    json_text(site->name), "file", json_text(site->file), "line",
				    json_count(site->line)));
	}
	return list;
}

static json_t *head_json(const struct page_parts *parts, const struct summary *summary,
			 json_t *files, enum metric first_metric)
{
	const struct run *run = parts->run;
	const struct profile *profile = &run->profile;
	json_t *metrics = json_array(), *stalls = json_array();
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
		json_push(&metrics, profile->totals[metric] ? json_string(metric_names[metric])
							    : json_null());
	table_each(void, stall, &profile->stalls)
		json_push(&stalls, json_pack("{so ss}", "name", json_text(table_key(stall)),
					     "meaning", stall_meaning(table_key(stall))));
	const struct recording *first = &run->recordings.items[0];
	return json_pack(
		"{so so so so so ss so si so sO so ss? so}", "title",
		json_text(recording_title(first)), "facts", info_headline_facts(run), "verdict",
		summary_verdict_json(summary), "warnings", json_warnings(profile), "metricSlots",
		metrics, "metric", metric_names[first_metric], "filters",
		json_text(run->filter.options ?: ""), "sampleDetail", parts->samples.detail,
		"stalls", stalls, "files", files, "places", places_json(parts), "placesLack",
		parts->by_place.lack, "timeline", timeline_json(parts));
}

struct error *page_write(struct analysis *analysis, struct page_parts *parts, enum metric metric,
			 FILE *out)
{
	CLEANUP(page_columns_deinit) struct page_columns columns = { 0 };
	CLEANUP(page_frames_deinit)
	struct page_frames frames = { &analysis->run->profile, &columns, json_array() };
	page_parts_finish(parts);
	TRY(page_frames_name(&frames));
	TRY(page_add_shares(&frames, parts));
	TRY(page_add_kernels(&frames, analysis, parts));
	TRY(page_add_stretches(&frames, parts->run));
	CLEANUP(summary_deinit) struct summary summary;
	TRY(summary_init(&summary, parts->run));
	AUTO_JSON json_t *head = head_json(parts, &summary, frames.files, metric);
	json_put(&head, "findings", findings_json(&summary));
	json_put(&head, "gainsOf", json_string(analysis->shares.whole));
	json_put(&head, "step", json_text(summary.findings.step.count ? summary.step : ""));
	json_put(&head, "healthFigures", page_health_figures());
	TRY_ALLOC(head);

	const char *rest = template_write_until(page_template, "/*STYLE*/", out);
	fputs(page_style, out);
	rest = template_write_until(rest, "/*DATA*/", out);
	TRY(json_embed(TAKE(head), out));
	rest = template_write_until(rest, "<!--COLUMNS-->\n", out);
	TRY(page_columns_write(&columns, out));
	rest = template_write_until(rest, "/*SCRIPT*/", out);
	fputs(page_script, out);
	fputs(rest, out);
	return NULL;
}
