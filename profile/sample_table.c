#include "profile/sample_table.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "profile/delimited.h"
#include "profile/whole_number.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
/* Readers turn sums into doubles, which hold whole numbers up to here. */
#define MOST_SAMPLES (UINT64_C(1) << 53)
#define NO_COLUMN SIZE_MAX

enum {
	ROWS_ABOVE_HEADER = 1000,
	LONGEST_NAME = 128,
	INSTRUCTION_SIZE = 16
};

enum column {
	COLUMN_FUNCTION,
	COLUMN_OFFSET,
	COLUMN_STALL,
	COLUMN_SAMPLES,
	REQUIRED_COLUMNS,
	COLUMN_NOT_ISSUED = REQUIRED_COLUMNS,
	COLUMN_COUNT
};

/* Where a table has several of a column's names, the earliest here counts. */
static const char *const column_names[COLUMN_COUNT][6] = {
	{ "function", "function_name", "symbol", "kernel", "kernel_name" },
	{ "pc_offset", "offset", "pc" },
	{ "stall_reason", "stall", "stall_name", "reason" },
	{ "samples", "sample_count", "count" },
	{ "not_issued" },
};

struct header {
	size_t columns[COLUMN_COUNT];
	size_t width, found;
	const char *repeated; /* the name of a column that is there twice */
};

struct parser {
	struct sample_table *table;
	struct delimited reader;
	struct table_notation notation;
	struct header header;
	/* Of the offsets without 0x. */
	bool all_could_be_hex, any_has_letters;
	size_t doubtful_row;
	uint64_t sum_of_cells;
	size_t counter_rows, commented_rows;
	bool has_ungrouped_count;
	char sure_thousands; /* a mark that would leave a fraction if it began decimals */
};

/* From "Long Scoreboard (Not Issued)" to "long_scoreboard_not_issued". Cuts a long text. */
static void to_identifier(const char *text, char ret[LONGEST_NAME])
{
	size_t size = 0;
	for (bool gap = false; *text && size + 2 < LONGEST_NAME; text++) {
		if (!isalnum((unsigned char)*text)) {
			gap = true;
			continue;
		}
		gap |= size && isupper((unsigned char)*text) && islower((unsigned char)text[-1]);
		if (gap && size)
			ret[size++] = '_';
		ret[size++] = (char)tolower((unsigned char)*text);
		gap = false;
	}
	ret[size] = '\0';
}

/* Underscores do not count, nor does a unit in brackets. */
static bool is_named(const char *cell, const char *name)
{
	for (; *cell && *cell != '(' && *cell != '['; cell++) {
		name += *name == '_';
		if (isalnum((unsigned char)*cell) && tolower((unsigned char)*cell) != *name++)
			return false;
	}
	return !*name && !strcasestr(cell, "issued") && !strchr(cell, '%');
}

static struct header read_header(const struct delimited *reader)
{
	struct header header = { .width = reader->starts.count };
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		size_t *place = &header.columns[column];
		*place = NO_COLUMN;
		for (const char *const *name = column_names[column]; *name && *place == NO_COLUMN;
		     name++) {
			for (size_t i = 0; i < header.width; i++) {
				if (!is_named(delimited_cell(reader, i), *name))
					continue;
				if (*place != NO_COLUMN)
					header.repeated = *name;
				*place = i;
			}
		}
		header.found += column < REQUIRED_COLUMNS && *place != NO_COLUMN;
	}
	while (header.width && !*delimited_cell(reader, header.width - 1))
		header.width--;
	return header;
}

static struct error *no_header(const struct header *best, size_t row)
{
	enum column missing = 0;
	while (best->found && best->columns[missing] != NO_COLUMN)
		missing++;
	return error_advise(
		best->found > 1 ? error_new("row %zu: the header has no column %s", row,
					    column_names[missing][0])
				: error_new("there is no header row"),
		"A table needs a header with the columns function, pc_offset, stall_reason and samples.");
}

/* The header also shows the delimiter: it is the one with which the columns appear. */
static struct error *find_header(struct parser *parser)
{
	struct delimited *reader = &parser->reader;
	struct header best = { 0 };
	size_t best_row = 0;
	while (*reader->next && reader->next_line <= ROWS_ABOVE_HEADER) {
		const char *start = reader->next;
		size_t row = reader->next_line;
		for (const char *delimiter = "\t,;| "; *delimiter; delimiter++) {
			reader->delimiter = *delimiter;
			struct error *error = delimited_read_row(reader);
			parser->header = error ? (struct header){ 0 } : read_header(reader);
			error_free(error);
			if (parser->header.found == REQUIRED_COLUMNS)
				return parser->header.repeated
					       ? error_new("row %zu: two columns are named %s", row,
							   parser->header.repeated)
					       : NULL;
			if (parser->header.found > best.found) {
				best = parser->header;
				best_row = row;
			}
			reader->next = start;
			reader->next_line = row;
		}
		delimited_skip_line(reader);
	}
	return no_header(&best, best_row);
}

static const char *cell(const struct parser *parser, enum column column)
{
	return delimited_cell(&parser->reader, parser->header.columns[column]);
}

static struct error *in_cell(const struct parser *parser, enum column column, struct error *error)
{
	return error ? error_wrap(error, "row %zu: %s '%.60s'", parser->reader.line,
				  column_names[column][0], cell(parser, column))
		     : NULL;
}

/* Blank rows, comments, Markdown's rules and fences, and the header of a table that was appended.
 */
static bool holds_no_data(const struct parser *parser)
{
	const struct delimited *reader = &parser->reader;
	bool only_rules = true;
	for (size_t i = 0; i < reader->starts.count; i++) {
		const char *text = delimited_cell(reader, i);
		only_rules &= !text[strspn(text, "-=:+")] || starts_with(text, "```");
	}
	if (only_rules || (*delimited_cell(reader, 0) == '#' &&
			   !isdigit((unsigned char)*cell(parser, COLUMN_SAMPLES))))
		return true;
	return isalpha((unsigned char)*cell(parser, COLUMN_SAMPLES)) &&
	       memcmp(read_header(reader).columns, parser->header.columns,
		      sizeof(parser->header.columns)) == 0;
}

static struct error *for_each_row(struct parser *parser, const char *start, size_t row,
				  struct error *(*take)(struct parser *))
{
	parser->reader.next = start;
	parser->reader.next_line = row;
	for (;;) {
		TRY(delimited_read_row(&parser->reader));
		if (!parser->reader.starts.count)
			return NULL;
		if (!holds_no_data(parser))
			TRY(take(parser));
	}
}

static bool has_hex_prefix(const char *text)
{
	return strncasecmp(text, "0x", 2) == 0;
}

static bool is_total_row(const struct parser *parser)
{
	static const char *const labels[] = { "total", "totals", "sum", "grand_total" };
	/* A kernel may be called sum. */
	if (isxdigit((unsigned char)*cell(parser, COLUMN_OFFSET)) &&
	    *cell(parser, COLUMN_FUNCTION) && *cell(parser, COLUMN_STALL))
		return false;
	for (size_t column = 0; column < parser->reader.starts.count; column++) {
		for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
			if (is_named(delimited_cell(&parser->reader, column), labels[i]))
				return true;
		}
	}
	return false;
}

/* In a column that we do not read, # may begin a row's number. */
static bool is_commented_out(const struct parser *parser)
{
	bool is_read = false;
	for (enum column column = 0; column < REQUIRED_COLUMNS; column++)
		is_read |= parser->header.columns[column] == 0;
	return is_read && *delimited_cell(&parser->reader, 0) == '#';
}

/* An instruction's offset is a multiple of 16, so in hexadecimal it ends in 0. */
static void survey_offset(struct parser *parser, const char *text)
{
	if (!*text || has_hex_prefix(text))
		return;
	uint64_t decimal;
	parser->all_could_be_hex &= !text[strspn(text, HEX_DIGITS)] && ends_with(text, "0");
	if (!text_parse_uint(text, &decimal))
		parser->any_has_letters = true;
	else if (!parser->doubtful_row && decimal && (decimal % INSTRUCTION_SIZE || *text == '0'))
		parser->doubtful_row = parser->reader.line;
}

static struct error *survey_row(struct parser *parser)
{
	if (is_total_row(parser) || is_commented_out(parser))
		return NULL;
	survey_offset(parser, cell(parser, COLUMN_OFFSET));
	uint64_t count;
	parser->has_ungrouped_count |= text_parse_uint(cell(parser, COLUMN_SAMPLES), &count);
	if (!parser->sure_thousands)
		parser->sure_thousands =
			(char)(whole_number_sure_thousands(cell(parser, COLUMN_SAMPLES))
				       ?: whole_number_sure_thousands(cell(parser, COLUMN_OFFSET)));
	return NULL;
}

static struct error *add_note(struct sample_table *table, const char *note)
{
	TRY_ALLOC(note);
	return vec_add(&table->notes, note);
}

static struct error *choose_offset_base(struct parser *parser)
{
	parser->notation.offset_base = 10;
	if (parser->all_could_be_hex && parser->any_has_letters) {
		parser->notation.offset_base = 16;
		return add_note(parser->table,
				"Offsets were read as hexadecimal: some hold a to f.");
	}
	if (parser->all_could_be_hex && parser->doubtful_row)
		return error_advise(error_new("row %zu: pc_offset may be decimal or hexadecimal",
					      parser->doubtful_row),
				    "Add --offsets decimal or --offsets hex.");
	return NULL;
}

/* Where every count has three digits after a mark, they may be means, printed to a fixed width. */
static struct error *choose_thousands(struct parser *parser)
{
	if (!parser->sure_thousands || !parser->has_ungrouped_count)
		return NULL;
	parser->notation.thousands = parser->sure_thousands;
	return add_note(
		parser->table,
		arena_format(
			&parser->table->strings.arena,
			"Numbers such as 1%c234 were read as 1234: offsets and samples are whole.",
			parser->sure_thousands));
}

static struct error *parse_offset(const struct parser *parser, uint64_t *ret)
{
	const char *text = cell(parser, COLUMN_OFFSET);
	if (has_hex_prefix(text) || parser->notation.offset_base == 16) {
		text += has_hex_prefix(text) ? 2 : 0;
		if (!*text || text[strspn(text, HEX_DIGITS)])
			return error_new("is not a hexadecimal number");
		*ret = strtoull(text, NULL, 16);
	} else {
		TRY(whole_number_parse(text, parser->notation.thousands, ret));
	}
	if (*ret > UINT32_MAX)
		return error_advise(error_new("is too large for an offset"),
				    "Subtract the function's address from each address.");
	return NULL;
}

/* Colour codes and markup would otherwise make a new reason out of a known one. */
static bool has_stray_marks(const char *stall)
{
	while (isalnum((unsigned char)*stall) || (*stall && strchr(" _-.:/()", *stall)))
		stall++;
	return *stall;
}

/* Such a row counts the samples of the other rows again. */
static bool is_no_reason(const char *name)
{
	static const char *const names[] = { "total",	"sum",		"all",
					     "samples", "sample_count", "samples_data_dropped" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return starts_with(name, "smsp_pcsamp_");
}

/* Gives NULL for a total, or one of CUPTI's counters that is no stall reason. */
static struct error *parse_stall(struct parser *parser, const char **ret, bool *not_issued_ret)
{
	/* Nsight Compute's spellings. */
	static const char *const synonyms[][2] = {
		{ "long_sb", "long_scoreboard" }, { "short_sb", "short_scoreboard" },
		{ "math", "math_pipe_throttle" }, { "mio", "mio_throttle" },
		{ "lg", "lg_throttle" },	  { "tex", "tex_throttle" },
		{ "no_inst", "no_instructions" }, { "no_instruction", "no_instructions" },
		{ "dispatch", "dispatch_stall" }, { "imc", "imc_miss" },
		{ "sleep", "sleeping" },	  { "gmma", "warpgroup_arrive" },
	};
	static const char twin[] = "_not_issued", stalled[] = "stalled_", stall[] = "stall_";
	char whole[LONGEST_NAME] = "";
	to_identifier(cell(parser, COLUMN_STALL), whole);
	*not_issued_ret = ends_with(whole, twin);
	if (*not_issued_ret)
		whole[strlen(whole) - strlen(twin)] = '\0';
	*ret = NULL;
	const char *name = whole;
	if (strstr(whole, stalled))
		name = strstr(whole, stalled) + strlen(stalled);
	else if (starts_with(whole, stall))
		name += strlen(stall);
	if (is_no_reason(name))
		return NULL;
	if (!isalpha((unsigned char)*name) || has_stray_marks(cell(parser, COLUMN_STALL)))
		return error_new("is not the name of a stall reason");
	for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++) {
		if (strcmp(name, synonyms[i][0]) == 0)
			name = synonyms[i][1];
	}
	TRY_ALLOC(*ret = table_intern(&parser->table->strings, name));
	return NULL;
}

static struct error *parse_count(const struct parser *parser, enum column column, uint64_t *ret)
{
	*ret = 0;
	if (!*cell(parser, column))
		return NULL;
	struct error *error =
		whole_number_parse(cell(parser, column), parser->notation.thousands, ret);
	if (!error && *ret > MOST_SAMPLES - parser->sum_of_cells)
		error = error_new("is too large");
	return in_cell(parser, column, error);
}

/* A spreadsheet's sum counts the _not_issued rows too. Any other sum shows that rows are missing.
 */
static struct error *check_total(struct parser *parser)
{
	struct sample_table *table = parser->table;
	uint64_t total;
	TRY(parse_count(parser, COLUMN_SAMPLES, &total));
	if (!total || total == table->total || total == parser->sum_of_cells)
		return NULL;
	return add_note(
		table,
		arena_format(&table->strings.arena,
			     "Row %zu gives a total of %s, but the rows above it hold %s samples.",
			     parser->reader.line, text_count(total).text,
			     text_count(table->total).text));
}

static struct error *check_cells(const struct parser *parser)
{
	const struct delimited *reader = &parser->reader;
	for (size_t i = parser->header.width; i < reader->starts.count; i++) {
		if (*delimited_cell(reader, i))
			return error_advise(
				error_new("row %zu has %zu cells, and the header %zu", reader->line,
					  i + 1, parser->header.width),
				"Put quotation marks around a cell that holds the delimiter.");
	}
	for (enum column column = 0; column < REQUIRED_COLUMNS; column++) {
		if (!*cell(parser, column))
			return error_advise(
				error_new("row %zu has no %s", reader->line,
					  column_names[column][0]),
				"Fill it in or remove the row. A note may begin with #.");
	}
	return NULL;
}

/* It would otherwise make a second function out of one. */
static struct error *check_function(const char *name)
{
	for (; *name; name++) {
		if (iscntrl((unsigned char)*name))
			return error_advise(error_new("holds a line break, a tab or a colour code"),
					    "Leave only the function's name in the cell.");
	}
	return NULL;
}

static struct error *take_row(struct parser *parser)
{
	if (is_commented_out(parser)) {
		parser->commented_rows++;
		return NULL;
	}
	if (is_total_row(parser))
		return check_total(parser);
	TRY(check_cells(parser));
	struct sample_table *table = parser->table;
	struct table_sample row = { .row = parser->reader.line };
	bool is_twin;
	TRY(in_cell(parser, COLUMN_FUNCTION, check_function(cell(parser, COLUMN_FUNCTION))));
	TRY(in_cell(parser, COLUMN_OFFSET, parse_offset(parser, &row.offset)));
	TRY(in_cell(parser, COLUMN_STALL, parse_stall(parser, &row.stall, &is_twin)));
	TRY(parse_count(parser, COLUMN_SAMPLES, is_twin ? &row.not_issued : &row.samples));
	parser->sum_of_cells += row.samples + row.not_issued;
	if (!is_twin)
		TRY(parse_count(parser, COLUMN_NOT_ISSUED, &row.not_issued));
	parser->counter_rows += !row.stall;
	if (!row.stall || !(row.samples + row.not_issued))
		return NULL;

	TRY_ALLOC(row.function = table_intern(&table->strings, cell(parser, COLUMN_FUNCTION)));
	uintptr_t key[] = { (uintptr_t)row.function, (uintptr_t)row.stall, row.offset };
	struct table_sample *sum = table_put(&table->samples, key, sizeof(key), sizeof(*sum), NULL);
	TRY_ALLOC(sum);
	table->total += row.samples;
	row.samples += sum->samples;
	row.not_issued = MIN(row.not_issued + sum->not_issued, MOST_SAMPLES + 1);
	*sum = row;
	return NULL;
}

static struct error *note_left_out(struct sample_table *table, size_t rows, const char *reason)
{
	return rows ? add_note(table, arena_format(&table->strings.arena,
						   "Rows left out, since %s: %zu.", reason, rows))
		    : NULL;
}

static struct error *check_sums(const struct parser *parser)
{
	struct sample_table *table = parser->table;
	table_each(struct table_sample, sum, &table->samples) {
		if (sum->not_issued > sum->samples)
			return error_advise(
				error_new("row %zu: %s at offset %" PRIu64
					  " has %s samples, but %s that were not issued",
					  sum->row, sum->stall, sum->offset,
					  text_count(sum->samples).text,
					  text_count(sum->not_issued).text),
				"A _not_issued row is a part of the row without that ending. Add that row, or remove this one.");
	}
	if (!table->total)
		return error_new("there are no samples below the header");
	TRY(note_left_out(table, parser->commented_rows, "they begin with #"));
	return note_left_out(table, parser->counter_rows,
			     "they hold totals or CUPTI's own counters, and no stall reason");
}

static struct error *parse(struct parser *parser)
{
	TRY(find_header(parser));
	/* Where a comma begins decimals, it does not separate cells. */
	if (!parser->notation.thousands && parser->reader.delimiter == ',')
		parser->notation.thousands = ',';
	const char *start = parser->reader.next;
	size_t row = parser->reader.next_line;
	TRY(for_each_row(parser, start, row, survey_row));
	if (!parser->notation.offset_base)
		TRY(choose_offset_base(parser));
	if (!parser->notation.thousands)
		TRY(choose_thousands(parser));
	TRY(for_each_row(parser, start, row, take_row));
	return check_sums(parser);
}

struct error *sample_table_init(struct sample_table *table, struct bytes *text,
				struct table_notation notation)
{
	*table = (struct sample_table){ 0 };
	TRY(delimited_decode(text));
	struct parser parser = { .table = table,
				 .reader = { .next = text->data, .next_line = 1 },
				 .notation = notation,
				 .all_could_be_hex = true };
	struct error *error = parse(&parser);
	delimited_deinit(&parser.reader);
	return error;
}

void sample_table_deinit(struct sample_table *table)
{
	table_deinit(&table->samples);
	table_deinit(&table->strings);
	vec_free(&table->notes);
}
