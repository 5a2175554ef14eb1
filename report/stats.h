/* The table of kernels. */
#pragma once

#include "symbolize/profile.h"

/* Both give the `limit` largest kernels, or all of them if that is 0. */
struct error *stats_print(const struct profile *profile, enum metric metric, size_t limit,
			  FILE *out);
struct error *stats_print_json(const struct profile *profile, enum metric metric, size_t limit,
			       FILE *out);
