#include "report/tables/annotation_printer.h"

#include <inttypes.h>

#include "base/text.h"

enum {
	PROSE_COLUMNS = 100,
	LONGEST_SOURCE = 160,
	NOTE_INDENT = 33,
};

struct line_starts {
	VEC(const char *) of_line;
};

void printer_deinit(struct printer *printer)
{
	table_each(struct line_starts, starts, &printer->line_starts)
		vec_free(&starts->of_line);
	table_deinit(&printer->line_starts);
	short_names_deinit(&printer->kernel_names);
}

void printer_set_style(const struct printer *printer, enum style style)
{
	static const char *const codes[] = { [PLAIN] = "0",    [BOLD] = "0;1",	[FAINT] = "0;2",
					     [HOT] = "0;1;31", [WARM] = "0;33", [SOURCE] = "0;36" };
	if (printer->has_colour)
		fprintf(printer->out, "\033[%sm", codes[style]);
}

void printer_styled(const struct printer *printer, enum style style, const char *text, size_t used)
{
	enum {
		LEAST_ROOM = 24
	};
	printer_set_style(printer, style);
	text_print(printer->out, text,
		   printer->columns ? MAX(printer->columns, used + LEAST_ROOM) - used : 0);
	printer_set_style(printer, PLAIN);
}

size_t printer_prose_columns(const struct printer *printer)
{
	return MAX(MIN(printer->columns ?: PROSE_COLUMNS, PROSE_COLUMNS), 40);
}

void printer_prose(const struct printer *printer, int indent, const char *text)
{
	size_t room = printer_prose_columns(printer) - (size_t)indent;
	if (!*text)
		return;
	fprintf(printer->out, "%*s", indent, "");
	text_print_wrapped(printer->out, text, room, indent);
}

void printer_note(const struct printer *printer, size_t used, int gap, const char *note)
{
	bool fits = !printer->columns || used + (size_t)gap + strlen(note) <= printer->columns;
	if (!fits && used + (size_t)gap <= NOTE_INDENT) {
		fprintf(printer->out, "%*s", gap, "");
		text_print_wrapped(printer->out, note,
				   MAX(printer->columns, 60) - used - (size_t)gap, (int)used + gap);
		return;
	}
	if (fits && *note) {
		fprintf(printer->out, "%*s", gap, "");
		text_print(printer->out, note, 0);
	}
	fputc('\n', printer->out);
	if (!fits)
		printer_prose(printer, NOTE_INDENT, note);
}

double printer_share_of(const struct printer *printer, uint64_t samples)
{
	return (double)samples / (double)MAX(printer->total, 1);
}

void printer_fraction(const struct printer *printer, double share, bool estimated)
{
	char text[32] = "";
	if (share > 0)
		snprintf(text, sizeof(text), share < 0.0005 ? "%s<0.1%%" : "%s%.1f%%",
			 estimated ? "~" : "", 100 * share);
	printer_set_style(printer, share >= HOT_SHARE ? HOT : share >= LISTED_SHARE ? WARM : PLAIN);
	fprintf(printer->out, "%8s", text);
	printer_set_style(printer, PLAIN);
}

void printer_share(const struct printer *printer, uint64_t samples, bool estimated)
{
	printer_fraction(printer, printer_share_of(printer, samples), estimated);
}

void printer_heading(const struct printer *printer, const char *text)
{
	fputc('\n', printer->out);
	printer_styled(printer, BOLD, text, 0);
	fputc('\n', printer->out);
}

/* Gives the line without its indentation, or "" if the recording lacks it. */
static struct error *source_line(struct printer *printer, const struct frame *frame,
				 char ret[LONGEST_SOURCE + 1])
{
	*ret = '\0';
	const struct source_file *file =
		table_find(&printer->profile->sources, frame->file, strlen(frame->file));
	if (!file)
		return NULL;
	if (file->changed) {
		stpcpy(ret, "(the file has changed since it was compiled)");
		return NULL;
	}
	bool added;
	struct line_starts *starts =
		table_put(&printer->line_starts, &file, sizeof(void *), sizeof(*starts), &added);
	TRY_ALLOC(starts);
	for (const char *at = file->text; added && at; at = strchr(at, '\n'), at += at != NULL)
		TRY(vec_add(&starts->of_line, at));
	if (frame->line > starts->of_line.count)
		return NULL;
	const char *start = starts->of_line.items[frame->line - 1];
	start += strspn(start, " \t");
	snprintf(ret, LONGEST_SOURCE + 1, "%.*s", (int)MIN(strcspn(start, "\r\n"), LONGEST_SOURCE),
		 start);
	for (char *tab = ret; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	return NULL;
}

struct error *printer_source(struct printer *printer, const struct frame *frame, size_t used)
{
	char code[LONGEST_SOURCE + 1], place[128];
	TRY(source_line(printer, frame, code));
	used += (size_t)snprintf(place, sizeof(place), "%.100s:%" PRIu32 "%s",
				 path_base(frame->file), frame->line, *code ? "  " : "");
	printer_styled(printer, SOURCE, place, 0);
	printer_styled(printer, BOLD, code, used);
	fputc('\n', printer->out);
	return NULL;
}
