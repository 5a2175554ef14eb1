/*
 * Which instructions are part of a division that ptxas wrote out in place. They look like any other
 * arithmetic, but with line information a cubin names the PTX statement behind each.
 */
#pragma once

#include "cubin/lines.h"

enum division_kind {
	DIVISION_NONE,
	DIVISION_OF_FLOATS,
	DIVISION_OF_INTEGERS,
};

struct cubin_divisions {
	struct cubin_lines ptx;
	struct table statements; /* from the lines of PTX that divide to their kind */
};

/* A cubin whose PTX is missing or damaged has none. Deinit after a failure too. */
struct error *cubin_divisions_init(struct cubin_divisions *divisions, const struct cubin *cubin);
void cubin_divisions_deinit(struct cubin_divisions *divisions);

/* For the instruction at `offset` in the section of `owner`. */
enum division_kind cubin_divides_at(const struct cubin_divisions *divisions,
				    const struct cubin_function *owner, uint64_t offset);
