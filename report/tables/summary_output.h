/* A run's summary as text and as JSON. */
#pragma once

#include "report/analysis/findings/summary.h"

/* Both list up to `rows` GPUs, those that a finding names first, or all of them for 0. */
struct error *summary_print(const struct summary *summary, size_t rows, FILE *out);
/* If `is_bounded`, it drops warnings and then GPUs to stay under 8 kB, and counts them. */
struct error *summary_print_json(const struct summary *summary, size_t rows, bool is_bounded,
				 FILE *out);

/* How many lines summary_print_briefly prints besides those of findings. */
size_t summary_brief_lines(const struct summary *summary);
/* The step, the verdict and up to `most_findings` findings, a line for each. */
void summary_print_briefly(const struct summary *summary, size_t most_findings, FILE *out);
/* A line for each of several GPUs. */
void summary_print_busy_shares(const struct summary *summary, FILE *out);
