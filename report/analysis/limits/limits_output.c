#include "report/analysis/limits/limits_output.h"

#include <inttypes.h>

#include "base/text.h"

/* Smaller parts of the mix, and pipes that are less busy, are left to the JSON. */
#define LEAST_SHOWN_MIX 0.02
#define LEAST_SHOWN_BUSY 0.3

static const char *const bound_keys[BOUND_COUNT] = {
	[BOUND_ISSUE] = "issue",
	[BOUND_PIPE] = "pipe",
	[BOUND_MEMORY_LATENCY] = "memory_latency",
	[BOUND_SYNCHRONISATION] = "synchronisation",
	[BOUND_SMALL_LAUNCH] = "small_launch",
};

static const char *const occupancy_keys[OCCUPANCY_LIMITS] = {
	[OCCUPANCY_FULL] = "warps",
	[OCCUPANCY_REGISTERS] = "registers",
	[OCCUPANCY_SHARED_MEMORY] = "shared_memory",
	[OCCUPANCY_BLOCK_SIZE] = "block_size",
	[OCCUPANCY_BARRIERS] = "barriers",
};

static struct limit_row *add_row(struct limit_rows *rows, const char *title)
{
	struct limit_row *row = &rows->items[rows->count++];
	*row = (struct limit_row){ title };
	return row;
}

PRINTF_LIKE(2, 3) static void append(struct limit_row *row, const char *format, ...)
{
	size_t used = strlen(row->text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(row->text + used, sizeof(row->text) - used, format, arguments);
	va_end(arguments);
}

static double occupancy_share(const struct limits *limits)
{
	return limits->has_occupancy
		       ? (double)limits->occupancy.warps / limits->occupancy.most_warps
		       : 0;
}

static void describe_occupancy(const struct limits *limits, struct limit_row *row)
{
	const struct occupancy *occupancy = &limits->occupancy;
	const struct launch_config *launch = limits->launch;
	append(row, "%.0f%% at most: %" PRIu32 " of %" PRIu32 " warps an SM",
	       100 * occupancy_share(limits), occupancy->warps, occupancy->most_warps);
	if (occupancy->limit == OCCUPANCY_REGISTERS)
		append(row, ", limited by %" PRIu64 " registers a thread", launch->registers);
	else if (occupancy->limit == OCCUPANCY_SHARED_MEMORY)
		append(row, ", limited by %s bytes of shared memory a block",
		       text_count(launch->shared_bytes).text);
	else if (occupancy->limit == OCCUPANCY_BLOCK_SIZE)
		append(row, ", limited by the block size of %" PRIu64, launch->threads);
	else if (occupancy->limit == OCCUPANCY_BARRIERS)
		append(row, ", limited by %" PRIu64 " barriers a block", limits->barriers);
}

static struct short_text waves_text(double waves)
{
	struct short_text text = { "<0.01" };
	if (waves >= 0.01)
		snprintf(text.text, sizeof(text.text), "%.*f", waves < 10 ? 2 : 0, waves);
	return text;
}

static void describe_waves(const struct limits *limits, struct limit_row *row)
{
	const struct launch_config *launch = limits->launch;
	append(row, "%s: %s block%s, and room for %s", waves_text(limits->waves).text,
	       text_count(launch->blocks).text, launch->blocks == 1 ? "" : "s",
	       text_count(limits->occupancy.blocks * launch->sm_count).text);
	if (limits->tail >= 0.005)
		append(row, "; the last wave leaves %.0f%% of all room empty", 100 * limits->tail);
	if (limits->launch_share < 0.995)
		append(row, ". This launch configuration is the largest, with %.0f%% of the kernel",
		       100 * limits->launch_share);
}

static bool has_mix(const struct limits *limits)
{
	return limits->selected > limits->issued[PIPE_UNKNOWN];
}

static double mix_share(const struct limits *limits, enum sass_pipe pipe)
{
	return (double)limits->issued[pipe] / (double)limits->selected;
}

static void describe_mix(const struct limits *limits, struct limit_row *row)
{
	bool is_shown[PIPE_COUNT] = { 0 };
	for (size_t shown = 0; shown < PIPE_COUNT; shown++) {
		enum sass_pipe next = PIPE_COUNT;
		for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
			if (!is_shown[pipe] &&
			    (next == PIPE_COUNT || limits->issued[pipe] > limits->issued[next]))
				next = pipe;
		}
		is_shown[next] = true;
		bool is_busy = limits->busy[next] >= LEAST_SHOWN_BUSY;
		if (mix_share(limits, next) < LEAST_SHOWN_MIX && !is_busy)
			continue;
		append(row, "%s%s %.0f%%", shown ? ", " : "", pipe_names[next].title,
		       100 * mix_share(limits, next));
		if (is_busy)
			append(row, " (~%.0f%% busy)", 100 * limits->busy[next]);
	}
	if (limits->selected < LIMITS_LEAST_SAMPLES)
		append(row, "; from only %" PRIu64 " issuing sample%s", limits->selected,
		       limits->selected == 1 ? "" : "s");
}

static bool shows_issue_share(const struct limits *limits)
{
	return limits->samples >= LIMITS_LEAST_SAMPLES && limits->has_issue_share &&
	       !limits->is_inconsistent;
}

struct limit_row limits_in_brief(const struct limits *limits)
{
	struct limit_row row = { 0 };
	if (shows_issue_share(limits))
		append(&row, "issue %.0f%%", 100 * limits->issue_share);
	if (limits->has_occupancy)
		append(&row, "%soccupancy %.0f%%", *row.text ? ", " : "",
		       100 * occupancy_share(limits));
	if (limits->waves > 0)
		append(&row, ", %s waves", waves_text(limits->waves).text);
	if (limits->tensor == TENSOR_USED)
		append(&row, "%stensor cores", *row.text ? ", " : "");
	return row;
}

void limits_describe(const struct limits *limits, struct limit_rows *ret)
{
	ret->count = 0;
	if (shows_issue_share(limits))
		append(add_row(ret, "Issue"), "%.0f%% of the schedulers' cycles",
		       100 * limits->issue_share);
	if (limits->has_occupancy)
		describe_occupancy(limits, add_row(ret, "Occupancy"));
	if (limits->waves > 0)
		describe_waves(limits, add_row(ret, "Waves"));
	if (limits->samples >= LIMITS_LEAST_SAMPLES && has_mix(limits))
		describe_mix(limits, add_row(ret, "Pipes"));
	if (limits->tensor)
		append(add_row(ret, "Tensor cores"),
		       limits->tensor == TENSOR_USED ? "used" : "not used");
}

static json_t *real_if(bool is_known, double value)
{
	return is_known ? json_real(value) : json_null();
}

static json_t *real_or_null(double value)
{
	return real_if(value > 0, value);
}

json_t *limits_brief_json(const struct limits *limits)
{
	return json_pack("{so so ss? so ss? ss? ss}", "issue_share",
			 real_if(limits->has_issue_share, limits->issue_share), "occupancy",
			 real_or_null(occupancy_share(limits)), "occupancy_limit",
			 limits->has_occupancy ? occupancy_keys[limits->occupancy.limit] : NULL,
			 "waves", real_or_null(limits->waves), "bound", bound_keys[limits->bound],
			 "pipe", limits->bound == BOUND_PIPE ? pipe_names[limits->pipe].key : NULL,
			 "text", limits->text);
}

static json_t *launch_json(const struct limits *limits)
{
	const struct launch_config *launch = limits->launch;
	if (!launch)
		return json_null();
	return json_pack(
		"{so so so so so sf}", "blocks", json_count(launch->blocks), "threads",
		json_count(launch->threads), "registers",
		launch->registers ? json_count(launch->registers) : json_null(), "shared_bytes",
		launch->registers ? json_count(launch->shared_bytes) : json_null(), "blocks_per_sm",
		limits->has_occupancy ? json_count(limits->occupancy.blocks) : json_null(), "share",
		limits->launch_share);
}

static json_t *pipes_json(const struct limits *limits)
{
	if (!has_mix(limits))
		return json_null();
	json_t *object = json_object();
	for (enum sass_pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
		if (limits->issued[pipe])
			json_put(&object, pipe_names[pipe].key,
				 json_pack("{sf so}", "share", mix_share(limits, pipe), "busy",
					   real_or_null(limits->busy[pipe])));
	}
	return object;
}

json_t *limits_json(const struct limits *limits)
{
	json_t *object = limits_brief_json(limits);
	json_put(&object, "consistent",
		 limits->has_issue_share ? json_boolean(!limits->is_inconsistent) : json_null());
	json_put(&object, "implied_warps", real_or_null(limits->implied_warps));
	json_put(&object, "tail", real_if(limits->waves > 0, limits->tail));
	json_put(&object, "launch", launch_json(limits));
	json_put(&object, "pipes", pipes_json(limits));
	json_put(&object, "tensor_cores",
		 limits->tensor ? json_boolean(limits->tensor == TENSOR_USED) : json_null());
	return object;
}

json_t *limits_page_json(const struct limits *limits)
{
	static const char *const titles[BOUND_COUNT] = {
		[BOUND_ISSUE] = "issue",
		[BOUND_MEMORY_LATENCY] = "memory latency",
		[BOUND_SYNCHRONISATION] = "synchronisation",
		[BOUND_SMALL_LAUNCH] = "small launch",
	};
	char pipe[32];
	snprintf(pipe, sizeof(pipe), "%s pipe", pipe_names[limits->pipe].title);
	struct limit_rows rows;
	limits_describe(limits, &rows);
	json_t *list = json_array();
	for (size_t i = 0; i < rows.count; i++)
		json_push(&list, json_pack("[ss]", rows.items[i].title, rows.items[i].text));
	return json_pack("{ss? ss so}", "bound",
			 limits->bound == BOUND_PIPE ? pipe : titles[limits->bound], "text",
			 limits->text, "rows", list);
}

static json_t *loop_json(const struct kernel_loop *loop, uint64_t samples)
{
	json_t *object = json_pack(
		"{si so si so so so so so so}", "id", loop->number, "parent",
		loop->parent ? json_count(loop->parent->number) : json_null(), "depth", loop->depth,
		"label", json_text(loop->label), "function", json_text(loop->example->function),
		"header", json_count(loop->header), "first_offset", json_count(loop->first),
		"last_offset", json_count(loop->last), "instructions", json_count(loop->length));
	json_put(&object, "samples", json_count(loop->samples));
	json_put(&object, "share", json_real((double)loop->samples / (double)MAX(samples, 1)));
	json_put(&object, "own_samples", json_count(loop->own_samples));
	json_put(&object, "not_issued", json_count(loop->not_issued));
	json_put(&object, "estimated", json_boolean(loop->estimated));
	json_put(&object, "file", loop->file ? json_text(loop->file) : json_null());
	json_put(&object, "first_line", loop->file ? json_count(loop->first_line) : json_null());
	json_put(&object, "last_line", loop->file ? json_count(loop->last_line) : json_null());
	return object;
}

json_t *kernel_loops_json(const struct kernel_loops *loops, uint64_t samples)
{
	json_t *list = json_array();
	vec_each(loop, &loops->list)
		json_push(&list, loop_json(*loop, samples));
	return list;
}
