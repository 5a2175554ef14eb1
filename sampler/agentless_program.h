/* One program that is recorded without an agent, from its launch calls and their stacks. */
#pragma once

#include "bpf/launch_probe.h"
#include "sampler/stacks/stacks.h"
#include "sampler/target.h"

struct agentless_program;

struct probed_origin {
	struct target_context *context;
	struct launch_probe *probe;
	struct stack_store *store;
	pid_t pid;
	uint32_t number;    /* of the process, for the probe */
	int64_t process_id; /* of its row, if an agent has written one; else 0 */
};

/* A process that has gone is no error: its launches are counted, and their stacks are cut short. */
struct error *agentless_program_open(const struct probed_origin *origin,
				     struct agentless_program **ret);
/* Accepts NULL. */
void agentless_program_close(struct agentless_program *program);
struct process *agentless_program_process(struct agentless_program *program);
bool agentless_program_has_launched(const struct agentless_program *program);

struct error *agentless_program_add_stack(struct agentless_program *program,
					  const struct snapshot *snapshot);
struct error *agentless_program_add_launch(struct agentless_program *program,
					   const struct launch_event *event);
/* Launches of which nothing is known but their number. */
struct error *agentless_program_add_lost(struct agentless_program *program, uint64_t count);
/* Tells the probe how likely a stack shall be. `is_drained`: no snapshot is left waiting. */
struct error *agentless_program_end_round(struct agentless_program *program, bool is_drained);
/* Before each commit. */
struct error *agentless_program_settle(struct agentless_program *program, bool last_pass);
