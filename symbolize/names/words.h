/* The words of a C++ name, such as its types, functors and tile sizes. */
#pragma once

#include "base/vec.h"

/* Those first that tell a reader the most. */
enum word_kind {
	WORD_NAME,     /* MulFunctor, or GemmShape<128, 64, 32> */
	WORD_TYPE,     /* float, or a name in a list of parameters */
	WORD_LITERALS, /* 128, 4, true */
	WORD_OTHER,    /* a scope, a lambda's number, or the standard library's */
	WORD_KINDS
};

struct word {
	const char *text; /* within the name */
	size_t length;
	enum word_kind kind;
	size_t depth; /* in brackets */
};

typedef VEC(struct word) word_list;

/* In the order of the text, which need not be well formed. */
struct error *words_of_name(const char *name, word_list *ret);
