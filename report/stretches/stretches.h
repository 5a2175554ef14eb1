/* The stretches that the flight recorder kept in full (docs/internals/spikes.md). */
#pragma once

#include "profile/reader.h"
#include "profile/stretch_events.h"
#include "symbolize/join/profile.h"

/* A process with a part in some stretch. */
struct stretch_process {
	int64_t pid;
	const char *command, *rank, *host; /* the last two may be "" */
	bool has_gpu;
};

/* A thread, a stream, or the transfers of a GPU. */
struct lane {
	const struct stretch_process *process;
	enum {
		LANE_THREAD,
		LANE_STREAM,
		LANE_TRANSFERS
	} kind;
	uint32_t id;	  /* of the thread, in its own pid namespace, or of the stream */
	const char *name; /* of the thread or the GPU; "" if unknown */
	const char *gpu_uuid;
};

#define NO_LAUNCH UINT32_MAX

struct event {
	enum event_kind kind;
	enum host_state state; /* of EVENT_SAMPLE and EVENT_THREAD */
	/* A launch, a sample and a look at a thread are moments. */
	uint64_t start_ns, duration_ns;
	bool is_estimate; /* the start: a launch without a stack is known to a tick of the clock */
	const struct lane *lane;
	/* Of a kernel or its launch; else a label such as [memset], [graph launch] or [blocked]. */
	const char *name;
	const struct kernel *kernel; /* NULL for all else */
	/* NULL if none was taken. Work on the GPU has that of its launch. */
	const struct path *stack;
	uint64_t bytes;
	uint64_t cpu_ns; /* of EVENT_THREAD */
	uint32_t launch; /* of a kernel or transfer: its launch's index in `events`, or NO_LAUNCH */
	uint32_t correlation; /* CUPTI's number of a launch, which wraps; 0 if unknown */
};

struct kept_stretch {
	enum stretch_kind kind; /* never STRETCH_WITHDRAWN */
	size_t recording;	/* its index in the run */
	/* Times count from the start of that recording. Adding this gives Unix time. */
	uint64_t wall_start_ns;
	uint64_t from_ns, to_ns;
	const struct stretch_process *process; /* whose GPU it is */
	const char *gpu_uuid;
	/* In the order of their starts. Those that overlap an end of the stretch are whole. */
	VEC(struct event) events;
	uint64_t omitted_events; /* of the time around the spike, for want of room */
	bool is_trimmed;	 /* it has only the events that explain a spike (trim.h) */

	/* The gap or the kernel. An ordinary stretch has its own bounds here. */
	uint64_t at_ns, duration_ns;
	uint64_t usual_ns;
	uint64_t alike, period_ns; /* how many there were like it; their distance if regular */
	bool is_timed;		   /* else it is a pause between launch calls */
	const struct kernel *kernel;
	/* The thread that held the GPU up or launched the kernel. These may be NULL. */
	const struct lane *thread;
	const struct path *stack;
	enum host_state state;
};

/* All zeroes is an empty one. It points into the run's profile. */
struct run_stretches {
	VEC(struct kept_stretch) list; /* by recording, then by time; they may overlap */
	struct table processes, lanes; /* of the structs above: table_index numbers them */
};

struct stretch_choice {
	/* The stretch has no events yet. */
	bool (*keeps)(const void *context, const struct kept_stretch *stretch);
	const void *context;
	/* Else only EVENT_SAMPLE and EVENT_THREAD are kept, which explain the spikes. */
	bool has_all_events;
};

/* After the recording's join. */
struct error *run_stretches_add(struct run_stretches *stretches, const struct recording *recording,
				size_t index, const struct stretch_choice *choice,
				struct profile *profile);
void run_stretches_deinit(struct run_stretches *stretches);

/* Such as [blocked]. */
const char *host_state_label(enum host_state state);
