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

/*
 * libiberty counts through the lifetimes of a binder (G, after F or D) even where it prints
 * nothing, which can take for ever. So a copy goes first, in which a long binder is an error, while
 * the same letters in an identifier or a hash still pass.
 */
static bool print_rust(const char *symbol, char *scratch, struct printing *printing)
{
	for (char *at = scratch; (at = strpbrk(at, "FD"));) {
		if (*++at == 'G' && strcspn(at + 1, "_") > 2)
			*at = 'g';
	}
	if (!rust_demangle_callback(scratch, 0, print_part, printing))
		return false;
	printing->text.count = 0;
	return rust_demangle_callback(symbol, 0, print_part, printing);
}

/* The forms with a callback may be left at any point: they keep their state on the stack. */
static bool print_name(const char *symbol, char *scratch, struct printing *printing)
{
	if (setjmp(printing->give_up))
		return false;
	/* Rust's older scheme is valid C++ too, which would show its hash and its escapes. */
	if (print_rust(symbol, scratch, printing))
		return true;
	printing->text.count = 0;
	int options = DMGL_PARAMS | DMGL_ANSI;
	/* The limit refuses every name over 1,024 bytes, and real kernels have such names. */
	if (strlen(symbol) <= LONGEST_UNLIMITED)
		options |= DMGL_NO_RECURSE_LIMIT;
	return starts_with(symbol, "_Z") &&
	       cplus_demangle_v3_callback(symbol, options, print_part, printing);
}

static bool is_in_identifier(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

/* With -rdc, nvcc writes __nv_static_N_, N letters for the source file, and _ before a kernel. */
static const char *skip_static_prefix(const char *symbol)
{
	static const char prefix[] = "__nv_static_";
	if (!starts_with(symbol, prefix))
		return symbol;
	char *unit;
	size_t length = strtoul(symbol + strlen(prefix), &unit, 10);
	return *unit == '_' && length < strlen(unit + 1) && unit[length + 1] == '_' &&
			       unit[length + 2]
		       ? unit + length + 2
		       : symbol;
}

/* Link-time optimisation, and clang's -funique-internal-linkage-names, number static functions. */
static size_t length_without_numbers(const char *symbol)
{
	static const char *const marks[] = { ".llvm.", ".lto_priv.", ".__uniq." };
	size_t length = strlen(symbol);
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		const char *mark = strstr(symbol, marks[i]);
		if (mark && mark > symbol && isdigit((unsigned char)mark[strlen(marks[i])]))
			length = MIN(length, (size_t)(mark - symbol));
	}
	return length;
}

/* nvcc puts what is static in a namespace _INTERNAL_HASH_N_FILE_..., which differs by build. */
static void remove_internal_scopes(char *name)
{
	static const char scope[] = "_INTERNAL_";
	char *out = name;
	for (const char *at = name; *at;) {
		const char *end = at;
		while (is_in_identifier(*end))
			end++;
		if (starts_with(at, scope) && starts_with(end, "::") &&
		    strspn(at + strlen(scope), "0123456789abcdef") == 8) {
			at = end + 2;
			continue;
		}
		do
			*out++ = *at++;
		while (at < end);
	}
	*out = '\0';
}

char *demangle(const char *symbol)
{
	symbol = skip_static_prefix(symbol);
	AUTO_FREE char *plain = strndup(symbol, length_without_numbers(symbol));
	AUTO_FREE char *scratch = plain ? strdup(plain) : NULL;
	if (!scratch)
		return NULL;
	struct printing printing = { 0 };
	bool is_mangled = print_name(plain, scratch, &printing) && printing.text.count;
	char *name = is_mangled ? TAKE(printing.text.items) : TAKE(plain);
	vec_free(&printing.text);
	remove_internal_scopes(name);
	return name;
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
