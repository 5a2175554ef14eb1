/* The strings and small integers of a pickle of protocol 4 or 5, in their order. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

enum pickle_kind {
	PICKLE_END, /* also at what cannot be read */
	PICKLE_STRING,
	PICKLE_INTEGER,
	PICKLE_NONE,
	PICKLE_OTHER,
};

struct pickle_item {
	enum pickle_kind kind;
	struct cursor string;
	uint64_t integer;
};

/* Set `bytes`, and zero the rest. */
struct pickle {
	struct cursor bytes;
	struct pickle_item last;
	VEC(struct cursor) memo; /* without data for what is no string */
};

void pickle_deinit(struct pickle *pickle);
/* A reference to an earlier string is that string. */
struct error *pickle_next(struct pickle *pickle, struct pickle_item *ret);
bool pickle_item_is(const struct pickle_item *item, const char *string);
