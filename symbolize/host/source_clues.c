#include "symbolize/host/source_clues.h"

#include <ctype.h>

enum {
	MOST_LANDMARKS = 64,
	LONGEST_WORD = 255,
};

void source_clues_deinit(struct source_clues *clues)
{
	vec_free(&clues->landmarks);
}

/* GCC takes UTF-8 in names. */
static size_t word_length(const char *text)
{
	size_t length = 0;
	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] & 0x80)
		length++;
	return length;
}

struct error *source_clues_add(struct source_clues *clues, const char *symbol, uint32_t first_line,
			       uint32_t last_line)
{
	clues->least_lines = MAX(clues->least_lines, last_line);
	/* What compilers make up begins with an underscore, as __device_stub_ does. */
	if (!symbol || !word_length(symbol) || (*symbol == '_' && symbol[1] != 'Z') ||
	    starts_with(symbol, "operator") || clues->landmarks.count == MOST_LANDMARKS)
		return NULL;
	return vec_add(&clues->landmarks, (struct landmark){ symbol, first_line, last_line });
}

/* A mangled name holds each of its words after its length. */
static bool names(const char *symbol, const char *word, size_t length)
{
	if (!starts_with(symbol, "_Z"))
		return word_length(symbol) == length && memcmp(symbol, word, length) == 0;
	char part[LONGEST_WORD + 8];
	snprintf(part, sizeof(part), "%zu%.*s", length, (int)MIN(length, LONGEST_WORD), word);
	return strstr(symbol, part);
}

static bool is_macro_call(const char *word, size_t length)
{
	return length > 1 && word[length] == '(' &&
	       strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") == length;
}

enum sighting {
	MISSING,
	IN_MACRO, /* which may have made the name */
	SEEN
};

static const char *line_start(const char *text, uint32_t line)
{
	for (uint32_t number = 1; text && number < line; number++)
		text = (text = strchr(text, '\n')) ? text + 1 : NULL;
	return text;
}

static enum sighting look_for(const struct landmark *landmark, const char *text)
{
	enum sighting sighting = MISSING;
	uint32_t line = landmark->first_line;
	for (const char *at = line_start(text, line); at && *at && line <= landmark->last_line;) {
		size_t length = word_length(at);
		if (length && names(landmark->symbol, at, length))
			return SEEN;
		if (is_macro_call(at, length))
			sighting = IN_MACRO;
		line += *at == '\n';
		at += MAX(length, 1);
	}
	return sighting;
}

bool source_clues_fit(const struct source_clues *clues, const struct bytes *text)
{
	const char *last = line_start(text->data, clues->least_lines);
	if (!last || !*last || (clues->size && clues->size != text->size))
		return false;
	bool has_evidence = clues->size;
	vec_each(landmark, &clues->landmarks) {
		enum sighting sighting = look_for(landmark, text->data);
		if (sighting == MISSING)
			return false;
		has_evidence |= sighting == SEEN;
	}
	return has_evidence;
}
