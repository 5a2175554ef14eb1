/*
 * A function that can fail returns NULL or an error that its caller owns. An error gathers context
 * on its way up and reaches the user as a cause and, where there is one, a remedy.
 */
#pragma once

#include "base/util.h"

struct error {
	char *message;
	char *remedy; /* may be NULL */
	int os_code;  /* the errno behind it, or 0 */
};

/* Needs no memory itself. Every function here accepts it. */
extern struct error error_no_memory;

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL PRINTF_LIKE(1, 2) struct error *error_new(const char *format, ...);
/* The message is followed by the text for `os_code`. */
NEVER_NULL PRINTF_LIKE(2, 3) struct error *error_os(int os_code, const char *format, ...);
/* Puts "context: " before the message. */
NEVER_NULL PRINTF_LIKE(2, 3) struct error *error_wrap(struct error *error, const char *format, ...);
/* Sets the remedy, unless a callee, which knew more, already has. */
NEVER_NULL PRINTF_LIKE(2, 3) struct error *error_advise(struct error *error, const char *format,
							...);
/* Accepts NULL. */
void error_free(struct error *error);

/* Returns from the calling function if `call` failed. */
#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *tried_ = (call);                                                     \
		if (tried_)                                                                        \
			return tried_;                                                             \
	} while (0)

/* Returns from the calling function if an allocation gave NULL. */
#define TRY_ALLOC(pointer)                                                                         \
	do {                                                                                       \
		if (!(pointer))                                                                    \
			return &error_no_memory;                                                   \
	} while (0)
