/* The events of a kept stretch, as the column `events` of the table `stretch` holds them. */
#pragma once

#include "base/vec.h"
#include "profile/rows.h"

/* In `meta`, if any process was watched for spikes. */
#define META_FLIGHT_RECORDER "flight_recorder"

enum event_kind {
	EVENT_LAUNCH,	/* a call that queued a kernel, a graph or a transfer */
	EVENT_KERNEL,	/* on the GPU */
	EVENT_TRANSFER, /* on the GPU */
	EVENT_WAIT,	/* a call that waited for the GPU */
	EVENT_SAMPLE,	/* a CPU sample */
	EVENT_THREAD,	/* a thread as /proc showed it */
	EVENT_KINDS
};

enum host_state {
	HOST_UNKNOWN,
	HOST_RUNNING,
	HOST_PREEMPTED,
	HOST_BLOCKED,  /* on a mutex, a file, a page fault or anything but the next two */
	HOST_SLEEPING, /* for a time of its own choice */
	HOST_AWAITING, /* input, a child, or a sign from another thread */
	HOST_STOPPED,
	HOST_STATES
};

/* Little-endian, and without padding. */
struct stored_event {
	uint64_t start_ns; /* since the recording began */
	/* Of a launch: how much later than `start_ns` it may have been. */
	uint64_t duration_ns;
	union {
		uint64_t bytes;	 /* of a transfer */
		uint64_t cpu_ns; /* that a thread got while it was ready to run */
	};
	uint32_t process_id;
	/* A kernel's stream, 0 for a transfer, or a thread's id in its own pid namespace. */
	uint32_t lane;
	/* A shape; for a transfer the host cell that names it; 0 for the launch of a transfer. */
	uint32_t subject_id;
	uint32_t stack_id;
	uint32_t correlation; /* ties a launch to its work, within a process */
	uint16_t kind, state;
};

typedef VEC(struct stored_event) stored_events;

enum {
	/* The recorder keeps fewer. */
	MOST_STORED_EVENTS = 1 << 20
};

/* The caller frees `ret->data`. */
struct error *stored_events_pack(const struct stored_event *events, size_t count, struct blob *ret);
/* Replaces the items of `ret`. Their ids have not been checked. */
struct error *stored_events_unpack(struct blob packed, stored_events *ret);
