/* Writes where every thread of a process tree stands now, as the table thread_stack. */
#pragma once

#include "sampler/cpu/host_sampler.h"

/*
 * It takes up to about half a second. Only with `may_pause` is any thread stopped. What cannot be
 * read is a warning. `count_ret` is the number of threads that got a stack.
 */
struct error *thread_stacks_write(struct host_sampler *host,
				  const struct process_tree *process_tree, bool may_pause,
				  size_t *count_ret);
