#include "symbolize/names/words.h"

#include <ctype.h>
#include <stdbool.h>

static const char separators[] = "<>(){}[],:";

/* Whether the text starts with a whole word of the list, which ends with NULL. */
static bool starts_with_any(const char *text, const char *const *list)
{
	for (; *list; list++) {
		size_t length = strlen(*list);
		if (starts_with(text, *list) && !isalnum((unsigned char)text[length]) &&
		    text[length] != '_')
			return true;
	}
	return false;
}

static enum word_kind kind_of(const char *name, const char *word, size_t length, bool is_parameter)
{
	static const char *const literals[] = { "true", "false", NULL };
	static const char *const types[] = { "bool",  "char",	"double",   "float", "int", "long",
					     "short", "signed", "unsigned", "void",  NULL };
	static const char *const syntax[] = { "lambda",	   "operator", "const",
					      "anonymous", "unnamed",  NULL };
	if (isdigit((unsigned char)word[*word == '-']) || starts_with_any(word, literals))
		return WORD_LITERALS;
	if (word[length] == ':' || strchr("#*&", *word) || starts_with_any(word, syntax) ||
	    (word - name >= 5 && starts_with(word - 5, "std::")))
		return WORD_OTHER;
	return is_parameter || starts_with_any(word, types) ? WORD_TYPE : WORD_NAME;
}

/* Joins the last word to the one before, if that is of `kind` and only `between` parts them. */
static bool join_last(word_list *words, enum word_kind kind, const char *between)
{
	if (words->count < 2)
		return false;
	struct word *last = &words->items[words->count - 1], *before = last - 1;
	const char *end = before->text + before->length;
	if (last->kind != WORD_LITERALS || before->kind != kind || !starts_with(end, between) ||
	    end + strlen(between) != last->text)
		return false;
	before->length = (size_t)(last->text + last->length - before->text);
	words->count--;
	return true;
}

struct error *words_of_name(const char *name, word_list *ret)
{
	size_t depth = 0, parentheses = 0;
	for (const char *at = name; *(at += strspn(at, " "));) {
		size_t length = strcspn(at, separators);
		if (!length) {
			depth += *at == '<' || *at == '(';
			depth -= depth && (*at == '>' || *at == ')');
			parentheses += *at == '(';
			parentheses -= parentheses && *at == ')';
			at++;
			continue;
		}
		while (at[length - 1] == ' ')
			length--;
		TRY(vec_add(ret, (struct word){ at, length, kind_of(name, at, length, parentheses),
						depth }));
		at += length;
		/* A number says little without its neighbours, or the template that it sizes. */
		join_last(ret, WORD_LITERALS, ", ");
		if (*at == '>' && join_last(ret, WORD_NAME, "<"))
			ret->items[ret->count - 1].length++;
	}
	return NULL;
}
