/*
 * Moves each wait of a kernel from the instruction where it was seen to the one that caused it.
 * What has no other cause stays where it is, so both views sum to the kernel's samples.
 */
#pragma once

#include "cubin/flow.h"
#include "symbolize/join/profile.h"

struct wait_cause {
	const struct site *site;
	uint64_t samples;
	uint32_t stall; /* the cause's kind decides it */
};

/*
 * One of the compiler's routines. It has no lines, so its samples count for the calls that lead to
 * it, by how often those ran. Calls from within another routine stand for the calls of that one.
 */
struct routine {
	const struct path *path; /* ends in the routine */
	VEC(const struct site *) calls;
	VEC(double) weights; /* one for each call; they sum to 1 */
	bool is_shared;	     /* among several lines, whose parts are then estimates */
};

/* An instruction in both views. It may have no samples of its own. */
struct site {
	struct instruction waited; /* its stalls belong to the profile */
	struct blame_section *section;
	const struct routine *routine; /* that it is in, if a call of that was found; or NULL */
	enum sass_unit unit;
	/* What it caused. The stalls sum to `blamed`. */
	uint64_t blamed;
	stall_counts caused;
	/* The other instructions that it waited for, the largest first, and the one that waited
	 * most for it. */
	VEC(struct wait_cause) causes;
	struct wait_cause main_waiter;
	/* It has a part of a wait that had several possible causes, or one without code to check.
	 */
	bool is_blame_estimated;
	/* It shares a wait with another kind of cause, so the split between findings is an
	 * estimate. */
	bool has_unlike_rival;
	/* It keeps a wait on a scoreboard for which no cause was found. */
	bool is_untraced;
};

/* The code that one function owns, as one kernel ran it. */
struct blame_section {
	const struct instruction *example;
	uint64_t samples;
	struct flow flow;	  /* empty without a cubin */
	double *frequencies;	  /* for each instruction: roughly how often it ran, in no unit */
	VEC(struct site *) sites; /* by offset, after blame_sort */
};

struct blame {
	struct profile *profile;
	const struct kernel *kernel;
	bool is_estimate;      /* a filter has scaled all its instructions */
	struct table sections; /* of struct blame_section */
	struct table sites;    /* of struct site */
	struct table routines; /* of struct routine */
};

/* Deinit after a failure too. */
struct error *blame_init(struct blame *blame, struct profile *profile, const struct kernel *kernel,
			 bool is_estimate);
/* The same without tracing any wait, for a reader that needs only where the warps stood. */
struct error *blame_init_waits(struct blame *blame, struct profile *profile,
			       const struct kernel *kernel, bool is_estimate);
void blame_deinit(struct blame *blame);

/* Whether a stall is a wait for another instruction. Any other stays where it was sampled. */
bool blame_traces(const char *stall);

/* Makes the site if it is new. With a cubin, `offset` must be that of an instruction. */
struct error *blame_site(struct blame *blame, struct blame_section *section, uint64_t offset,
			 struct site **ret);
void blame_sort(struct blame *blame);

/* A part of `samples` for each call, for the caller to free; NULL without memory. */
uint64_t *routine_split(const struct routine *routine, uint64_t samples);

/* nvdisasm's text, or else the opcode's name, or else "". */
const char *site_text(const struct site *site);
/* Whether what it caused is no measured number. */
bool site_blame_is_estimate(const struct site *site);
