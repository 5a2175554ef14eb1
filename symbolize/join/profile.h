/* Recordings after the join: named, summed, and with GPU work attributed to host stacks. */
#pragma once

#include "base/table.h"
#include "profile/metrics/metric.h"
#include "symbolize/join/library_files.h"

enum frame_kind {
	FRAME_HOST,
	FRAME_DEVICE,
	FRAME_MARKER,
	FRAME_PYTHON,
	/* From here on they are labels. */
	FRAME_THREAD,
	FRAME_RANGE,   /* of NVTX */
	FRAME_CAPTURE, /* the frames after it are those that captured a graph's kernel */
	FRAME_MODULE, /* a call of a PyTorch module; its `module` is the name of the model's root */
	FRAME_BACKWARD, /* the frames before it made an autograd node, and those after it ran that
			 */
	FRAME_UNLINKED_BACKWARD, /* the frames after it ran a node of unknown origin */
	FRAME_RECOMPUTED,	 /* the frames after it ran forward code again, for a checkpoint */
	FRAME_OPERATOR,		 /* of ATen */
};

/* A function, and a line in it. Strings are interned, so equal ones have equal addresses. */
struct frame {
	const char *name, *short_name;
	const char *module, *file; /* "" if unknown */
	uint32_t line;
	uint8_t kind;
	/* Of GPU code: what it calls is inlined at other lines too, so graphs show this line. */
	uint8_t tells_calls_apart;
	uint8_t inlined;
	uint8_t owner; /* enum code_owner; OWNER_USER for what is no code */
};

/* Whether it only says something about the frames around it. */
static inline bool frame_is_label(const struct frame *frame)
{
	return frame->kind >= FRAME_THREAD;
}

/* A list of frames, the outermost first. */
struct path {
	const struct frame *const *frames;
	size_t depth;
};

struct stall_count {
	uint32_t stall; /* index into the profile's `stalls` */
	uint64_t samples, not_issued;
};

typedef VEC(struct stall_count) stall_counts;

struct instruction {
	const char *function; /* the mangled owner of the code section */
	/* NULL without a cubin. `kernel` is where the path starts, and may own another section. */
	struct device_code *code;
	const struct cubin_function *owner, *kernel;
	uint64_t offset;
	const char *opcode;	 /* "" if unknown */
	const struct path *path; /* starts with the kernel's own frame */
	uint64_t samples;
	stall_counts stalls;
	/* Several kernels call its function, and this is one kernel's estimated part. */
	bool estimated;
};

struct amount {
	uint64_t value;
	double variance;
	bool estimated;
};

static inline void amount_add(struct amount *sum, struct amount part)
{
	sum->value += part.value;
	sum->variance += part.variance;
	sum->estimated |= part.estimated && part.value;
}

/* What one host stack is charged with, of one kernel. */
struct share {
	const struct path *stack;
	struct amount amounts[METRIC_COUNT];
};

struct duration_bucket {
	int64_t bucket;
	double launches, time_ns; /* weighted */
};

enum work_kind {
	WORK_KERNEL,
	WORK_TRANSFER, /* such as [copy host to device]; it has time and bytes */
	WORK_HOST,     /* a thread's state, such as [blocked]; it has the host's metrics */
};

/* What stands at the end of a host stack. */
struct kernel {
	const char *symbol, *name, *short_name;
	enum work_kind kind;
	/* For each metric, the kernel's shares sum to its total. */
	uint64_t totals[METRIC_COUNT];
	struct table shares;	   /* of struct share */
	struct table instructions; /* of struct instruction */
	struct table durations;	   /* of struct duration_bucket */
	/* The mean and the median weigh each of these by what it stands for; 0 without any. */
	uint64_t timed_launches;
	double mean_ns, median_ns;
	/* These hold only with a median. The second is the mean of the last bucket of durations. */
	double p99_ns, max_ns;
	uint32_t registers; /* the most of any shape; 0 if unknown */
	/* A filter kept a part of it that rests on sampled stacks. */
	bool is_estimate[METRIC_COUNT];
	/* A filter kept a part of its samples, and its instructions have the proportions of all. */
	bool has_scaled_instructions;
	/* It ran in graphs while tracing was off, and those launches are not counted. */
	bool has_uncounted_launches;
	/* Whether PC sampling ran beside any of its launches, and what their time should give. */
	bool was_sampled, was_serialized;
	double expected_samples;
};

struct source_file {
	const char *text;
	size_t size;
	bool changed;
};

struct profile_warning {
	const char *message, *remedy;
	enum bearing bearing;
};

/* A process without GPU work, such as a data loader's worker. */
struct helper_process {
	int64_t pid;
	uint64_t cpu_ns;
	double cores;		  /* over its recording, or the part that --time keeps */
	const char *thread;	  /* the name of the one in which most of `site_ns` was spent */
	const struct frame *site; /* a line of the function that took the most, and how much */
	uint64_t site_ns;
};

struct profile {
	/* Set before the first join. */
	bool keeps_interpreter_frames;
	const struct charge_observer *observer; /* may be NULL */
	/* May be NULL. Its `observe_slice` alone is called, for the host's metrics and transfers.
	 */
	const struct charge_observer *host_observer;
	/* May be NULL. Its `observe` alone is called, beside that of `observer`. */
	const struct charge_observer *launch_observer;

	uint64_t totals[METRIC_COUNT];
	/* Tracing ran in windows, and what rests on it was scaled up: time, idle and bytes. */
	bool time_scaled;
	/* Made after tracing had stopped for good. Those metrics lack them. */
	uint64_t untimed_launches;
	/* The totals are those of a part, and the counters those of whole recordings. */
	bool is_filtered;
	/* What a sum of recordings must agree on, and how many of them hold each metric. */
	uint64_t pc_interval;
	size_t recordings, imports, recordings_with[METRIC_COUNT];
	/* Before the filters by kernel and stack: all idle time, and that in gaps of up to 200 us.
	 */
	uint64_t idle_ns, short_gap_ns;
	VEC(struct helper_process) helpers;
	struct table counters; /* from name to uint64_t */
	struct table kernels;  /* from symbol to struct kernel */
	struct table stalls;   /* the keys are the short names */
	struct table sources;  /* from path to struct source_file */
	struct table cubins;   /* from hash to struct device_code */
	struct table warnings; /* from message to struct profile_warning */
	struct table owners;   /* remembers whose each source file and module is */
	struct table frames, paths, strings;
};

void profile_deinit(struct profile *profile);

/* An imported table does not say how many there were. */
static inline bool profile_knows_launches(const struct profile *profile)
{
	return profile->imports < profile->recordings;
}

/* These intern their results, and return NULL without memory. `module` is a path. */
const struct frame *profile_frame(struct profile *profile, enum frame_kind kind, const char *name,
				  const char *module, const char *file, uint32_t line,
				  bool inlined);
const struct path *profile_path(struct profile *profile, const struct frame *const *frames,
				size_t depth);
struct kernel *profile_kernel(struct profile *profile, const char *symbol);

struct error *kernel_add_durations(struct kernel *kernel, struct duration_bucket part);
/* Adds to the count of the same stall, if there is one. */
struct error *stall_counts_add(stall_counts *counts, struct stall_count count);

/* Each message is kept once. */
struct error *profile_warn_on(struct profile *profile, enum bearing bearing, const char *message,
			      const char *remedy);
/* The same for a warning that bears on every answer. */
struct error *profile_warn(struct profile *profile, const char *message, const char *remedy);
struct error *profile_count(struct profile *profile, const char *counter, uint64_t amount);
/* The sum of all recordings; 0 if none has that counter. */
uint64_t profile_counter(const struct profile *profile, const char *counter);
/* Whether the kernel was never timed, so that its time of 0 means nothing. */
bool kernel_is_untimed(const struct kernel *kernel);
