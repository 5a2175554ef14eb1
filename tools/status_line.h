/* The live line of `record`, on standard error if that is a terminal of which we are in front. */
#pragma once

#include "sampler/recorder.h"

struct status_line {
	/* A command writes to the terminal too, so the line then keeps to a bottom row of its own.
	 */
	bool shares_terminal;
	uint64_t duration_ns;
	bool shown;
	unsigned reserved_row;
};

void status_line_show(void *status_line, const struct record_progress *progress);
void status_line_clear(struct status_line *line);
