#include "report/tables/info.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/cuda_release.h"
#include "report/analysis/overhead.h"
#include "report/run/recorded_time.h"
#include "report/tables/stats.h"
#include "report/tables/summary_output.h"

PRINTF_LIKE(3, 4) static void add_fact(json_t **facts, const char *label, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *text = text_vformat(format, arguments);
	va_end(arguments);
	json_t *fact = json_pack("[so]", label, text ? json_text(text) : NULL);
	size_t index;
	json_t *known;
	json_array_foreach(*facts, index, known) {
		if (json_equal(known, fact)) {
			json_decref(fact);
			return;
		}
	}
	json_push(facts, fact);
}

static void add_gpus(json_t **facts, const struct recording *recording, bool in_detail)
{
	vec_each(gpu, &recording->gpu) {
		/* An import knows at most the architecture, and a recording without the agent
		 * nothing. */
		if (!gpu->sm_count && gpu->architecture)
			add_fact(facts, "GPU", "sm_%" PRId64, gpu->architecture);
		else if (gpu->sm_count)
			add_fact(facts, "GPU", "%s, sm_%" PRId64 ", %" PRId64 " SMs%s%s", gpu->name,
				 gpu->architecture, gpu->sm_count, in_detail ? ", " : "",
				 in_detail ? gpu->uuid : "");
		if (in_detail && gpu->pc_interval)
			add_fact(facts, "PC interval", "%s cycles",
				 text_count((uint64_t)gpu->pc_interval).text);
	}
}

static void add_totals(json_t **facts, const struct profile *profile)
{
	if (profile->totals[METRIC_LAUNCHES])
		add_fact(facts, "Launches", "%s",
			 text_count(profile->totals[METRIC_LAUNCHES]).text);
	uint64_t kernel_ns = 0;
	table_each(struct kernel, kernel, &profile->kernels)
		kernel_ns += kernel->kind == WORK_KERNEL ? kernel->totals[METRIC_TIME] : 0;
	const char *about = profile->untimed_launches ? "more than "
			    : profile->time_scaled    ? "about "
						      : "";
	if (kernel_ns)
		add_fact(facts, "Kernel time", "%s%s", about,
			 text_duration((double)kernel_ns).text);
	if (profile->totals[METRIC_BYTES])
		add_fact(facts, "Transfers", "%s%s in %s", about,
			 stats_amount(METRIC_BYTES, profile->totals[METRIC_BYTES]).text,
			 text_duration((double)(profile->totals[METRIC_TIME] - kernel_ns)).text);
	add_fact(facts, "PC samples", "%s", text_count(profile->totals[METRIC_SAMPLES]).text);
}

json_t *info_headline_facts(const struct run *run)
{
	json_t *facts = json_array();
	const struct recording *first = &run->recordings.items[0];
	if (run->recordings.count > 1) {
		add_fact(&facts, "Recordings", "%zu", run->recordings.count);
	} else {
		if (*recording_meta(first, "label"))
			add_fact(&facts, "Label", "%s", recording_meta(first, "label"));
		if (!*recording_meta(first, "imported"))
			add_fact(&facts, "Recorded", "%s from %s", recorded_time_of(first).text,
				 recording_meta(first, "started"));
	}
	vec_each(recording, &run->recordings)
		add_gpus(&facts, recording, false);
	add_totals(&facts, &run->profile);
	return facts;
}

static json_t *recording_facts(const struct recording *recording)
{
	json_t *facts = json_array();
#define META(key) recording_meta(recording, key)
	add_fact(&facts, "Recording", "%s%s", recording->path,
		 recording->finished ? "" : " (unfinished)");
	if (*META("label"))
		add_fact(&facts, "Label", "%s", META("label"));
	add_fact(&facts, "Made by", "%s (version %s)", META("invocation"), META("version"));
	if (*META("imported")) {
		add_fact(&facts, "Imported", "%s from %s", META("started"), META("imported"));
	} else {
		add_fact(&facts, "Started", "%s on %s, Linux %s", META("started"), META("host"),
			 META("linux"));
		add_fact(&facts, "Duration", "%s", recorded_time_of(recording).text);
		add_fact(&facts, "Settings",
			 "--pc-sampling %s --kernel-times %s --stacks %s --overhead %s",
			 META("pc_sampling"), META("kernel_times"), META("stacks"),
			 META("overhead_percent"));
	}
	if (*META("cpu_time"))
		add_fact(&facts, "CPU samples", "%s a second, of %s time", META("cpu_rate"),
			 META("cpu_time"));
	if (*META("capture_range"))
		add_fact(&facts, "Range", "%s", META("capture_range"));
	if (*META("nvml"))
		add_fact(&facts, "NVML", "%s, so GPU health is not known", META("nvml"));
#undef META
	vec_each(process, &recording->process) {
		if (!*recording_meta(recording, "imported"))
			add_fact(&facts, "Process", "%" PRId64 "%s%s: %s", process->pid,
				 *process->rank ? ", rank " : "", process->rank, process->command);
		if (*process->cupti_path)
			add_fact(&facts, "CUDA", "driver for %s, CUPTI %s from %s",
				 driver_release(process->driver_version).text,
				 cupti_release(process->cupti_version).text, process->cupti_path);
	}
	add_gpus(&facts, recording, true);
	vec_each(other, &recording->other_process)
		add_fact(&facts, "Not recorded", "process %" PRId64 " on %s", other->pid,
			 recording_row(recording, gpu, other->gpu_id)->uuid);
	char shapes[64] = "";
	if (recording->shape_count)
		snprintf(shapes, sizeof(shapes), "%zu launch configurations, ",
			 recording->shape_count);
	add_fact(&facts, "Contents", "%s%zu cubins, %zu source files", shapes,
		 recording->cubin_count, recording->source_count);
	vec_each(counter, &recording->counter) {
		if (counter->value)
			add_fact(&facts, "Counter", "%s %s", counter->name,
				 text_count((uint64_t)counter->value).text);
	}
	return facts;
}

static struct error *print_facts(json_t *facts, FILE *out)
{
	TRY_ALLOC(facts);
	size_t index;
	json_t *fact;
	json_array_foreach(facts, index, fact) {
		fprintf(out, "%-13s", json_string_value(json_array_get(fact, 0)));
		text_print(out, json_string_value(json_array_get(fact, 1)), 0);
		fputc('\n', out);
	}
	json_decref(facts);
	return NULL;
}

struct error *info_print(struct run *run, FILE *out)
{
	vec_each(recording, &run->recordings) {
		TRY(print_facts(recording_facts(recording), out));
		fputc('\n', out);
		cost_print(recording, out);
	}
	CLEANUP(summary_deinit) struct summary summary;
	TRY(summary_init(&summary, run));
	summary_print_briefly(&summary, SIZE_MAX, out);
	summary_print_busy_shares(&summary, out);
	if (summary_brief_lines(&summary))
		fputc('\n', out);
	json_t *totals = json_array();
	add_totals(&totals, &run->profile);
	return print_facts(totals, out);
}

static json_t *process_json(const struct recording *recording, const struct process_row *process)
{
	json_t *gpus = json_array();
	vec_each(gpu, &recording->gpu) {
		if (gpu->process_id == process->id)
			json_push(&gpus,
				  json_pack("{so so so so so}", "name", json_text(gpu->name),
					    "uuid", json_text(gpu->uuid), "architecture",
					    json_known((double)gpu->architecture), "sm_count",
					    json_known((double)gpu->sm_count), "pc_interval",
					    json_known((double)gpu->pc_interval)));
	}
	return json_pack("{sI so so ss ss so so}", "pid", (json_int_t)process->pid, "rank",
			 json_rank(process->rank), "command", json_text(process->command), "driver",
			 driver_release(process->driver_version).text, "cupti",
			 cupti_release(process->cupti_version).text, "cupti_path",
			 json_text(process->cupti_path), "gpus", gpus);
}

static json_t *recording_json(const struct recording *recording)
{
	static const char *const texts[] = { "label",	"invocation", "version",
					     "started", "host",	      "linux" };
	static const char *const setting_names[] = {
		"pc_sampling",	    "kernel_times",  "stacks",
		"overhead_percent", "capture_range", "cpu_rate"
	};
	json_t *object = json_pack("{so si sb so}", "path", json_text(recording->path), "format",
				   recording->format, "finished", recording->finished,
				   "duration_ns", json_count(recording->duration_ns));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		json_put(&object, texts[i], json_text(recording_meta(recording, texts[i])));
	json_t *settings = json_object(), *processes = json_array(), *counters = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(setting_names); i++)
		json_put(&settings, setting_names[i],
			 json_text(recording_meta(recording, setting_names[i])));
	vec_each(process, &recording->process)
		json_push(&processes, process_json(recording, process));
	vec_each(counter, &recording->counter)
		json_put(&counters, counter->name, json_integer(counter->value));
	json_put(&object, "settings", settings);
	json_put(&object, "processes", processes);
	json_put(&object, "counters", counters);
	return object;
}

struct error *info_print_json(struct run *run, FILE *out)
{
	CLEANUP(summary_deinit) struct summary summary;
	TRY(summary_init(&summary, run));
	json_t *recordings = json_array(), *totals = json_object();
	vec_each(recording, &run->recordings)
		json_push(&recordings, recording_json(recording));
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
		json_put(&totals, metric_names[metric],
			 metric == METRIC_LAUNCHES
				 ? json_launches(&run->profile, run->profile.totals[metric])
				 : json_count(run->profile.totals[metric]));
	return json_print(json_pack("{so so so so}", "recordings", recordings, "totals", totals,
				    "verdict", summary_verdict_json(&summary), "warnings",
				    json_warnings(&run->profile)),
			  out);
}
