/* A run's GPU work summed by something other than the kernel. */
#pragma once

#include "report/health/health.h"
#include "report/output/json.h"
#include "report/run/gpu_time.h"
#include "report/run/run.h"
#include "symbolize/join/charge_observer.h"

enum grouping {
	BY_KERNEL,
	BY_SHAPE,
	BY_LINE,
	BY_INSTRUCTION,
	BY_STALL,
	BY_CALLER,
	BY_PROCESS,
	BY_RANK,
	BY_GPU,
	/* These three are trees: see label_tree.h. */
	BY_MODULE,
	BY_RANGE,
	BY_OPERATOR,
};
/* Ends with NULL. */
extern const char *const grouping_names[];

struct group {
	const char *name;
	const char *function; /* the part of the name that is a function's, or NULL */
	json_t *identity;     /* the keys that say what the name says */
	struct amount amounts[METRIC_COUNT];
	struct gpu_time time; /* all zeroes where it is unknown, or does not apply */
	size_t sources;	      /* how many GPUs of how many processes went into that */
	struct gpu_health health;
	VEC(uint64_t) stalls; /* by the profile's index */
	bool stalls_estimated;
	struct table kernels; /* from a kernel's index to its amounts here */
};

struct groups {
	enum grouping by;
	const struct run *run;
	struct charge_observer observer;
	struct table table; /* of struct group */
};

/* Before the run is loaded. Not for BY_KERNEL, which is the profile itself. */
void groups_init(struct groups *groups, enum grouping by, struct run *run);
/* After it was loaded. */
struct error *groups_finish(struct groups *groups);
void groups_deinit(struct groups *groups);

/* Whether only the metrics that go into kernels can be summed so. */
bool grouping_is_below_kernel(enum grouping by);
bool grouping_is_tree(enum grouping by);
/* Whether groups are made of whole GPUs, and so have a `time`. */
bool grouping_is_of_gpus(enum grouping by);
