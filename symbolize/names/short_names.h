/*
 * Names that are shown together, each shortened around what tells it from the others. Tables,
 * sentences and pages all take theirs from here.
 */
#pragma once

#include "base/table.h"
#include "symbolize/names/cut.h"

/* All zeroes is an empty set. */
struct short_names {
	struct table names;    /* from the demangled name */
	struct table families; /* the instances of a template, or the overloads of a function */
	VEC(struct short_name *) sorted;
};

/* A name may be added more than once. */
struct error *short_names_add(struct short_names *names, const char *name);
/* Once, after the last name was added and before the first is asked for. */
struct error *short_names_finish(struct short_names *names);
void short_names_deinit(struct short_names *names);

/*
 * The short form, such as "elementwise_kernel<…MulFunctor…BFloat16…>", in at most `width`
 * characters; 0 asks for WIDEST_NAME. Two names of the set never give the same. A name that is not
 * in the set is only cut.
 */
struct fitted_name short_name(const struct short_names *names, const char *name, size_t width);
/* The same, but the whole name if that fits. */
struct fitted_name name_within(const struct short_names *names, const char *name, size_t width);
