#include "symbolize/host/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>

#include "base/vec.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum {
	/* Without its limit the demangler takes stack in proportion to the name. */
	LONGEST_UNLIMITED = 16 * 1024,
	/* A name refers to its own parts, so a few hundred bytes can stand for terabytes. */
	LONGEST_RESULT = 1 << 20
};

struct printing {
	VEC(char) text;
	jmp_buf give_up;
};

static void print_part(const char *part, size_t size, void *argument)
{
	struct printing *printing = argument;
	size_t total = printing->text.count + size;
	if (total > LONGEST_RESULT || vec_reserve(&printing->text, total + 1))
		longjmp(printing->give_up, 1);
	*(char *)mempcpy(printing->text.items + printing->text.count, part, size) = '\0';
	printing->text.count = total;
}

/* The form with a callback uses only the stack, so it may be left at any point. */
static bool print_name(const char *symbol, struct printing *printing)
{
	if (setjmp(printing->give_up))
		return false;
	int options = DMGL_PARAMS | DMGL_ANSI;
	/* The limit refuses every name over 1,024 bytes, and real kernels have such names. */
	if (strlen(symbol) <= LONGEST_UNLIMITED)
		options |= DMGL_NO_RECURSE_LIMIT;
	return cplus_demangle_v3_callback(symbol, options, print_part, printing);
}

char *demangle(const char *symbol)
{
	struct printing printing = { 0 };
	if (starts_with(symbol, "_Z") && print_name(symbol, &printing) && printing.text.count)
		return printing.text.items;
	vec_free(&printing.text);
	return strdup(symbol);
}

/* The length of a part whose brackets and spaces are not structure, or 0. */
static size_t literal_length(const char *name, const char *at)
{
	static const char anonymous[] = "(anonymous namespace)", keyword[] = "operator";
	if (starts_with(at, anonymous))
		return strlen(anonymous);
	if (!starts_with(at, keyword) ||
	    (at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
		return 0;
	const char *end = at + strlen(keyword);
	if (starts_with(end, "()"))
		return strlen(keyword) + 2;
	end += strspn(end, "<>=-!");
	return (size_t)(end - at) + (*end == ' ');
}

/* Where a function's parameters and qualifiers end, or NULL for a name of another form. */
static const char *end_of_signature(const char *name)
{
	const char *parenthesis = strrchr(name, ')');
	if (!parenthesis)
		return NULL;
	const char *end = parenthesis + 1 + strspn(parenthesis + 1, " &constvlaie");
	return !*end ? end : *end == '[' && end[-1] == ' ' ? end - 1 : NULL;
}

char *shorten_name(const char *demangled)
{
	static const char ellipsis[] = "<\xe2\x80\xa6>";
	const char *end = end_of_signature(demangled);
	if (!end)
		return strdup(demangled);
	char *name = malloc(strlen(demangled) * strlen(ellipsis) + 1);
	if (!name)
		return NULL;
	char *out = name;
	int depth = 0;
	bool after_parameters = false;
	for (const char *at = demangled; at < end; at++) {
		size_t literal = literal_length(demangled, at);
		if (literal) {
			if (!depth)
				out = mempcpy(out, at, literal);
			at += literal - 1;
		} else if (*at == '<' || *at == '(') {
			if (!depth && *at == '<')
				out = stpcpy(out, ellipsis);
			depth++;
		} else if (depth && (*at == ')' || (*at == '>' && at[-1] != '-'))) {
			after_parameters =
				--depth == 0 && *at == ')' && !starts_with(demangled, "decltype");
		} else if (!depth && *at == ' ' && after_parameters) {
			/* A qualifier, which a local scope may follow. */
			at += strcspn(at, ":") - 1;
		} else if (!depth && *at == ' ') {
			/* What came before was the return type. */
			out = name;
		} else if (!depth) {
			*out++ = *at;
		}
	}
	/* A file in brackets tells two static functions apart. */
	stpcpy(out, starts_with(end, " [clone") ? "" : end);
	if (out > name)
		return name;
	free(name);
	return strdup(demangled);
}
