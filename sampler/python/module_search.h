/* Finds the modules that a program's variables hold. A module knows neither its parent nor its
 * name. */
#pragma once

#include "bpf/snapshot.h"
#include "sampler/python/module_classes.h"

struct module_variable {
	struct module_object module;
	/* Such as "teacher", "trainer.model" or "critics[1]"; empty if it is not fit to show. */
	char name[64];
};

typedef VEC(struct module_variable) module_variables;

/*
 * Looks at the globals of __main__, and then at the globals and locals of each of the snapshot's
 * frames that still runs, from the outermost on. It goes two steps into containers and attributes.
 */
struct error *module_search(struct module_classes *classes, const struct snapshot *snapshot,
			    module_variables *ret);
