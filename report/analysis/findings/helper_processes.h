/* What the processes without GPU work did, such as a data loader's workers. */
#pragma once

#include "base/arena.h"
#include "symbolize/join/profile.h"

/* A sentence on the busiest kind of them, which lies in `texts`; or "" if none is notable. */
struct error *helper_processes_describe(const struct profile *profile, struct arena *texts,
					const char **ret);
