#include "symbolize/names/cut.h"

#include <ctype.h>

#include "base/text.h"

enum {
	/* What lies beyond is never shown. */
	MOST_CHARACTERS = 2048,
	/* Of a word that is shown at all, and of what comes before a fork within a word. */
	LEAST_LETTERS = 4,
	MOST_BEFORE_FORK = 8,
};

struct cut {
	const char *text;
	size_t count, width;
	size_t used; /* by what is kept, and by an ellipsis for each gap */
	uint16_t offsets[MOST_CHARACTERS + 1];
	/* The one at `count` is true if the text ends there. */
	bool is_kept[MOST_CHARACTERS + 1];
};

static bool is_letter(const struct cut *cut, size_t at)
{
	return at < cut->count && isalnum((unsigned char)cut->text[cut->offsets[at]]);
}

/* Says whether the character is now kept. */
static bool keep(struct cut *cut, size_t at)
{
	if (at >= cut->count || cut->is_kept[at])
		return at < cut->count;
	size_t cost = (size_t)(at && !cut->is_kept[at - 1]) + !cut->is_kept[at + 1];
	if (cut->used + cost > cut->width)
		return false;
	cut->used += cost;
	return cut->is_kept[at] = true;
}

/* All of the characters, or none. */
static bool keep_range(struct cut *cut, size_t first, size_t end)
{
	end = MIN(end, cut->count);
	size_t used = cut->used;
	bool was_kept[MOST_BEFORE_FORK + LEAST_LETTERS];
	memcpy(was_kept, cut->is_kept + first, end - first);
	size_t at = first;
	while (at < end && keep(cut, at))
		at++;
	if (at < end) {
		memcpy(cut->is_kept + first, was_kept, end - first);
		cut->used = used;
	}
	return at == end;
}

static bool keep_word_start(struct cut *cut, size_t first, size_t last)
{
	size_t end = last + 1;
	while (end < first + LEAST_LETTERS && is_letter(cut, end))
		end++;
	return keep_range(cut, first, end);
}

static size_t character_at(const struct cut *cut, size_t offset)
{
	size_t at = 0;
	while (at + 1 < cut->count && cut->offsets[at + 1] <= offset)
		at++;
	return at;
}

static bool keep_fork(struct cut *cut, size_t offset)
{
	size_t at = character_at(cut, offset), first = at;
	while (first && at - first < MOST_BEFORE_FORK && is_letter(cut, first - 1))
		first--;
	return keep_word_start(cut, first, at) && offset <= cut->offsets[cut->count];
}

/* The words from `first` on that are shown in part grow in turns, a letter at a time. */
static void grow_words(struct cut *cut, size_t first)
{
	for (bool has_grown = true; has_grown;) {
		has_grown = false;
		for (size_t at = cut->count - 1; at > first; at--) {
			if (!cut->is_kept[at] && cut->is_kept[at - 1] && is_letter(cut, at) &&
			    is_letter(cut, at - 1))
				has_grown |= keep(cut, at);
		}
	}
}

/* Only next to what is kept, so that no new gap opens. */
static void grow_rest(struct cut *cut, size_t first)
{
	for (size_t at = first; at < cut->count; at++) {
		if (!at || cut->is_kept[at - 1])
			keep(cut, at);
	}
}

static void write_kept(const struct cut *cut, char *out)
{
	bool is_after_ellipsis = false;
	for (size_t at = 0; at < cut->count + !cut->is_kept[cut->count]; at++) {
		const char *character = cut->text + cut->offsets[at];
		bool is_ellipsis = !cut->is_kept[at] || starts_with(character, ELLIPSIS);
		if (!is_ellipsis)
			out = mempcpy(out, character, cut->offsets[at + 1] - cut->offsets[at]);
		else if (!is_after_ellipsis)
			out = stpcpy(out, ELLIPSIS);
		is_after_ellipsis = is_ellipsis;
	}
	*out = '\0';
}

bool name_cut(const char *text, const size_t *forks, size_t fork_count, size_t width,
	      struct fitted_name *ret)
{
	struct cut cut = { text, .width = width, .used = 1 };
	size_t size = strlen(text), offset = 0;
	while (offset < size && cut.count < MOST_CHARACTERS) {
		offset += text_character(text + offset, size - offset).length;
		cut.offsets[++cut.count] = (uint16_t)offset;
	}
	if (cut.count <= width) {
		stpcpy(ret->text, text);
		return true;
	}
	cut.is_kept[cut.count] = offset == size;

	/* The function's own name comes before its scope, and its arguments before most of that. */
	size_t bracket = strcspn(text, "<(");
	const char *colon = memrchr(text, ':', bracket);
	size_t own = character_at(&cut, colon ? (size_t)(colon + 1 - text) : 0);
	size_t arguments = text[bracket] ? character_at(&cut, bracket) : 0;
	keep_word_start(&cut, own, own);
	bool has_all = true;
	for (size_t i = 0; i < fork_count; i++)
		has_all &= keep_fork(&cut, forks[i]);
	if (arguments) {
		keep(&cut, arguments);
		for (size_t at = arguments + 1; at < cut.count; at++) {
			if (is_letter(&cut, at) && !is_letter(&cut, at - 1) &&
			    text[cut.offsets[at - 1]] != '_')
				keep_word_start(&cut, at, at);
		}
	}
	grow_words(&cut, arguments);
	grow_rest(&cut, arguments ?: own);
	grow_words(&cut, own);
	grow_rest(&cut, own);
	grow_rest(&cut, 0);
	write_kept(&cut, ret->text);
	return has_all;
}
