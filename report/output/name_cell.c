#include "report/output/name_cell.h"

#include "base/text.h"

enum {
	INDENT = 10,
	/* In a pipe, of what stands around a name. */
	WIDEST_TEXT = 200
};

static int columns_of(const char *text)
{
	int count = 0;
	for (size_t at = 0, size = strlen(text); at < size; count++)
		at += text_character(text + at, size - at).length;
	return count;
}

int name_columns(const struct short_names *names, const char *name)
{
	return columns_of(short_name(names, name, 0).text);
}

static bool fits(const struct name_cell *cell, int room)
{
	return room >=
	       (*cell->name ? MIN(name_columns(cell->names, cell->name), LEAST_NAME_ROOM) : 0);
}

static void print_name(const struct name_cell *cell, int room, FILE *out)
{
	if (!cell->is_brief && columns_of(cell->name) <= room)
		text_print(out, cell->name, 0);
	else if (*cell->name)
		text_print(out, short_name(cell->names, cell->name, (size_t)MAX(room, 1)).text, 0);
}

void name_cell_print(struct name_cell cell, int used, FILE *out)
{
	cell.before = cell.before ?: "";
	cell.name = cell.name ?: "";
	cell.after = cell.after ?: "";
	int columns = (int)text_terminal_width(out);
	int before = columns_of(cell.before), after = columns_of(cell.after);
	size_t widest = columns ? (size_t)MAX(columns - INDENT, LEAST_NAME_ROOM) : WIDEST_TEXT;
	/* A rank's number stays in its row, also where the note on it cannot. */
	int needed = *cell.name ? before + after : before;
	if (columns && used > INDENT && !fits(&cell, columns - used - needed)) {
		fprintf(out, "\n%*s", INDENT, "");
		used = INDENT;
	}
	bool is_after_apart = columns && after && !fits(&cell, columns - used - before - after);
	text_print(out, cell.before, widest);
	print_name(&cell,
		   columns ? columns - used - before - (is_after_apart ? 0 : after) : WIDEST_NAME,
		   out);
	if (is_after_apart) {
		fprintf(out, "\n%*s", INDENT, "");
		cell.after += strspn(cell.after, ", ");
	}
	text_print(out, cell.after, widest);
	fputc('\n', out);
}
