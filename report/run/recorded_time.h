/* For how long GPU work was recorded. A command may run for long before it starts CUDA. */
#pragma once

#include "profile/reader.h"

struct recorded_time {
	char text[160];
};

/* "4.06 s", "2.25 s of 4.06 s", or "2.10 s to 2.25 s a process, of 4.06 s". */
struct recorded_time recorded_time_of(const struct recording *recording);
