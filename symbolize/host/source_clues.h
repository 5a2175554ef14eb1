/* What compiled code tells of a source file, to know it from another file of the same name. */
#pragma once

#include <stdbool.h>

#include "base/file.h"
#include "base/vec.h"

/* A function whose name stands in one of these lines. */
struct landmark {
	const char *symbol; /* mangled or plain; borrowed */
	uint32_t first_line, last_line;
};

/* All zeroes is no clue. */
struct source_clues {
	uint64_t size; /* 0 if unknown */
	uint32_t least_lines;
	VEC(struct landmark) landmarks;
};

void source_clues_deinit(struct source_clues *clues);
/* Leaves out a `symbol` that is NULL, or that no source would spell. */
struct error *source_clues_add(struct source_clues *clues, const char *symbol, uint32_t first_line,
			       uint32_t last_line);
/* Whether some clue speaks for the text, and none against it. */
bool source_clues_fit(const struct source_clues *clues, const struct bytes *text);
