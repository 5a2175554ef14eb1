/* How a kernel's samples divide it among its instructions, and why some kernels have none. */
#pragma once

#include "symbolize/join/profile.h"
#include "symbolize/names/short_names.h"

/*
 * The kernel's total of a metric that goes into kernels, in parts that sum to it: one for each
 * stall of each instruction, in their order. The kernel must have samples. The caller frees the
 * parts.
 */
struct error *kernel_divide(const struct kernel *kernel, enum metric metric, uint64_t **parts_ret);

/* Fills an empty set with the names of all the profile's kernels, and finishes it. */
struct error *kernel_names_init(struct short_names *names, const struct profile *profile);

struct missing_samples {
	const char *key;   /* for scripts */
	const char *brief; /* for a table's cell */
	const char *cause; /* follows "because" */
	/* NULL if it needs no warning: it is as the user asked, too small, or has its own. */
	const char *remedy;
};

/* NULL for a kernel that has samples, and for what is no kernel. */
const struct missing_samples *kernel_missing_samples(const struct profile *profile,
						     const struct kernel *kernel);
/* Warns of what has a notable part of the GPU's work, and no samples. */
struct error *missing_samples_explain(struct profile *profile);
