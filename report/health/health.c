#include "report/health/health.h"

#include <math.h>

#define SHARE "%", 1.0 / HEALTH_WHOLE_SHARE
#define LEAST_THROTTLED_SHARE 0.1

const struct health_figure_kind health_figures[HEALTH_FIGURES] = {
	[HEALTH_SM_MHZ] = { "sm_mhz", "SM clock", "MHz", 1 },
	[HEALTH_MAX_SM_MHZ] = { "max_sm_mhz", "highest SM clock", "MHz", 1 },
	[HEALTH_MEMORY_MHZ] = { "memory_mhz", "memory clock", "MHz", 1 },
	[HEALTH_THERMAL] = { "thermal_share", "thermal", SHARE },
	[HEALTH_POWER_CAP] = { "power_cap_share", "power cap", SHARE },
	[HEALTH_HARDWARE] = { "hardware_slowdown_share", "hardware slowdown", SHARE },
	[HEALTH_CLOCK_SETTING] = { "clock_setting_share", "clock setting", SHARE },
	[HEALTH_POWER_MW] = { "power_w", "power", "W", 1e-3 },
	[HEALTH_POWER_LIMIT_MW] = { "power_limit_w", "power limit", "W", 1e-3 },
	[HEALTH_DEFAULT_POWER_LIMIT_MW] = { "default_power_limit_w", "default power limit", "W",
					    1e-3 },
	[HEALTH_CELSIUS] = { "temperature_c", "temperature", "C", 1 },
	[HEALTH_MEMORY_USED_KIB] = { "memory_used_mib", "memory used", "MiB", 1.0 / 1024 },
	[HEALTH_MEMORY_KIB] = { "memory_mib", "memory", "MiB", 1.0 / 1024 },
	[HEALTH_OTHER_PROCESSES] = { "other_processes", "other processes", "", 1 },
	[HEALTH_SM_SHARE] = { "sm_share", "SMs busy", SHARE },
	[HEALTH_TENSOR_SHARE] = { "tensor_share", "tensor cores busy", SHARE },
	[HEALTH_DRAM_SHARE] = { "dram_share", "DRAM bandwidth used", SHARE },
	[HEALTH_NVLINK_KIB_PER_S] = { "nvlink_mib_per_s", "NVLink traffic", "MiB/s", 1.0 / 1024 },
};

void gpu_health_add_row(struct gpu_health *health, const struct health_row *row)
{
	health->readings[row->figure] += (double)row->readings;
	health->totals[row->figure] += (double)row->total;
}

void gpu_health_add(struct gpu_health *health, const struct recording *recording, int64_t gpu_id)
{
	vec_each(row, &recording->health) {
		if (row->gpu_id == gpu_id)
			gpu_health_add_row(health, row);
	}
}

bool gpu_health_is_known(const struct gpu_health *health)
{
	for (enum health_figure figure = 0; figure < HEALTH_FIGURES; figure++) {
		if (health->readings[figure] > 0)
			return true;
	}
	return false;
}

double gpu_health_mean(const struct gpu_health *health, enum health_figure figure)
{
	return health->readings[figure] > 0 ? health->totals[figure] / health->readings[figure] *
						      health_figures[figure].scale
					    : NAN;
}

struct short_text gpu_health_text(const struct gpu_health *health, enum health_figure figure)
{
	double mean = gpu_health_mean(health, figure);
	const char *unit = health_figures[figure].unit;
	struct short_text text = { "-" };
	if (isnan(mean))
		return text;
	if (*unit == '%')
		snprintf(text.text, sizeof(text.text), "%.0f%%", 100 * mean);
	else if (*unit)
		snprintf(text.text, sizeof(text.text), "%.25s %.5s",
			 text_count((uint64_t)round(mean)).text, unit);
	else
		snprintf(text.text, sizeof(text.text), "%.2g", mean);
	return text;
}

enum health_figure gpu_health_throttle(const struct gpu_health *health)
{
	enum health_figure found = HEALTH_FIGURES;
	double most = LEAST_THROTTLED_SHARE;
	for (enum health_figure reason = HEALTH_THERMAL; reason <= HEALTH_CLOCK_SETTING; reason++) {
		if (gpu_health_mean(health, reason) > most) {
			most = gpu_health_mean(health, reason);
			found = reason;
		}
	}
	return found;
}

json_t *gpu_health_json(const struct gpu_health *health)
{
	if (!gpu_health_is_known(health))
		return json_null();
	enum health_figure reason = gpu_health_throttle(health);
	json_t *object = json_pack("{ss?}", "throttle",
				   reason < HEALTH_FIGURES ? health_figures[reason].label : NULL);
	for (enum health_figure figure = 0; figure < HEALTH_FIGURES; figure++) {
		double mean = gpu_health_mean(health, figure);
		json_put(&object, health_figures[figure].key,
			 isnan(mean) ? json_null() : json_real(mean));
	}
	return object;
}
