/*
 * The last seconds of a job's events, and the stretches of them that go into the recording
 * (docs/internals/spikes.md). A flight_watch for each process says which.
 */
#pragma once

#include "sampler/flight/thread_history.h"

/* Each has its own places, so that harmless gaps do not push spikes out. */
enum stretch_class {
	CLASS_SPIKE,
	CLASS_UNEXPLAINED, /* the job lacked a CPU, or its threads were not seen */
	CLASS_WAIT,	   /* for input, which only the names of its frames tell from requests */
	CLASS_ORDINARY,
	STRETCH_CLASSES
};

struct flight_recorder {
	struct session *session;
	struct event_ring gpu_events;
	struct thread_history threads;
	uint64_t tick_ns;   /* of the clock by which launches are logged */
	bool may_be_in_gap; /* watches set this in each round */

	VEC(struct stretch_place) places;
};

void flight_recorder_init(struct flight_recorder *recorder, struct host_sampler *host,
			  const struct stack_tree *tree);
void flight_recorder_deinit(struct flight_recorder *recorder);
/* Each round, after the watches and before host_sampler_end_round. */
struct error *flight_recorder_collect(struct flight_recorder *recorder,
				      const struct process_tree *process_tree);

/*
 * Writes the stretch around `row.at_ns` and `row.duration_ns`, with the GPU work of `process_id`,
 * unless its class is full of longer ones. With a `row.id`, it replaces that. Gives its id or 0.
 */
struct error *flight_recorder_keep(struct flight_recorder *recorder, enum stretch_class class,
				   int64_t process_id, struct stretch_row row, int64_t *id_ret);
/* Whether the stretch that got this id still has it. */
bool flight_recorder_holds(const struct flight_recorder *recorder, const struct stretch_row *row);
void flight_recorder_withdraw(struct flight_recorder *recorder, int64_t id);
