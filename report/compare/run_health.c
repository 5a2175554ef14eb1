#include "report/compare/run_health.h"

#include <math.h>

#include "report/health/health.h"

static const struct compared {
	enum health_figure figure;
	const char *what;
	double sign; /* 1 if the highest GPU is the worst, and -1 if the lowest is */
	/* A difference must exceed the sum of a part of the larger value and an amount. */
	double part, amount;
} compared[] = {
	{ HEALTH_SM_MHZ, "SM clock", -1, 0.03 },
	{ HEALTH_MEMORY_MHZ, "Memory clock", -1, 0.03 },
	{ HEALTH_THERMAL, "Throttled: thermal", 1, 0, 0.1 },
	{ HEALTH_POWER_CAP, "Throttled: power cap", 1, 0, 0.1 },
	{ HEALTH_HARDWARE, "Throttled: hardware", 1, 0, 0.1 },
	{ HEALTH_CLOCK_SETTING, "Throttled: clock setting", 1, 0, 0.1 },
	{ HEALTH_POWER_MW, "Power", 1, 0.15 },
	{ HEALTH_POWER_LIMIT_MW, "Power limit", -1, 0.01 },
	{ HEALTH_CELSIUS, "Temperature", 1, 0, 8 },
	{ HEALTH_MEMORY_USED_KIB, "Memory used", 1, 0.1, 64 },
	{ HEALTH_OTHER_PROCESSES, "Other processes", 1, 0, 0.5 },
	{ HEALTH_SM_SHARE, "SMs busy", -1, 0, 0.1 },
	{ HEALTH_TENSOR_SHARE, "Tensor cores busy", -1, 0, 0.1 },
	{ HEALTH_DRAM_SHARE, "DRAM bandwidth used", -1, 0, 0.1 },
	{ HEALTH_NVLINK_KIB_PER_S, "NVLink traffic", -1, 0.2, 100 },
};

/* False if either is NAN. */
static bool differ(const struct compared *kind, double one, double other)
{
	return fabs(one - other) > kind->part * fmax(one, other) + kind->amount;
}

struct extremes {
	double best, worst;
	struct short_text text;
	const char *rank, *uuid; /* NULL until a GPU has the figure */
};

static void note_gpu(struct extremes *all, const struct recording *recording,
		     const struct gpu_row *gpu)
{
	struct gpu_health health = { 0 };
	gpu_health_add(&health, recording, gpu->id);
	for (size_t i = 0; i < ARRAY_SIZE(compared); i++) {
		double value = gpu_health_mean(&health, compared[i].figure),
		       sign = compared[i].sign;
		struct extremes *ends = &all[i];
		if (isnan(value))
			continue;
		if (!ends->rank || sign * value < sign * ends->best)
			ends->best = value;
		if (!ends->rank || sign * value > sign * ends->worst)
			*ends = (struct extremes){
				ends->best, value, gpu_health_text(&health, compared[i].figure),
				recording_row(recording, process, gpu->process_id)->rank, gpu->uuid
			};
	}
}

json_t *run_health_of(const struct run *run)
{
	struct extremes all[ARRAY_SIZE(compared)] = { 0 };
	vec_each(recording, &run->recordings) {
		vec_each(gpu, &recording->gpu)
			note_gpu(all, recording, gpu);
	}
	json_t *figures = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(compared); i++) {
		const struct extremes *ends = &all[i];
		if (!ends->rank)
			continue;
		char place[40] = "", text[80];
		if (differ(&compared[i], ends->best, ends->worst))
			snprintf(place, sizeof(place), *ends->rank ? " on rank %.12s" : " on %.12s",
				 *ends->rank ? ends->rank : ends->uuid);
		snprintf(text, sizeof(text), "%s%s", ends->text.text, place);
		json_put(&figures, compared[i].what,
			 json_pack("[fo]", ends->worst, json_text(text)));
	}
	return figures;
}

void run_health_compare(const json_t *before, const json_t *after, json_t **differences)
{
	for (const struct compared *kind = compared; kind < compared + ARRAY_SIZE(compared);
	     kind++) {
		const json_t *then = json_object_get(before, kind->what),
			     *now = json_object_get(after, kind->what);
		if (then && now &&
		    differ(kind, json_real_value(json_array_get(then, 0)),
			   json_real_value(json_array_get(now, 0))))
			json_push(differences, json_pack("{ss sO sO}", "what", kind->what, "before",
							 json_array_get(then, 1), "after",
							 json_array_get(now, 1)));
	}
}
