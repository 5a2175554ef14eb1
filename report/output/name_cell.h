/* The last column of a table: a name, made to fit the terminal. */
#pragma once

#include "symbolize/names/short_names.h"

enum {
	/* With less room a name is not cut, but goes to a line of its own. */
	LEAST_NAME_ROOM = 24
};

/* Any of the three may be NULL. Only `name` is shortened, among `names`. */
struct name_cell {
	const char *before, *name, *after;
	const struct short_names *names;
	bool is_brief; /* the name is short even where the whole would fit */
};

/* Prints the cell after `used` columns, and ends the line. */
void name_cell_print(struct name_cell cell, int used, FILE *out);
/* How many columns the name takes in its short form. */
int name_columns(const struct short_names *names, const char *name);
