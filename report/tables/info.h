/* How recordings were made, and what they hold. */
#pragma once

#include "report/output/json.h"
#include "report/run/run.h"

struct error *info_print(struct run *run, FILE *out);
struct error *info_print_json(struct run *run, FILE *out);
/* For the head of the page: a list of [label, text]. */
json_t *info_headline_facts(const struct run *run);
