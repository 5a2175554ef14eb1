/* The comparison of two steps as a sentence, as tables and as JSON. */
#pragma once

#include "report/compare/diff/step_diff.h"

struct step_sentence {
	char text[512];
};

/* What the step did, and what explains most of that; "" if the steps were not compared. */
struct step_sentence step_diff_sentence(const struct step_diff *step);
/* "step", or what is compared in its place. */
const char *step_diff_subject(const struct step_diff *step);
void step_diff_print(const struct step_diff *step, FILE *out);
/* null if the steps were not compared. */
json_t *step_diff_json(const struct step_diff *step);
