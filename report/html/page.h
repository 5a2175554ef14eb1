/* The report: one HTML file that needs nothing else. web/model/profile.js describes its data. */
#pragma once

#include "report/analysis/analysis.h"
#include "report/html/page_parts.h"

/* `analysis` is of all kernels, and `parts` has watched its run. The page opens on `metric`. */
struct error *page_write(struct analysis *analysis, struct page_parts *parts, enum metric metric,
			 FILE *out);
