/* In what a kernel was written, which decides what its user can change, and in which words. */
#pragma once

#include "report/analysis/blame/blame.h"

enum language {
	LANGUAGE_UNKNOWN,
	LANGUAGE_CUDA,
	LANGUAGE_TRITON,
	LANGUAGE_JULIA,
	LANGUAGE_OPENACC,
	LANGUAGE_OPENMP,
	/* The user calls these, and cannot edit them. */
	LANGUAGE_INDUCTOR,
	LANGUAGE_LIBRARY,
	LANGUAGE_COUNT
};

/* For scripts. */
extern const char *const language_keys[LANGUAGE_COUNT];

/* By the kernel's name, and by the files of its lines. */
enum language language_of(const struct blame *blame);

static inline bool language_is_closed(enum language language)
{
	return language >= LANGUAGE_INDUCTOR;
}
