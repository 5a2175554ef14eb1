/* The recorder: it runs the loop that fills a recording. */
#pragma once

#include "sampler/command.h"
#include "sampler/ipc/agent_link.h"
#include "sampler/record_options.h"

/* The names of the modes in struct agent_settings, each list followed by NULL. */
extern const char *const stack_modes[], *const kernel_times_modes[], *const pc_sampling_modes[];

/*
 * Records the given processes, or starts the prepared `command` and records it, with all
 * descendants. A recording without GPU work is an error. It leaves a file only if it holds the
 * stacks of a hang: `*options->hang_path` then names it, for the caller to free. The command may
 * still be running on return. It closes `listener`.
 */
struct error *record(const struct record_options *options, struct listener *listener,
		     const struct signals *signals, struct command *command);
