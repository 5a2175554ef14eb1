/* A kernel's limits and loops in words and as JSON, alike for annotate, summary and the page. */
#pragma once

#include "report/analysis/limits/kernel_loops.h"
#include "report/analysis/limits/limits.h"
#include "report/output/json.h"

enum {
	MOST_LIMIT_ROWS = 5
};

struct limit_rows {
	struct limit_row {
		const char *title;
		char text[320];
	} items[MOST_LIMIT_ROWS];
	size_t count;
};

/* A row for each figure that is known. The sentence on the bound is `limits->text`. */
void limits_describe(const struct limits *limits, struct limit_rows *ret);
/* "issue 58%, occupancy 50%, 1.2 waves", as far as those are known. It has no title. */
struct limit_row limits_in_brief(const struct limits *limits);

/* {"issue_share", "occupancy", "occupancy_limit", "waves", "bound", "pipe", "text"}; null for
 * unknown */
json_t *limits_brief_json(const struct limits *limits);
/* Those keys, and the evidence. */
json_t *limits_json(const struct limits *limits);
/* For the page: {"bound": a word or two, or null; "text"; "rows": [[title, text]]} */
json_t *limits_page_json(const struct limits *limits);
/* Shares are of `samples`, the kernel's. */
json_t *kernel_loops_json(const struct kernel_loops *loops, uint64_t samples);
