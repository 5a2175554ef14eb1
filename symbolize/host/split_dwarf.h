/*
 * With -gsplit-dwarf, a module keeps a skeleton of each unit, with its lines. The functions are in
 * a .dwo file for each unit, or in a package of these, MODULE.dwp.
 */
#pragma once

#include "symbolize/host/dwarf_view.h"

/* Where a module lies, and how the files that it names are reached. */
struct module_home {
	const char *path;
	/* Gives a descriptor, or -1. */
	int (*open)(const void *context, const char *path);
	const void *context;
};

/* All zeroes is one that is not open. */
struct split_file {
	struct host_module file;
	struct dwarf_sections sections;
};

/* All zeroes is ready. */
struct split_package {
	bool is_sought;
	struct split_file contents;
};

/* All zeroes is empty. */
struct split_unit {
	struct split_file own; /* not open if the unit is in the package */
	struct dwarf_view view;
	Dwarf_Die die;
};

/* The name of the unit's .dwo file, or NULL if it is no skeleton. */
const char *split_unit_name(Dwarf_Die *unit);
/* `sections` are those of the skeleton. A failure leaves the unit empty. */
struct error *split_unit_init(struct split_unit *unit, Dwarf_Die *skeleton,
			      const struct dwarf_sections *sections, const struct module_home *home,
			      struct split_package *package);
void split_unit_deinit(struct split_unit *unit);
/* After its units. */
void split_package_deinit(struct split_package *package);
