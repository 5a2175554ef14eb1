#include "report/analysis/advice/topics.h"

#include "cubin/cubin.h"

const struct topic_text topic_texts[TOPIC_COUNT] = {
	[TOPIC_MEMORY_LATENCY] = { "memory_latency", "Memory latency",
				   "Warps wait for data from the GPU's memory or its caches." },
	[TOPIC_SPILLS] = { "register_spills", "Register spills or local arrays",
			   "Warps wait for local memory, which holds spilled registers and arrays that are indexed at run time." },
	[TOPIC_ATOMICS] = { "atomics", "Atomics",
			    "Warps wait for atomic operations, which take turns when they meet on one address." },
	[TOPIC_ASYNC_BARRIER] = { "async_barrier", "Asynchronous barriers",
				  "Warps wait at a barrier in shared memory for bulk copies or for other warps. In a kernel with producer and consumer warps, one side always does." },
	[TOPIC_MEMORY_THROTTLE] = { "memory_throttle", "Memory pipe throttle",
				    "Loads and stores come faster than their queue takes them." },
	[TOPIC_SHARED_MEMORY] = { "shared_memory", "Shared memory",
				  "Warps wait for shared memory or shuffles, or for room in their queue." },
	[TOPIC_SPECIAL_MATH] = { "special_math", "Special functions and conversions",
				 "Warps wait for the unit that computes reciprocals, roots, exponentials and conversions between types." },
	[TOPIC_SHORT_WAITS] = { "short_waits", "Shared memory, constants or special functions",
				"Warps wait for one of the short pipes, or for room in their queue." },
	[TOPIC_DIVISION] = { "slow_division", "Slow division",
			     "Warps work on divisions and remainders, each of which takes many instructions." },
	[TOPIC_MATH_ROUTINES] = { "math_routines", "Slow math routines",
				  "Warps run the compiler's routines for exact powers, roots or trigonometry." },
	[TOPIC_DOUBLE_PRECISION] = { "double_precision", "Double precision",
				     "Warps wait for the double-precision pipe." },
	[TOPIC_TENSOR_THROTTLE] = { "tensor_throttle", "Tensor pipe throttle",
				    "Warps wait for the tensor cores or their results. Samples do not show how near those are to their peak." },
	[TOPIC_MATH_THROTTLE] = { "math_throttle", "Math pipe throttle",
				  "Warps wait for an arithmetic pipe that other warps keep busy." },
	[TOPIC_BARRIER] = { "barrier_imbalance", "Barrier imbalance",
			    "Warps wait at a barrier for the slowest warp of their block." },
	[TOPIC_FENCES] = { "fences", "Memory fences",
			   "Warps wait at a fence until their earlier writes can be seen." },
	[TOPIC_CONTROL_FLOW] = { "control_flow", "Branches and instruction fetches",
				 "Warps wait for the target of a branch, or for their next instruction to arrive." },
	[TOPIC_CONSTANTS] = { "constant_misses", "Constant cache misses",
			      "Warps wait for constants or kernel arguments that were not in the cache, as all do at a kernel's start." },
	[TOPIC_SMALL_GRID] = { "small_grid", "Grid too small for the GPU",
			       "The other SMs are idle, unless other streams fill them." },
};

/* The first rule that fits counts. A rule for UNIT_UNKNOWN fits any unit. */
static const struct {
	const char *stall;
	enum sass_unit unit;
	enum topic topic;
} rules[] = {
	{ "long_scoreboard", UNIT_LOCAL, TOPIC_SPILLS },
	{ "long_scoreboard", UNIT_ATOMIC, TOPIC_ATOMICS },
	{ "long_scoreboard", UNIT_MBARRIER, TOPIC_ASYNC_BARRIER },
	{ "long_scoreboard", UNIT_TENSOR, TOPIC_TENSOR_THROTTLE },
	{ "long_scoreboard", UNIT_UNKNOWN, TOPIC_MEMORY_LATENCY },
	{ "lg_throttle", UNIT_LOCAL, TOPIC_SPILLS },
	{ "lg_throttle", UNIT_ATOMIC, TOPIC_ATOMICS },
	{ "lg_throttle", UNIT_UNKNOWN, TOPIC_MEMORY_THROTTLE },
	{ "tex_throttle", UNIT_DOUBLE, TOPIC_DOUBLE_PRECISION },
	{ "tex_throttle", UNIT_UNKNOWN, TOPIC_MEMORY_THROTTLE },
	{ "short_scoreboard", UNIT_SHARED, TOPIC_SHARED_MEMORY },
	{ "short_scoreboard", UNIT_SHARED_ATOMIC, TOPIC_ATOMICS },
	{ "short_scoreboard", UNIT_SPECIAL_MATH, TOPIC_SPECIAL_MATH },
	{ "short_scoreboard", UNIT_DOUBLE, TOPIC_DOUBLE_PRECISION },
	{ "short_scoreboard", UNIT_TENSOR, TOPIC_TENSOR_THROTTLE },
	{ "short_scoreboard", UNIT_UNKNOWN, TOPIC_SHORT_WAITS },
	{ "mio_throttle", UNIT_SHARED, TOPIC_SHARED_MEMORY },
	{ "mio_throttle", UNIT_SHARED_ATOMIC, TOPIC_ATOMICS },
	{ "mio_throttle", UNIT_SPECIAL_MATH, TOPIC_SPECIAL_MATH },
	{ "mio_throttle", UNIT_GLOBAL, TOPIC_MEMORY_THROTTLE },
	{ "mio_throttle", UNIT_COPY, TOPIC_MEMORY_THROTTLE },
	{ "mio_throttle", UNIT_UNKNOWN, TOPIC_SHORT_WAITS },
	{ "math_pipe_throttle", UNIT_DOUBLE, TOPIC_DOUBLE_PRECISION },
	{ "math_pipe_throttle", UNIT_TENSOR, TOPIC_TENSOR_THROTTLE },
	{ "math_pipe_throttle", UNIT_UNKNOWN, TOPIC_MATH_THROTTLE },
	{ "warpgroup_arrive", UNIT_UNKNOWN, TOPIC_TENSOR_THROTTLE },
	/* Earlier imports kept Nsight Compute's name for it. */
	{ "gmma", UNIT_UNKNOWN, TOPIC_TENSOR_THROTTLE },
	{ "barrier", UNIT_UNKNOWN, TOPIC_BARRIER },
	{ "membar", UNIT_UNKNOWN, TOPIC_FENCES },
	{ "branch_resolving", UNIT_UNKNOWN, TOPIC_CONTROL_FLOW },
	{ "no_instructions", UNIT_UNKNOWN, TOPIC_CONTROL_FLOW },
	{ "imc_miss", UNIT_UNKNOWN, TOPIC_CONSTANTS },
};

enum topic topic_of_stall(const char *stall, enum sass_unit unit)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		if ((rules[i].unit == unit || rules[i].unit == UNIT_UNKNOWN) &&
		    strcmp(rules[i].stall, stall) == 0)
			return rules[i].topic;
	}
	return TOPIC_NONE;
}

/* Other routines stand in for shuffles, votes and barriers. */
enum topic topic_of_routine(const char *name)
{
	static const struct {
		const char *part;
		enum topic topic;
	} routines[] = {
		{ "_div", TOPIC_DIVISION },	  { "_rem_", TOPIC_DIVISION },
		{ "rcp", TOPIC_DIVISION },	  { "sqrt", TOPIC_MATH_ROUTINES },
		{ "_pow", TOPIC_MATH_ROUTINES },  { "_trig", TOPIC_MATH_ROUTINES },
		{ "gamma", TOPIC_MATH_ROUTINES }, { "_f64", TOPIC_MATH_ROUTINES },
	};
	for (size_t i = 0; cubin_is_compiler_routine(name) && i < ARRAY_SIZE(routines); i++) {
		if (strstr(name, routines[i].part))
			return routines[i].topic;
	}
	return TOPIC_NONE;
}
