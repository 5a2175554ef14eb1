/* The table of GPU health below `stats --by process`, `rank` and `gpu`. */
#pragma once

#include "report/health/health.h"

struct health_line {
	const char *name;
	const struct gpu_health *health;
};

/* Prints nothing if no line's health is known. Columns that no line has are left out. */
void health_table_print(const struct health_line *lines, size_t count, FILE *out);
