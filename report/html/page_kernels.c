#include "base/communication.h"
#include "report/analysis/limits/limits_output.h"
#include "report/html/page_tables.h"
#include "report/tables/annotation.h"
#include "symbolize/join/kernel_parts.h"
#include "symbolize/join/own_code.h"

enum {
	/* Instructions without samples, over all kernels. The hottest kernels get them. */
	MOST_UNSAMPLED = 50000
};

/* As INSTRUCTION_FLAGS in web/model/code.js. */
enum {
	STARTS_SECTION = 1,
	IS_ESTIMATED = 2,
	IS_BLAME_ESTIMATED = 4,
	LACKS_CUBIN = 8
};

/* A site holds a copy of its instruction, and these find it. */
struct instruction_key {
	const void *kernel, *function, *code;
	uint64_t offset;
};

struct code_writer {
	struct page_frames *frames;
	struct table path_numbers;
	VEC(uint32_t) positions; /* of the sites of the kernel at hand, by their index */
	uint64_t last_offset;
	struct table instruction_positions; /* from struct instruction_key; only for page_samples */
};

static void code_writer_deinit(struct code_writer *writer)
{
	table_deinit(&writer->path_numbers);
	table_deinit(&writer->instruction_positions);
	vec_free(&writer->positions);
}

static struct error *fill_listings(struct analysis *analysis)
{
	size_t left = MOST_UNSAMPLED;
	vec_each(kernel, &analysis->kernels) {
		table_each(struct blame_section, section, &kernel->blame.sections) {
			size_t steps = section->flow.steps.count;
			size_t missing = steps - MIN(steps, section->sites.count);
			if (missing > left)
				continue;
			left -= missing;
			TRY(annotation_add_range(&kernel->blame, section, 0, UINT64_MAX));
		}
		blame_sort(&kernel->blame);
	}
	return NULL;
}

static struct error *add_path(struct code_writer *writer, const struct path *path)
{
	struct page_columns *columns = writer->frames->columns;
	bool added;
	const void *number = table_put(&writer->path_numbers, &path, sizeof(void *), 0, &added);
	TRY_ALLOC(number);
	/* Counted from the newest, which is where the next instruction's mostly is. */
	column_add(&columns->instructions,
		   table_count(&writer->path_numbers) - added - table_index(number));
	if (!added)
		return NULL;
	column_add(&columns->paths, path->depth);
	column_add(&columns->paths, path_own_index(path));
	for (size_t i = 0; i < path->depth; i++)
		TRY(page_frames_add(writer->frames, path->frames[i], &columns->paths));
	return NULL;
}

static void add_counts(const stall_counts *counts, struct column *stalls, struct column *samples)
{
	vec_each(count, counts) {
		column_add(stalls, count->stall);
		column_add(samples, count->samples);
		column_add(samples, MIN(count->not_issued, count->samples));
	}
}

static struct error *add_site(struct code_writer *writer, const struct site *site, bool is_first)
{
	struct page_columns *columns = writer->frames->columns;
	const struct instruction *at = &site->waited;
	column_add(&columns->instructions,
		   (is_first ? STARTS_SECTION : 0) | (at->estimated ? IS_ESTIMATED : 0) |
			   (at->code ? 0 : LACKS_CUBIN) |
			   (site->is_blame_estimated ? IS_BLAME_ESTIMATED : 0));
	column_add(&columns->instructions, at->offset - (is_first ? 0 : writer->last_offset));
	writer->last_offset = at->offset;
	TRY(add_path(writer, at->path));
	column_add_text(&columns->sass, site_text(site));

	column_add(&columns->waited_lengths, at->stalls.count);
	add_counts(&at->stalls, &columns->waited_stalls, &columns->waited_samples);
	bool differs = site->causes.count || site->main_waiter.site;
	column_add(&columns->caused_lengths, differs ? site->caused.count + 1 : 0);
	if (differs)
		add_counts(&site->caused, &columns->caused_stalls, &columns->caused_samples);

	const uint32_t *positions = writer->positions.items;
	column_add(&columns->waits, site->causes.count);
	vec_each(cause, &site->causes) {
		column_add_difference(&columns->waits,
				      (int64_t)positions[table_index(cause->site)] -
					      positions[table_index(site)]);
		column_add(&columns->waits, cause->samples);
		column_add(&columns->waits, cause->stall);
	}
	return NULL;
}

static struct error *add_code(struct code_writer *writer, const struct blame *blame)
{
	TRY(vec_reserve(&writer->positions, table_count(&blame->sites)));
	uint32_t position = 0;
	table_each(struct blame_section, section, &blame->sections) {
		vec_each(site, &section->sites)
			writer->positions.items[table_index(*site)] = position++;
	}
	table_each(struct blame_section, section, &blame->sections) {
		vec_each(site, &section->sites)
			TRY(add_site(writer, *site, site == section->sites.items));
	}
	return NULL;
}

static struct error *note_positions(struct code_writer *writer, const struct blame *blame)
{
	table_each(struct site, site, &blame->sites) {
		const struct instruction *at = &site->waited;
		struct instruction_key key = { blame->kernel, at->function, at->code, at->offset };
		uint32_t *position = table_put(&writer->instruction_positions, &key, sizeof(key),
					       sizeof(*position), NULL);
		TRY_ALLOC(position);
		*position = writer->positions.items[table_index(site)];
	}
	return NULL;
}

static int64_t number_of_instruction(const void *context, uint32_t kernel_index, uint32_t index)
{
	const struct code_writer *writer = context;
	const struct kernel *kernel = table_at(&writer->frames->profile->kernels, kernel_index);
	/* A filter may have dropped them. */
	if (index >= table_count(&kernel->instructions))
		return -1;
	const struct instruction *at = table_at(&kernel->instructions, index);
	struct instruction_key key = { kernel, at->function, at->code, at->offset };
	const uint32_t *position = table_find(&writer->instruction_positions, &key, sizeof(key));
	return position ? (int64_t)*position : -1;
}

static int64_t number_of_path(const void *context, uint32_t kernel_index, uint32_t index)
{
	const struct code_writer *writer = context;
	const struct path *path = table_at(&writer->frames->profile->paths, index);
	const void *number = table_find(&writer->path_numbers, &path, sizeof(void *));
	return number ? (int64_t)table_index(number) : -1;
}

/* Each place gets the position of its instruction in the kernel, which must be the one at hand. */
static json_t *placed_advice_json(const struct code_writer *writer,
				  const struct kernel_analysis *analysis)
{
	json_t *list = advice_json(writer->frames->profile, analysis);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const struct advice *advice = &analysis->advice.findings.items[i];
		json_t *places = json_object_get(json_array_get(list, i), "places");
		for (size_t j = 0; j < advice->place_count; j++) {
			uint32_t position =
				writer->positions.items[table_index(advice->places[j].site)];
			if (json_object_set_new(json_array_get(places, j), "instruction",
						json_count(position)) < 0) {
				json_decref(list);
				return NULL;
			}
		}
	}
	return list;
}

/* Says whether there was memory. */
static bool extend_runs(json_t *runs, json_int_t position)
{
	json_t *last = json_array_get(runs, json_array_size(runs) - 1),
	       *count = json_array_get(last, 1);
	if (last &&
	    json_integer_value(json_array_get(last, 0)) + json_integer_value(count) == position)
		return json_integer_set(count, json_integer_value(count) + 1) == 0;
	return json_array_append_new(runs, json_pack("[Ii]", position, 1)) == 0;
}

/* A loop's runs are the positions of its instructions in the kernel at hand: a first, and a count.
 */
static json_t *placed_loops_json(const struct code_writer *writer,
				 const struct kernel_analysis *analysis)
{
	AUTO_JSON json_t *list = json_array();
	vec_each(loop, &analysis->loops.list)
		json_push(&list,
			  json_pack("{so si so s[]}", "label", json_text((*loop)->label), "depth",
				    (*loop)->depth, "length", json_count((*loop)->length), "runs"));
	table_each(struct blame_section, section, &analysis->blame.sections) {
		vec_each(site, &section->sites) {
			for (const struct kernel_loop *loop =
				     kernel_loop_at(&analysis->loops, &(*site)->waited);
			     loop; loop = loop->parent) {
				json_t *runs = json_object_get(
					json_array_get(list, loop->number - 1), "runs");
				if (!extend_runs(runs, writer->positions.items[table_index(*site)]))
					return NULL;
			}
		}
	}
	return TAKE(list);
}

/* Each is a Routine of web/model/profile.js. The kernel must be the one at hand. */
static json_t *routines_json(const struct code_writer *writer, const struct blame *blame)
{
	const uint32_t *positions = writer->positions.items;
	json_t *list = json_array();
	table_each(struct routine, routine, &blame->routines) {
		if (!routine->calls.count)
			continue;
		uint32_t first = UINT32_MAX, end = 0;
		table_each(struct site, site, &blame->sites) {
			if (site->routine != routine)
				continue;
			first = MIN(first, positions[table_index(site)]);
			end = MAX(end, positions[table_index(site)] + 1);
		}
		json_t *calls = json_array();
		for (size_t i = 0; i < routine->calls.count; i++)
			json_push(
				&calls,
				json_pack(
					"{so sf}", "instruction",
					json_count(positions[table_index(routine->calls.items[i])]),
					"weight", routine->weights.items[i]));
		json_push(&list,
			  json_pack("{so so so sb}", "first", json_count(first), "end",
				    json_count(end), "calls", calls, "shared", routine->is_shared));
	}
	return list;
}

/* `analysis` is NULL for a kernel without samples. */
static json_t *kernel_json(const struct code_writer *writer, const struct kernel *kernel,
			   const struct kernel_analysis *analysis)
{
	static const char *const kinds[] = {
		[WORK_KERNEL] = "kernel", [WORK_TRANSFER] = "transfer", [WORK_HOST] = "state"
	};
	const struct page_frames *frames = writer->frames;
	const struct profile *profile = frames->profile;
	json_t *estimated = json_array();
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		if (kernel->is_estimate[metric])
			json_push(&estimated, json_string(metric_names[metric]));
	}
	json_t *object = json_pack(
		"{ss so so so so so so sb so sb sb sb}", "kind", kinds[kernel->kind], "name",
		json_text(short_name(&frames->names, kernel->name, 0).text), "full",
		json_text(kernel->name), "meanNs", json_known(kernel->mean_ns), "medianNs",
		json_known(kernel->median_ns), "registers", json_known(kernel->registers),
		"instructions", json_count(analysis ? table_count(&analysis->blame.sites) : 0),
		"communication", kernel_is_communication(kernel->symbol), "estimated", estimated,
		"scaled", kernel->has_scaled_instructions, "uncountedLaunches",
		kernel->has_uncounted_launches, "allTimed",
		kernel->timed_launches == kernel->totals[METRIC_LAUNCHES]);
	const struct missing_samples *missing = kernel_missing_samples(profile, kernel);
	if (missing)
		json_put(&object, "noSamples",
			 json_pack("{ss ss}", "brief", missing->brief, "cause", missing->cause));
	if (analysis)
		json_put(&object, "advice", placed_advice_json(writer, analysis));
	if (analysis)
		json_put(&object, "limits", limits_page_json(&analysis->limits));
	if (analysis && analysis->loops.list.count)
		json_put(&object, "loops", placed_loops_json(writer, analysis));
	if (analysis && table_count(&analysis->blame.routines))
		json_put(&object, "routines", routines_json(writer, &analysis->blame));
	if (analysis && analysis->advice.note)
		json_put(&object, "adviceNote", json_string(analysis->advice.note));
	return object;
}

static int add_json_text(const char *text, size_t size, void *column)
{
	column_add_bytes(column, text, size);
	return 0;
}

static void add_shapes(struct column *column, const struct page_parts *parts)
{
	table_each(struct page_shape, shape, &parts->shapes) {
		column_add(column, table_index(shape->kernel));
		for (size_t i = 0; i < 3; i++)
			column_add(column, (uint64_t)shape->grid[i]);
		for (size_t i = 0; i < 3; i++)
			column_add(column, (uint64_t)shape->block[i]);
		column_add(column, (uint64_t)shape->registers);
		column_add(column, (uint64_t)shape->shared_bytes);
		column_add(column, shape->launches);
		column_add(column, shape->time_ns);
		column_add(column, (uint64_t)shape->pool_blocks);
	}
}

struct error *page_add_kernels(struct page_frames *frames, struct analysis *analysis,
			       struct page_parts *parts)
{
	const struct profile *profile = frames->profile;
	AUTO_FREE const struct kernel_analysis **by_kernel =
		calloc(table_count(&profile->kernels) + 1, sizeof(void *));
	TRY_ALLOC(by_kernel);
	vec_each(kernel, &analysis->kernels)
		by_kernel[table_index(kernel->kernel)] = kernel;
	TRY(fill_listings(analysis));
	CLEANUP(code_writer_deinit) struct code_writer writer = { frames };
	AUTO_JSON json_t *kernels = json_array();
	bool by_instruction = parts->samples.detail == DETAIL_INSTRUCTION;
	table_each(struct kernel, kernel, &profile->kernels) {
		const struct kernel_analysis *found = by_kernel[table_index(kernel)];
		if (found)
			TRY(add_code(&writer, &found->blame));
		if (found && by_instruction)
			TRY(note_positions(&writer, &found->blame));
		json_push(&kernels, kernel_json(&writer, kernel, found));
	}
	page_samples_write(&parts->samples, by_instruction ? number_of_instruction : number_of_path,
			   &writer, frames->columns);
	add_shapes(&frames->columns->shapes, parts);
	return json_dump_callback(kernels, add_json_text, &frames->columns->kernels,
				  JSON_COMPACT | JSON_REAL_PRECISION(4)) < 0
		       ? &error_no_memory
		       : NULL;
}
