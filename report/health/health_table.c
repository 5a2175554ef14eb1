#include "report/health/health_table.h"

#include <math.h>

static const struct {
	const char *heading;
	enum health_figure figure;
	double scale;
	const char *unit;
} columns[] = {
	{ "SM MHz", HEALTH_SM_MHZ, 1, "" },
	{ "WATTS", HEALTH_POWER_MW, 1, "" },
	{ "TEMP", HEALTH_CELSIUS, 1, " C" },
	{ "MEMORY", HEALTH_MEMORY_USED_KIB, 1.0 / 1024, " GiB" },
	{ "OTHERS", HEALTH_OTHER_PROCESSES, 1, "" },
	{ "SMS", HEALTH_SM_SHARE, 100, "%" },
	{ "TENSOR", HEALTH_TENSOR_SHARE, 100, "%" },
	{ "DRAM", HEALTH_DRAM_SHARE, 100, "%" },
	{ "NVLINK", HEALTH_NVLINK_KIB_PER_S, 1.0 / 1024, " GiB/s" },
};

static struct short_text cell(const struct gpu_health *health, size_t column)
{
	double mean = gpu_health_mean(health, columns[column].figure) * columns[column].scale;
	struct short_text text = { "-" };
	if (!isnan(mean))
		snprintf(text.text, sizeof(text.text), "%.*f%s", mean > 0 && mean < 1, mean,
			 columns[column].unit);
	return text;
}

/* 0 if no line has the figure. */
static int column_width(const struct health_line *lines, size_t count, size_t column)
{
	size_t width = 0;
	for (const struct health_line *line = lines; line < lines + count; line++) {
		if (line->health->readings[columns[column].figure] > 0)
			width = MAX(width, strlen(cell(line->health, column).text));
	}
	return width ? (int)MAX(width, strlen(columns[column].heading)) + 1 : 0;
}

static void print_name(const struct health_line *line, size_t room, FILE *out)
{
	enum {
		SHORTEST_NAME = 12
	};
	enum health_figure reason = gpu_health_throttle(line->health);
	const char *label = reason < HEALTH_FIGURES ? health_figures[reason].label : "";
	size_t taken = *label ? strlen("  <- ") + strlen(label) : 0;
	fputs("  ", out);
	text_print(out, line->name, room ? MAX(room - MIN(room, taken), SHORTEST_NAME) : 0);
	fprintf(out, "%s%s\n", *label ? "  <- " : "", label);
}

void health_table_print(const struct health_line *lines, size_t count, FILE *out)
{
	int widths[ARRAY_SIZE(columns)];
	size_t used = 0, terminal = text_terminal_width(out);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		used += (size_t)(widths[i] = column_width(lines, count, i));
	if (!used)
		return;
	fputs("\nMeans of NVML's readings, each of a whole GPU:\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		fprintf(out, "%*s", widths[i], widths[i] ? columns[i].heading : "");
	fputc('\n', out);
	for (const struct health_line *line = lines; line < lines + count; line++) {
		if (!gpu_health_is_known(line->health))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			fprintf(out, "%*s", widths[i], widths[i] ? cell(line->health, i).text : "");
		print_name(line, terminal ? terminal - MIN(terminal - 1, used + 2) : 0, out);
	}
}
