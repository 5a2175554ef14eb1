/* The stacks that perf events bring: CPU samples of the whole process tree, and those of blocking
 * threads. */
#pragma once

#include "sampler/cpu/cpu_clock.h"
#include "sampler/stacks/stack_source.h"

struct host_sample {
	uint64_t at; /* since the start of the recording */
	int64_t process_id;
	pid_t pid;
	uint32_t thread, own_thread, stack_id; /* `own_thread` is 0 if it is not known */
	uint16_t level;
	bool is_blocking;
};

struct host_program {
	const struct process *process;
	struct stack_source *source;
	int64_t process_id;
};

/* All zeroes is one that samples nothing. */
struct host_sampler {
	struct stack_service *stacks;
	struct stack_tree *tree;
	struct cpu_clock clock;
	/* Those of this round, until host_sampler_end_round. */
	VEC(struct host_sample) samples;

	VEC(struct sampled_program *) programs;
	VEC(struct host_sample) last_round;
	size_t program_count;
	int64_t others_id;
	uint64_t round;
};

/* A `cpu_rate` of 0 takes no CPU samples. */
struct error *host_sampler_init(struct host_sampler *sampler, struct stack_service *stacks,
				struct stack_tree *tree, unsigned cpu_rate);
void host_sampler_deinit(struct host_sampler *sampler);
/* Each round, before stack_service_collect. It starts once the recording has begun. */
struct error *host_sampler_collect(struct host_sampler *sampler, struct process_tree *process_tree);
/*
 * For others who read the threads of a process. `ret->source` is NULL if it cannot be looked into.
 * What it points to lasts for the round.
 */
struct error *host_sampler_find(struct host_sampler *sampler, pid_t pid, struct host_program *ret);
/* Sums the CPU samples of the round before, for which the recorded range is known by now. */
struct error *host_sampler_end_round(struct host_sampler *sampler,
				     bool (*is_in_range)(void *context, uint64_t at),
				     void *context);
/* Before each commit. With `is_last` it lets go of all processes. */
struct error *host_sampler_settle(struct host_sampler *sampler, bool is_last);
