#include "report/analysis/limits/limits.h"

#include <math.h>

#include "base/communication.h"
#include "base/text.h"
#include "cubin/opcode.h"
#include "symbolize/join/device_code.h"

/* Kernels that are written to fill the GPU once may still leave a few SMs out. */
#define SMALL_GRID_SHARE 0.75
#define THIN_GRID_WAVES 0.5
/* On real GPUs the implied warps come out up to 13% above the resident ones. */
#define IMPLIED_WARPS_SLACK 1.15
/* Of all cycles. */
#define ISSUE_BOUND 0.8
#define PIPE_BOUND 0.7
/* Of the cycles without an issue. */
#define LEAST_BOUND_SHARE (1.0 / 3)

void limits_add_section(struct limits *limits, const struct instruction *example,
			const struct flow *flow)
{
	limits->has_unknown_code |= !flow->steps.count;
	if (!example->code)
		return;
	const struct cubin *cubin = &example->code->cubin;
	limits->architecture = cubin->architecture;
	limits->barriers = MAX(limits->barriers, cubin_barriers(cubin, example->kernel));
	for (size_t i = 0; i < flow->steps.count; i++) {
		const char *opcode =
			sass_opcode_name(cubin_instruction(cubin, example->owner->section,
							   i * SASS_INSTRUCTION_SIZE),
					 cubin->architecture);
		limits->has_unknown_code |= !opcode;
		limits->has_tensor_code |= flow->steps.items[i].control.unit == UNIT_TENSOR;
		limits->has_asynchronous_code |= opcode && sass_is_asynchronous(opcode);
	}
}

static bool is_among(const char *stall, const char *const *names)
{
	while (*names && strcmp(*names, stall) != 0)
		names++;
	return *names;
}

#define IS_AMONG(stall, ...) is_among(stall, (const char *const[]){ __VA_ARGS__, NULL })

static uint64_t *sum_for(struct unissued *sums, const char *stall, enum sass_unit unit,
			 enum sass_pipe pipe)
{
	if (IS_AMONG(stall, "barrier", "membar", "sleeping") ||
	    (unit == UNIT_MBARRIER && ends_with(stall, "_scoreboard")))
		return &sums->synchronisation;
	/* The queues of global memory fill when it answers slowly. */
	if (IS_AMONG(stall, "long_scoreboard", "lg_throttle", "tex_throttle", "drain"))
		return &sums->memory;
	if (IS_AMONG(stall, "warpgroup_arrive", "gmma") ||
	    (pipe == PIPE_TENSOR && IS_AMONG(stall, "wait")))
		return &sums->pipes[PIPE_TENSOR];
	if (IS_AMONG(stall, "math_pipe_throttle", "mio_throttle", "short_scoreboard") &&
	    pipe != PIPE_CONTROL)
		return &sums->pipes[pipe];
	return &sums->other;
}

void limits_add_cause(struct limits *limits, const struct profile *profile,
		      const struct instruction *cause, enum sass_unit unit,
		      const stall_counts *caused)
{
	if (!caused->count)
		return;
	enum sass_pipe pipe = pipe_of(cause->opcode);
	vec_each(count, caused) {
		const char *stall = table_key(table_at(&profile->stalls, count->stall));
		uint64_t not_issued = MIN(count->not_issued, count->samples);
		limits->samples += count->samples;
		limits->not_issued += not_issued;
		*sum_for(&limits->unissued, stall, unit, pipe) += not_issued;
		limits->ready += IS_AMONG(stall, "selected", "not_selected") ? count->samples : 0;
		if (IS_AMONG(stall, "selected")) {
			limits->selected += count->samples;
			limits->issued[pipe] += count->samples;
		}
		if (count->samples &&
		    (pipe == PIPE_TENSOR || IS_AMONG(stall, "warpgroup_arrive", "gmma")))
			limits->tensor = TENSOR_USED;
	}
}

static enum metric weight_of(const struct kernel *kernel)
{
	return kernel->totals[METRIC_TIME] ? METRIC_TIME : METRIC_SAMPLES;
}

static bool is_small(const struct launch_config *config)
{
	return config->blocks &&
	       (double)config->blocks <= SMALL_GRID_SHARE * (double)config->sm_count;
}

static struct small_grids find_small_grids(const struct kernel *kernel,
					   const struct table *launches)
{
	struct small_grids grids = { 0 };
	uint64_t most = 0;
	table_each(struct config_sum, sum, launches) {
		if (!is_small(&sum->config))
			continue;
		uint64_t samples = sum->amounts[METRIC_SAMPLES];
		grids.samples += samples;
		grids.time_share += (double)sum->amounts[METRIC_TIME] /
				    (double)MAX(kernel->totals[METRIC_TIME], 1);
		if (samples >= most) {
			most = samples;
			grids.blocks = sum->config.blocks;
			grids.sm_count = sum->config.sm_count;
			grids.is_pool = sum->config.is_pool;
		}
	}
	/* Samples do not name their launch, so only the whole is measured. */
	grids.estimated = grids.samples < kernel->totals[METRIC_SAMPLES];
	return grids;
}

static void choose_launch(struct limits *limits, const struct kernel *kernel,
			  const struct table *launches)
{
	enum metric weight = weight_of(kernel);
	uint64_t most = 0;
	table_each(struct config_sum, sum, launches) {
		/* A GPU also runs the code of earlier ones of its family. */
		limits->architecture = (unsigned)sum->config.architecture ?: limits->architecture;
		if (sum->config.blocks && sum->config.threads && sum->amounts[weight] > most) {
			most = sum->amounts[weight];
			limits->launch = &sum->config;
		}
	}
	limits->launch_share = (double)most / (double)MAX(kernel->totals[weight], 1);
}

static void find_occupancy(struct limits *limits)
{
	const struct launch_config *launch = limits->launch;
	/* Registers and shared memory come with a kernel's times. */
	if (!launch || !launch->registers)
		return;
	struct block_needs needs = { launch->threads, launch->registers, launch->shared_bytes,
				     limits->barriers };
	limits->has_occupancy =
		occupancy_find((unsigned)launch->architecture, &needs, &limits->occupancy);
	if (!limits->has_occupancy || !launch->sm_count)
		return;
	limits->waves = (double)launch->blocks /
			((double)limits->occupancy.blocks * (double)launch->sm_count);
	limits->tail = limits->waves > 1 ? 1 - limits->waves / ceil(limits->waves) : 0;
}

/*
 * A sample is of one of a scheduler's warps, in one cycle. If the scheduler issues in that cycle,
 * the sampled warp is the `selected` one with a chance of 1 in the number of its warps.
 */
static void find_issue_share(struct limits *limits)
{
	limits->has_issue_share =
		limits->samples && (limits->not_issued || limits->ready == limits->samples);
	if (!limits->has_issue_share)
		return;
	double issuing = (double)(limits->samples - limits->not_issued);
	double selected = (double)limits->selected;
	limits->issue_share = issuing / (double)limits->samples;
	limits->implied_warps = limits->selected ? issuing / selected : 0;
	double most_warps = occupancy_most_warps(limits->architecture) ?: MOST_SM_WARPS;
	double fewest = issuing / (IMPLIED_WARPS_SLACK * most_warps / SM_SCHEDULERS);
	limits->is_inconsistent = selected < fewest - 3 * sqrt(fewest);
}

/* With few issuing samples, the mix is too rough to say how busy a pipe is. */
static void find_busy_pipes(struct limits *limits)
{
	if (limits->is_inconsistent || limits->selected < LIMITS_LEAST_SAMPLES)
		return;
	for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		limits->busy[pipe] = fmin(limits->issue_share * (double)limits->issued[pipe] /
						  (double)limits->selected *
						  pipe_cycles(pipe, limits->architecture),
					  1);
}

PRINTF_LIKE(3, 4)
static void conclude(struct limits *limits, enum bound bound, const char *format, ...)
{
	limits->bound = bound;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(limits->text, sizeof(limits->text), format, arguments);
	va_end(arguments);
}

static enum sass_pipe busiest_pipe(const struct limits *limits)
{
	enum sass_pipe busiest = PIPE_UNKNOWN;
	for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		busiest = limits->busy[pipe] > limits->busy[busiest] ? pipe : busiest;
	return busiest;
}

static enum sass_pipe most_awaited_pipe(const struct unissued *sums)
{
	enum sass_pipe most = PIPE_UNKNOWN;
	for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		most = sums->pipes[pipe] > sums->pipes[most] ? pipe : most;
	return most;
}

static void judge_by_waits(struct limits *limits)
{
	const struct unissued *sums = &limits->unissued;
	enum sass_pipe pipe = most_awaited_pipe(sums);
	uint64_t most =
		MAX(MAX(sums->memory, sums->synchronisation), MAX(sums->pipes[pipe], sums->other));
	uint64_t pipes = limits->not_issued - sums->memory - sums->synchronisation - sums->other;
	double percent = 100 / (double)limits->samples;
	if (limits->has_asynchronous_code && most == sums->synchronisation)
		conclude(
			limits, BOUND_UNKNOWN,
			"No bound is given: its warps wait at barriers while bulk copies or matrix multiplies run, and samples do not show how busy those are.");
	else if (most == sums->other ||
		 (double)most < LEAST_BOUND_SHARE * (double)limits->not_issued)
		conclude(
			limits, BOUND_UNKNOWN,
			"No single bound: %.0f%% of the cycles go to waiting for pipes, %.0f%% for memory, %.0f%% at barriers, and %.0f%% for fixed latencies, branches and instructions.",
			percent * (double)pipes, percent * (double)sums->memory,
			percent * (double)sums->synchronisation, percent * (double)sums->other);
	else if (most == sums->memory && limits->waves > 0 && limits->waves <= THIN_GRID_WAVES)
		conclude(
			limits, BOUND_MEMORY_LATENCY,
			"Bound by memory latency: %.0f%% of the cycles go to waiting for memory, and its grid fills only %.0f%% of the room for blocks that could hide that.",
			percent * (double)most, 100 * limits->waves);
	else if (most == sums->memory)
		conclude(
			limits, BOUND_MEMORY_LATENCY,
			"Bound by memory latency: %.0f%% of the cycles go to waiting for memory, whose bandwidth may or may not be used up.",
			percent * (double)most);
	else if (most == sums->synchronisation)
		conclude(
			limits, BOUND_SYNCHRONISATION,
			"Bound by synchronisation: %.0f%% of the cycles go to waiting at barriers and fences.",
			percent * (double)most);
	else if (pipe == PIPE_UNKNOWN)
		conclude(
			limits, BOUND_UNKNOWN,
			"No bound is given: %.0f%% of the cycles go to waiting for pipes that only the instructions could name.",
			percent * (double)most);
	else
		conclude(limits, BOUND_PIPE,
			 "Bound by the %s pipe: %.0f%% of the cycles go to waiting for it.",
			 pipe_names[limits->pipe = pipe].title, percent * (double)most);
}

static void judge(struct limits *limits, const struct kernel *kernel)
{
	const struct small_grids *grids = &limits->small_grids;
	double small_share = weight_of(kernel) == METRIC_TIME
				     ? grids->time_share
				     : (double)grids->samples / (double)MAX(limits->samples, 1);
	enum sass_pipe busiest = busiest_pipe(limits);
	if (kernel_is_communication(kernel->symbol))
		conclude(
			limits, BOUND_UNKNOWN,
			"No bound is given for a communication kernel: it mostly waits for other ranks.");
	else if (small_share > 0.5)
		conclude(limits, BOUND_SMALL_LAUNCH,
			 "Bound by too small a launch: %s%s block%s for %s SMs.",
			 grids->is_pool ? "up to " : "", text_count(grids->blocks).text,
			 grids->blocks == 1 ? "" : "s", text_count(grids->sm_count).text);
	else if (limits->samples < LIMITS_LEAST_SAMPLES)
		conclude(limits, BOUND_UNKNOWN, "No bound is given: it takes %d samples.",
			 LIMITS_LEAST_SAMPLES);
	else if (!limits->has_issue_share)
		conclude(
			limits, BOUND_UNKNOWN,
			"No bound is given: the samples do not say in which of them no warp issued.");
	else if (limits->is_inconsistent)
		conclude(
			limits, BOUND_UNKNOWN,
			"No bound is given, because the samples disagree: a warp issued in %.0f%% of them, but only %.1f%% are `selected`, which takes more warps than a scheduler holds. A buffer may have overflowed.",
			100 * limits->issue_share,
			100 * (double)limits->selected / (double)limits->samples);
	else if (limits->busy[busiest] >= PIPE_BOUND && limits->busy[busiest] > limits->issue_share)
		conclude(limits, BOUND_PIPE,
			 "Bound by the %s pipe, which is busy in about %.0f%% of the cycles.",
			 pipe_names[limits->pipe = busiest].title, 100 * limits->busy[busiest]);
	else if (limits->issue_share >= ISSUE_BOUND)
		conclude(
			limits, BOUND_ISSUE,
			"Bound by instruction issue: its schedulers issue in %.0f%% of the cycles, so it takes fewer instructions to be much faster.",
			100 * limits->issue_share);
	else
		judge_by_waits(limits);
}

void limits_finish(struct limits *limits, const struct kernel *kernel, const struct table *launches)
{
	/* A filter may have dropped the kernel since its launches were summed. */
	if (kernel->totals[weight_of(kernel)]) {
		limits->small_grids = find_small_grids(kernel, launches);
		choose_launch(limits, kernel, launches);
	}
	find_occupancy(limits);
	find_issue_share(limits);
	find_busy_pipes(limits);
	if (limits->tensor != TENSOR_USED && limits->samples && !limits->has_tensor_code &&
	    !limits->has_unknown_code)
		limits->tensor = TENSOR_UNUSED;
	judge(limits, kernel);
}
