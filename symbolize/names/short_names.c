#include "symbolize/names/short_names.h"

#include <ctype.h>

#include "base/text.h"
#include "symbolize/host/demangle.h"
#include "symbolize/names/words.h"

#define ARGUMENTS "<" ELLIPSIS ">"

enum {
	/* In bytes: template arguments that stay as they are, and a name that keeps its scope. */
	SHORT_ARGUMENTS = 32,
	SHORT_WITH_SCOPE = 56,
	/* Of the names within a telling one, as MulFunctor is within BinaryFunctor. */
	MOST_INNER_WORDS = 2,
	MOST_FORKS = 32,
};

struct short_name {
	const char *text;
	size_t rank;   /* in `sorted` */
	size_t shared; /* bytes, with the one before it there */
};

struct family {
	VEC(struct short_name *) members;
};

/* The members of a family that have some word, in rising order. */
typedef VEC(size_t) holders;

struct member {
	word_list words;
	const char *arguments; /* the template's, with their brackets, if they are short */
	size_t arguments_length;
};

struct word_index {
	VEC(struct member) members;
	struct table words; /* of holders */
};

static void word_index_deinit(struct word_index *index)
{
	vec_each(member, &index->members)
		vec_free(&member->words);
	vec_free(&index->members);
	table_each(holders, list, &index->words)
		vec_free(list);
	table_deinit(&index->words);
}

/* Debug data names an inlined instance without its parameters. */
static char *family_name(const char *name)
{
	size_t head = strcspn(name, "< ");
	if (!head || name[head] != '<' || !ends_with(name, ">"))
		return shorten_name(name);
	AUTO_FREE char *called = text_format("%s()", name);
	return called ? shorten_name(called) : NULL;
}

struct error *short_names_add(struct short_names *names, const char *name)
{
	bool is_new;
	struct short_name *entry =
		table_put(&names->names, name, strlen(name), sizeof(*entry), &is_new);
	TRY_ALLOC(entry);
	if (!is_new)
		return NULL;
	AUTO_FREE char *key = family_name(name);
	TRY_ALLOC(key);
	struct family *family =
		table_put(&names->families, key, strlen(key), sizeof(*family), NULL);
	TRY_ALLOC(family);
	entry->text = table_key(family);
	TRY(vec_add(&family->members, entry));
	return vec_add(&names->sorted, entry);
}

static struct error *note_holder(struct word_index *index, const char *text, size_t length)
{
	size_t member = index->members.count - 1;
	holders *list = table_put(&index->words, text, length, sizeof(*list), NULL);
	TRY_ALLOC(list);
	return list->count && list->items[list->count - 1] == member ? NULL : vec_add(list, member);
}

static const holders *holders_of(const struct word_index *index, const char *text, size_t length)
{
	return table_find(&index->words, text, length);
}

static struct error *add_member(struct word_index *index, const char *name, const char *family)
{
	TRY(vec_add(&index->members, (struct member){ 0 }));
	struct member *member = &index->members.items[index->members.count - 1];
	/* The function's own name and what comes before it are no help. */
	const char *hole = strstr(family, ARGUMENTS);
	size_t head = hole ? (size_t)(hole - family) : strlen(family);
	const char *rest = memmem(name, strlen(name), family, head + (hole != NULL));
	rest = rest ? rest + head : name;
	TRY(words_of_name(rest, &member->words));
	vec_each(word, &member->words)
		TRY(note_holder(index, word->text, word->length));
	for (size_t at = 0, depth = 0; hole && *rest == '<' && rest[at] && at < SHORT_ARGUMENTS;) {
		depth += (size_t)((rest[at] == '<') - (rest[at] == '>'));
		at++;
		if (!depth) {
			member->arguments = rest;
			member->arguments_length = at;
			return note_holder(index, rest, at);
		}
	}
	return NULL;
}

/* Leaves the rivals that have the word too, and says whether any went. */
static bool narrow(holders *rivals, const holders *with_word)
{
	size_t before = rivals->count, next = 0;
	vec_keep(rival, rivals, ({
			 while (next < with_word->count && with_word->items[next] < *rival)
				 next++;
			 next < with_word->count && with_word->items[next] == *rival;
		 }));
	return rivals->count < before;
}

static bool is_chosen_already(const word_list *words, const bool *is_chosen, size_t at)
{
	const struct word *word = &words->items[at];
	for (size_t i = 0; i < words->count; i++) {
		if (is_chosen[i] && words->items[i].length == word->length &&
		    memcmp(words->items[i].text, word->text, word->length) == 0)
			return true;
	}
	return false;
}

/* A wrapper may be enough to tell a name apart, but what it wraps says what the code does. */
static void choose_inner_words(const struct word_index *index, const word_list *words, size_t outer,
			       bool *is_chosen)
{
	for (size_t at = outer + 1, count = 0; at < words->count && count < MOST_INNER_WORDS &&
					       words->items[at].depth > words->items[outer].depth;
	     at++) {
		const struct word *word = &words->items[at];
		size_t others = holders_of(index, word->text, word->length)->count - 1;
		if (word->kind == WORD_NAME && (!others || others + 1 < index->members.count) &&
		    !is_chosen_already(words, is_chosen, at)) {
			is_chosen[at] = true;
			count++;
		}
	}
}

/* Takes each word that some member lacks which has all those taken so far. */
static struct error *choose_words(const struct word_index *index, const word_list *words,
				  bool *is_chosen)
{
	AUTO_VEC holders rivals = { 0 };
	for (size_t i = 0; i < index->members.count; i++)
		TRY(vec_add(&rivals, i));
	bool is_first = true, is_alone = rivals.count == 1;
	for (enum word_kind kind = 0; kind < WORD_KINDS; kind++) {
		for (size_t at = 0; at < words->count; at++) {
			const struct word *word = &words->items[at];
			if (word->kind != kind)
				continue;
			const holders *list = holders_of(index, word->text, word->length);
			if (is_alone
				    ? !is_first || kind != WORD_NAME
				    : list->count == index->members.count || !narrow(&rivals, list))
				continue;
			is_chosen[at] = true;
			if (is_first)
				choose_inner_words(index, words, at, is_chosen);
			is_first = false;
		}
	}
	/* By custom a functor is the last argument, so it is shown even where it is not needed. */
	for (size_t at = words->count; at--;) {
		const struct word *word = &words->items[at];
		if (word->kind == WORD_NAME &&
		    holders_of(index, word->text, word->length)->count < index->members.count) {
			is_chosen[at] |= !is_chosen_already(words, is_chosen, at);
			break;
		}
	}
	return NULL;
}

static struct error *print_words(const struct word_index *index, const word_list *words,
				 bool is_template, FILE *out)
{
	AUTO_FREE bool *is_chosen = calloc(words->count + 1, sizeof(bool));
	TRY_ALLOC(is_chosen);
	TRY(choose_words(index, words, is_chosen));
	if (!is_template && !memchr(is_chosen, true, words->count))
		return NULL;
	fputs(is_template ? "<" ELLIPSIS : "(" ELLIPSIS, out);
	for (size_t at = 0; at < words->count; at++) {
		if (is_chosen[at])
			fprintf(out, "%.*s" ELLIPSIS, (int)words->items[at].length,
				words->items[at].text);
	}
	fputc(is_template ? '>' : ')', out);
	return NULL;
}

/* The family's name, with the member's words in its first brackets. */
static struct error *print_member(const struct word_index *index, const struct member *member,
				  const char *family, FILE *out)
{
	const char *hole = strstr(family, ARGUMENTS);
	fwrite(family, 1, hole ? (size_t)(hole - family) : strlen(family), out);
	if (member->arguments &&
	    holders_of(index, member->arguments, member->arguments_length)->count == 1) {
		fwrite(member->arguments, 1, member->arguments_length, out);
	} else {
		TRY(print_words(index, &member->words, hole, out));
	}
	fputs(hole ? hole + strlen(ARGUMENTS) : "", out);
	return NULL;
}

/* For "ns::sort<…>", where "sort" starts. A method needs its class, so it gives the whole. */
static const char *without_scope(const char *family)
{
	const char *hole = strstr(family, ARGUMENTS), *colon = strrchr(family, ':');
	return hole && colon && colon < hole ? colon + 1 : family;
}

static struct error *name_family(struct short_names *names, const struct family *family,
				 bool needs_scope)
{
	const char *key = table_key(family);
	if (family->members.count == 1 && !strstr(key, ARGUMENTS))
		return NULL;
	CLEANUP(word_index_deinit) struct word_index index = { 0 };
	vec_each(entry, &family->members)
		TRY(add_member(&index, table_key(*entry), key));
	vec_each(member, &index.members) {
		AUTO_FREE char *text = NULL;
		size_t size;
		FILE *out = open_memstream(&text, &size);
		TRY_ALLOC(out);
		struct error *error = print_member(&index, member, key, out);
		bool is_written = fclose(out) == 0;
		TRY(error);
		TRY_ALLOC(is_written);
		size_t scope = needs_scope || size <= SHORT_WITH_SCOPE
				       ? 0
				       : (size_t)(without_scope(key) - key);
		TRY_ALLOC(family->members.items[member - index.members.items]->text =
				  arena_string(&names->names.arena, text + scope));
	}
	return NULL;
}

static int by_text(const void *a, const void *b)
{
	const struct short_name *left = *(struct short_name *const *)a,
				*right = *(struct short_name *const *)b;
	return strcmp(left->text, right->text) ?: strcmp(table_key(left), table_key(right));
}

static size_t shared_length(const char *one, const char *other)
{
	size_t length = 0;
	while (one[length] && one[length] == other[length])
		length++;
	return length;
}

/* Names with the same words, as in another order, show where they first differ. */
static struct error *part_twins(struct short_names *names, struct short_name *const *twins,
				size_t count)
{
	for (size_t i = 0; count > 1 && i < count; i++) {
		const char *name = table_key(twins[i]);
		size_t before = i ? shared_length(name, table_key(twins[i - 1])) : 0;
		size_t after = i + 1 < count ? shared_length(name, table_key(twins[i + 1])) : 0;
		const char *start = name + MAX(before, after);
		while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
			start--;
		TRY_ALLOC(twins[i]->text =
				  arena_format(&names->names.arena, "%s #%zu: %.*s", twins[i]->text,
					       i + 1, (int)strcspn(start, "<>(),"), start));
	}
	return NULL;
}

static struct error *name_families(struct short_names *names)
{
	CLEANUP(table_deinit) struct table uses = { 0 };
	table_each(struct family, family, &names->families) {
		const char *bare = without_scope(table_key(family));
		size_t *count = table_put(&uses, bare, strlen(bare), sizeof(*count), NULL);
		TRY_ALLOC(count);
		++*count;
	}
	table_each(struct family, family, &names->families) {
		const char *bare = without_scope(table_key(family));
		TRY(name_family(names, family,
				*(size_t *)table_find(&uses, bare, strlen(bare)) > 1));
	}
	return NULL;
}

struct error *short_names_finish(struct short_names *names)
{
	TRY(name_families(names));
	vec_sort(&names->sorted, by_text);
	struct short_name **sorted = names->sorted.items;
	size_t count = names->sorted.count;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && strcmp(sorted[first]->text, sorted[end]->text) == 0)
			end++;
		TRY(part_twins(names, sorted + first, end - first));
	}
	vec_sort(&names->sorted, by_text);
	for (size_t i = 0; i < count; i++) {
		sorted[i]->rank = i;
		sorted[i]->shared = i ? shared_length(sorted[i - 1]->text, sorted[i]->text) : 0;
	}
	return NULL;
}

void short_names_deinit(struct short_names *names)
{
	table_each(struct family, family, &names->families)
		vec_free(&family->members);
	table_deinit(&names->families);
	table_deinit(&names->names);
	vec_free(&names->sorted);
}

/* The offsets at which others depart from the name, the largest first. */
static size_t find_forks(const struct short_names *names, const struct short_name *entry,
			 size_t forks[MOST_FORKS])
{
	struct short_name *const *sorted = names->sorted.items;
	size_t count = 0, up = entry->rank, down = entry->rank + 1;
	while (count < MOST_FORKS) {
		size_t fork = MAX(sorted[up]->shared,
				  down < names->sorted.count ? sorted[down]->shared : 0);
		if (!fork)
			break;
		forks[count++] = fork;
		while (sorted[up]->shared >= fork)
			up--;
		while (down < names->sorted.count && sorted[down]->shared >= fork)
			down++;
	}
	return count;
}

static size_t allowed_width(size_t width)
{
	return width ? MIN(MAX(width, NARROWEST_NAME), WIDEST_NAME) : WIDEST_NAME;
}

struct fitted_name short_name(const struct short_names *names, const char *name, size_t width)
{
	const struct short_name *entry = table_find(&names->names, name, strlen(name));
	struct fitted_name fitted;
	width = allowed_width(width);
	name_cut(entry ? entry->text : name, NULL, 0, width, &fitted);
	if (!entry || strcmp(fitted.text, entry->text) == 0)
		return fitted;
	size_t forks[MOST_FORKS], count = find_forks(names, entry, forks);
	if (name_cut(entry->text, forks, count, width, &fitted) && count < MOST_FORKS)
		return fitted;
	/* Too much of it differs for the room, so only a number can keep it apart. */
	char number[24];
	int length = snprintf(number, sizeof(number), " #%zu", entry->rank + 1);
	name_cut(entry->text, forks, count, width - (size_t)length, &fitted);
	stpcpy(strchr(fitted.text, '\0'), number);
	return fitted;
}

struct fitted_name name_within(const struct short_names *names, const char *name, size_t width)
{
	struct fitted_name whole;
	if (strlen(name) > allowed_width(width))
		return short_name(names, name, width);
	stpcpy(whole.text, name);
	return whole;
}
