/* Prints groups of processes with their stacks, the innermost frame first. */
#pragma once

#include <stdio.h>

#include "report/hang/process_groups.h"

struct error *hang_print(const struct process_groups *groups, FILE *out);
/* One line for each of the first groups, with where its main thread stands. */
struct error *hang_print_briefly(const struct process_groups *groups, FILE *out);
struct error *hang_print_json(const struct process_groups *groups, FILE *out);
