/*
 * The join. Launch counts, kernel times and samples for each instruction are measured; this splits
 * them among host stacks, conserves every total, and marks what is an estimate.
 */
#pragma once

#include "profile/reader.h"
#include "symbolize/join/profile.h"

/* Adds a recording to `profile`, which starts as all zeroes and keeps no pointer into it. */
struct error *join_recording(struct profile *profile, const struct recording *recording);

/* Names stacks of a recording that no sum refers to, as the join does. */
struct stack_namer;

/* NULL without memory. */
struct stack_namer *stack_namer_open(struct profile *profile, const struct recording *recording);
/* A stack as users see it above `kernel`. */
struct error *stack_namer_name(struct stack_namer *namer, int64_t stack_id,
			       const struct kernel *kernel, const struct path **ret);
void stack_namer_close(struct stack_namer *namer);
