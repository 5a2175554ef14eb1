/* The health of some GPUs: means over NVML's readings. */
#pragma once

#include "base/text.h"
#include "profile/health.h"
#include "profile/reader.h"
#include "report/output/json.h"

/* All zeroes knows nothing. The sum of several GPUs' is their mean. */
struct gpu_health {
	double readings[HEALTH_FIGURES], totals[HEALTH_FIGURES];
};

struct health_figure_kind {
	const char *key;   /* in JSON */
	const char *label; /* for people */
	const char *unit;  /* "%" for a share, which is a fraction until it is printed */
	double scale;	   /* from what is stored to that unit */
};

extern const struct health_figure_kind health_figures[HEALTH_FIGURES];

void gpu_health_add_row(struct gpu_health *health, const struct health_row *row);
/* Adds what the filters have left of one GPU of a recording. */
void gpu_health_add(struct gpu_health *health, const struct recording *recording, int64_t gpu_id);
bool gpu_health_is_known(const struct gpu_health *health);
/* In the unit of `health_figures`; NAN if it was never read. */
double gpu_health_mean(const struct gpu_health *health, enum health_figure figure);
/* Such as "1,200 MHz", or "-". */
struct short_text gpu_health_text(const struct gpu_health *health, enum health_figure figure);
/*
 * What most often held the clock down: one of HEALTH_THERMAL to HEALTH_CLOCK_SETTING, or
 * HEALTH_FIGURES if none did in a tenth of the readings.
 */
enum health_figure gpu_health_throttle(const struct gpu_health *health);
/* An object with each figure's key and `throttle`; null if nothing is known. */
json_t *gpu_health_json(const struct gpu_health *health);
