/* A diff as a table, as JSON and as a page with a differential flame graph. */
#pragma once

#include "report/compare/diff/gate.h"

/* `limit` rows, or all for 0. */
struct error *diff_print(const struct diff *diff, size_t limit, FILE *out);
/* `gate` may be NULL in both. */
json_t *diff_json(const struct diff *diff, const struct gate *gate);
struct error *diff_write_page(const struct diff *diff, const struct gate *gate, FILE *out);

/* Samples alone do not say "slower" or "faster", but "more" or "fewer". */
const char *diff_verdict_name(const struct diff *diff, enum verdict verdict);

struct diff_summary {
	char text[256];
};

/* How many rows have each verdict, in one sentence. */
struct diff_summary diff_summary(const struct diff *diff);

struct diff_headline {
	char text[1040];
};

/* The worst slowdown first, of the step or else of a kernel. It may be "". */
struct diff_headline diff_headline(const struct diff *diff);
