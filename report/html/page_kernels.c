#include "base/communication.h"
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

struct code_writer {
	struct page_frames *frames;
	struct table path_numbers;
	VEC(uint32_t) positions; /* of the sites of the kernel at hand, by their index */
	uint64_t last_offset;
};

static void code_writer_deinit(struct code_writer *writer)
{
	table_deinit(&writer->path_numbers);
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

/* `analysis` is NULL for a kernel without samples. */
static json_t *kernel_json(const struct page_frames *frames, const struct kernel *kernel,
			   const struct kernel_analysis *analysis)
{
	static const char *const kinds[] = {
		[WORK_KERNEL] = "kernel", [WORK_TRANSFER] = "transfer", [WORK_HOST] = "state"
	};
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
		json_put(&object, "advice", advice_json(profile, analysis));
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
			       const struct page_parts *parts)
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
	table_each(struct kernel, kernel, &profile->kernels) {
		const struct kernel_analysis *found = by_kernel[table_index(kernel)];
		json_push(&kernels, kernel_json(frames, kernel, found));
		if (found)
			TRY(add_code(&writer, &found->blame));
	}
	add_shapes(&frames->columns->shapes, parts);
	return json_dump_callback(kernels, add_json_text, &frames->columns->kernels,
				  JSON_COMPACT | JSON_REAL_PRECISION(4)) < 0
		       ? &error_no_memory
		       : NULL;
}
