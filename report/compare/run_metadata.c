#include "report/compare/run_metadata.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/cuda_release.h"
#include "base/text.h"
#include "report/compare/run_health.h"

static const char gpu_fact[] = "GPU", file_prefix[] = "File ";

enum {
	/* Hundreds of ranks have as many hosts. */
	MOST_VALUES = 4
};

/* Adds to the set of a fact's values. An empty one is unknown. */
PRINTF_LIKE(3, 4) static void note(json_t **sets, const char *what, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	AUTO_FREE char *text = text_vformat(format, arguments);
	va_end(arguments);
	if (!text)
		json_decref(TAKE(*sets));
	if (!text || !*text)
		return;
	json_t *set = json_incref(json_object_get(*sets, what)) ?: json_object();
	json_put(&set, text, json_true());
	json_put(sets, what, set);
}

static void note_recording(json_t **sets, const struct recording *recording)
{
	static const char *const metas[][2] = {
		{ "Host", "host" },
		{ "Linux", "linux" },
		{ "gpusample", "version" },
		{ "--pc-sampling", "pc_sampling" },
		{ "--kernel-times", "kernel_times" },
		{ "--stacks", "stacks" },
		{ "--overhead", "overhead_percent" },
		{ "--cpu-rate", "cpu_rate" },
		{ "--capture-range", "capture_range" },
	};
	vec_each(gpu, &recording->gpu) {
		/* A slice of a GPU has the name of the whole, and fewer SMs. */
		if (gpu->sm_count)
			note(sets, gpu_fact, "%s (sm_%" PRId64 ", %" PRId64 " SMs)", gpu->name,
			     gpu->architecture, gpu->sm_count);
		else
			note(sets, gpu_fact, "%s", gpu->name);
		if (gpu->clock_khz)
			note(sets, "GPU clock", "%" PRId64 " MHz", gpu->clock_khz / 1000);
		if (gpu->pc_interval)
			note(sets, "--pc-interval", "%" PRId64, gpu->pc_interval);
	}
	vec_each(process, &recording->process) {
		if (process->driver_version)
			note(sets, "Driver", "for CUDA %s",
			     driver_release(process->driver_version).text);
		if (process->cupti_version)
			note(sets, "CUPTI", "%s", cupti_release(process->cupti_version).text);
		note(sets, "Command", "%s", process->command);
	}
	for (size_t i = 0; i < ARRAY_SIZE(metas); i++)
		note(sets, metas[i][0], "%s", recording_meta(recording, metas[i][1]));
}

static int by_text(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* What `other` lacks comes first, so that the cut hides no difference. Either may be NULL. */
static json_t *join_values(json_t *set, const json_t *other)
{
	if (!set)
		return json_null();
	AUTO_FREE const char **values = calloc(json_object_size(set) + 1, sizeof(char *));
	if (!values)
		return NULL;
	size_t count = 0;
	for (int is_shared = 0; is_shared < 2; is_shared++) {
		size_t first = count;
		for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at)) {
			if (!!json_object_get(other, json_object_iter_key(at)) == is_shared)
				values[count++] = json_object_iter_key(at);
		}
		qsort(values + first, count - first, sizeof(char *), by_text);
	}
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return NULL;
	for (size_t i = 0; i < MIN(count, MOST_VALUES); i++)
		fprintf(out, "%s%s", i ? "; " : "", values[i]);
	if (count > MOST_VALUES)
		fprintf(out, "; and %zu more", count - MOST_VALUES);
	return fclose(out) == 0 ? json_text(text) : NULL;
}

json_t *run_metadata_of(const struct timings *timings)
{
	AUTO_JSON json_t *sets = json_object();
	size_t gpus = 0;
	vec_each(recording, &timings->run.recordings) {
		note_recording(&sets, recording);
		gpus += recording->gpu.count;
	}
	note(&sets, "GPUs in use", "%zu", gpus);
	json_t *set;
	const char *what;
	json_object_foreach(timings->libraries, what, set) {
		char name[300];
		snprintf(name, sizeof(name), "%s%s", file_prefix, what);
		json_put(&sets, name, json_incref(set));
	}
	return json_pack("{so so}", "facts", TAKE(sets), "health", run_health_of(&timings->run));
}

/* Both are objects from each fact's name to the set of its values. */
static json_t *compare_facts(json_t *before, json_t *after)
{
	AUTO_JSON json_t *all = before && after ? json_copy(before) : NULL;
	json_t *differences = json_object_update_missing(all, after) == 0 ? json_array() : NULL;
	for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
		const char *what = json_object_iter_key(at);
		json_t *then = json_object_get(before, what), *now = json_object_get(after, what);
		bool is_file = starts_with(what, file_prefix);
		if (!json_equal(then, now) && (!is_file || (then && now)))
			json_push(&differences,
				  json_pack("{ss so so}", "what", is_file ? "Binary" : what,
					    "before", join_values(then, now), "after",
					    join_values(now, then)));
	}
	return differences;
}

json_t *run_metadata_compare(json_t *before, json_t *after)
{
	json_t *differences =
		compare_facts(json_object_get(before, "facts"), json_object_get(after, "facts"));
	run_health_compare(json_object_get(before, "health"), json_object_get(after, "health"),
			   &differences);
	return differences;
}

bool run_metadata_differ_in_gpu(const json_t *differences)
{
	size_t index;
	const json_t *difference;
	json_array_foreach(differences, index, difference) {
		if (strcmp(json_string_value(json_object_get(difference, "what")), gpu_fact) == 0)
			return true;
	}
	return false;
}
