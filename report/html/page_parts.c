#include "report/html/page_parts.h"

#include <math.h>

#include "base/text.h"
#include "report/html/page_health.h"

enum {
	/* About 5 bytes each in the page. */
	MOST_PARTS = 2000000,
	/* About 3 bytes each. */
	MOST_SAMPLE_PARTS = 1000000,
	/* Fewer steps than these are no timeline. */
	LEAST_STEPS = 4
};

static const char too_many_places[] =
	"This run is too large to filter in the page. Use gpusample report with --rank, --pid or --gpu.";
static const char too_many_steps[] =
	"This run is too large to select a time in the page. Use gpusample report with --time.";
static const char no_slices[] = "An imported table does not say when things happened.";

static void give_up(struct part_list *list, const char *lack)
{
	vec_free(&list->parts);
	list->lack = list->lack ?: lack;
}

static int by_keys(const void *a, const void *b)
{
	const struct part *left = a, *right = b;
	return COMPARE(table_index(left->kernel), table_index(right->kernel))
		       ?: COMPARE(table_index(left->stack), table_index(right->stack))
		       ?: COMPARE(left->metric, right->metric)
		       ?: COMPARE(left->place, right->place)
		       ?: COMPARE(left->step, right->step);
}

/* Of a sorted list. */
static void merge_equals(struct part_list *list)
{
	size_t kept = 0;
	vec_each(part, &list->parts) {
		struct part *last = kept ? &list->parts.items[kept - 1] : NULL;
		if (!last || by_keys(last, part) != 0) {
			list->parts.items[kept++] = *part;
			continue;
		}
		last->value += part->value;
		last->variance += part->variance;
		last->estimated |= part->estimated;
	}
	list->parts.count = kept;
}

/* Gives how many steps are in use then. */
static size_t double_steps(struct page_parts *parts)
{
	size_t steps = 0;
	parts->step_ns *= 2;
	vec_each(part, &parts->by_time.parts) {
		part->step /= 2;
		steps = MAX(steps, part->step + 1U);
	}
	table_each(struct place, place, &parts->places) {
		for (size_t i = 1; i < MOST_STEPS; i++) {
			place->timing[i / 2] |= place->timing[i];
			place->timing[i] = 0;
			if (!place->busy)
				continue;
			gpu_time_add(&place->busy[i / 2], &place->busy[i]);
			place->busy[i] = (struct gpu_time){ 0 };
		}
	}
	return steps;
}

/* Leaves a quarter free, or the next few parts would bring it back here. */
static void make_room(struct page_parts *parts, struct part_list *list)
{
	size_t wanted = parts->most_parts / 4 * 3;
	vec_sort(&list->parts, by_keys);
	merge_equals(list);
	while (list == &parts->by_time && list->parts.count > wanted &&
	       double_steps(parts) >= LEAST_STEPS)
		merge_equals(list);
	if (list->parts.count > wanted)
		give_up(list, list == &parts->by_time ? too_many_steps : too_many_places);
}

static uint8_t step_of(const struct page_parts *parts, int64_t slice)
{
	return (uint8_t)fmin((double)slice * (double)parts->slice_ns /
				     fmax((double)parts->step_ns, 1),
			     MOST_STEPS - 1);
}

static struct error *add_part(struct page_parts *parts, struct part_list *list,
			      const struct charge *charge)
{
	if (list->parts.count >= parts->most_parts)
		make_room(parts, list);
	if (list->lack || !charge->amount.value)
		return NULL;
	uint32_t place = charge->gpu ? parts->gpu_places.items[charge->gpu->id - 1]
				     : parts->process_places.items[charge->process->id - 1];
	return vec_add(&list->parts,
		       (struct part){ charge->kernel, charge->stack, charge->amount.value,
				      (float)charge->amount.variance, place,
				      (uint8_t)charge->metric,
				      list == &parts->by_time ? step_of(parts, charge->slice) : 0,
				      charge->amount.estimated });
}

static struct error *add_to_shape(struct page_parts *parts, const struct charge *charge)
{
	const struct shape_row *row = charge->shape;
	if (!row || (charge->metric != METRIC_LAUNCHES && charge->metric != METRIC_TIME) ||
	    !filter_admits(&parts->run->filter, charge->kernel, charge->stack))
		return NULL;
	if (row != parts->last_row) {
		struct page_shape key = { charge->kernel, .registers = row->registers,
					  .shared_bytes = row->shared_bytes,
					  .pool_blocks = row->pool_blocks };
		memcpy(key.grid, row->grid, sizeof(key.grid));
		memcpy(key.block, row->block, sizeof(key.block));
		TRY_ALLOC(parts->last_shape =
				  table_put(&parts->shapes, &key, sizeof(key), sizeof(key), NULL));
		parts->last_row = row;
		if (!parts->last_shape->kernel)
			*parts->last_shape = key;
	}
	*(charge->metric == METRIC_TIME ? &parts->last_shape->time_ns
					: &parts->last_shape->launches) += charge->amount.value;
	return NULL;
}

static struct error *observe(void *context, const struct charge *charge)
{
	struct page_parts *parts = context;
	if (parts->has_choice)
		TRY(add_part(parts, &parts->by_place, charge));
	return add_to_shape(parts, charge);
}

static struct error *observe_slice(void *context, const struct charge *charge)
{
	struct page_parts *parts = context;
	return add_part(parts, &parts->by_time, charge);
}

static struct error *observe_samples(void *context, int64_t gpu_id, const struct kernel *kernel,
				     const struct instruction *instruction,
				     struct stall_count count)
{
	struct page_parts *parts = context;
	return page_samples_add(&parts->samples, parts->gpu_places.items[gpu_id - 1], kernel,
				instruction, count);
}

/* `gpu` may be NULL. */
static struct error *add_place(struct page_parts *parts, const struct recording *recording,
			       const struct process_row *process, const struct gpu_row *gpu)
{
	uint32_t index = (uint32_t)table_count(&parts->places);
	struct place *place =
		table_put(&parts->places, &index, sizeof(index), sizeof(*place), NULL);
	TRY_ALLOC(place);
	TRY_ALLOC(place->identity =
			  json_pack("{so sI so so so so}", "host",
				    json_text(recording_meta(recording, "host")), "pid",
				    (json_int_t)process->pid, "rank", json_text(process->rank),
				    "command", json_text(process->command), "uuid",
				    gpu ? json_text(gpu->uuid) : json_null(), "gpu",
				    gpu ? json_text(gpu->name) : json_null()));
	json_put(&place->identity, "health",
		 gpu ? page_health_slices(recording, gpu->id) : json_array());
	TRY_ALLOC(place->identity);
	return gpu ? vec_add(&parts->gpu_places, index) : vec_add(&parts->process_places, index);
}

static struct error *add_busy_rows(struct page_parts *parts, const struct recording *recording)
{
	vec_each(row, &recording->usage) {
		if (!recording_keeps_slice(recording, row->slice))
			continue;
		struct place *place =
			table_at(&parts->places, parts->gpu_places.items[row->gpu_id - 1]);
		if (!place->busy)
			TRY_ALLOC(place->busy = arena_alloc(&parts->places.arena,
							    MOST_STEPS * sizeof(*place->busy)));
		gpu_time_add(&place->busy[step_of(parts, row->slice)], &row->time);
	}
	return NULL;
}

static void add_timing(struct page_parts *parts, const struct recording *recording)
{
	vec_each(row, &recording->timing) {
		struct place *place =
			table_at(&parts->places, parts->gpu_places.items[row->gpu_id - 1]);
		place->timing[step_of(parts, row->slice)] |= row->flags;
	}
}

/* All that was charged so far is of the one process and GPU of the recording before. */
static struct error *catch_up_on_places(struct page_parts *parts)
{
	struct charge charge = { .process = &(struct process_row){ 1 },
				 .gpu = parts->gpu_places.count ? &(struct gpu_row){ 1 } : NULL };
	table_each(struct kernel, kernel, &parts->run->profile.kernels) {
		table_each(struct share, share, &kernel->shares) {
			charge.kernel = kernel;
			charge.stack = share->stack;
			for (charge.metric = 0; charge.metric < METRIC_COUNT; charge.metric++) {
				charge.amount = share->amounts[charge.metric];
				TRY(add_part(parts, &parts->by_place, &charge));
			}
		}
	}
	return NULL;
}

static struct error *begin(void *context, const struct recording *recording)
{
	struct page_parts *parts = context;
	page_samples_merge(&parts->samples, MOST_SAMPLE_PARTS);
	if (!parts->has_choice)
		TRY(catch_up_on_places(parts));
	parts->has_choice = table_count(&parts->places) || recording->process.count > 1 ||
			    recording->gpu.count > 1;
	parts->last_row = NULL;
	parts->process_places.count = parts->gpu_places.count = 0;
	vec_each(process, &recording->process)
		TRY(add_place(parts, recording, process, NULL));
	vec_each(gpu, &recording->gpu)
		TRY(add_place(parts, recording, recording_row(recording, process, gpu->process_id),
			      gpu));
	if (!text_parse_uint(recording_meta(recording, "slice_ns"), &parts->slice_ns) ||
	    !parts->slice_ns || parts->slice_ns > INT64_MAX / MOST_STEPS ||
	    *recording_meta(recording, "imported")) {
		give_up(&parts->by_time, no_slices);
		add_timing(parts, recording);
		return NULL;
	}
	parts->step_ns = parts->step_ns ?: parts->slice_ns;
	while (parts->step_ns < parts->slice_ns)
		double_steps(parts);
	add_timing(parts, recording);
	return add_busy_rows(parts, recording);
}

void page_parts_init(struct page_parts *parts, struct run *run)
{
	*parts = (struct page_parts){ run,
				      { observe, parts, observe_slice, begin, observe_samples },
				      .most_parts = MOST_PARTS };
	run->profile.observer = &parts->observer;
}

void page_parts_finish(struct page_parts *parts)
{
	if (parts->has_choice && !parts->by_place.lack) {
		page_samples_merge(&parts->samples, MOST_SAMPLE_PARTS);
		return;
	}
	vec_free(&parts->samples.parts);
	parts->samples.detail = DETAIL_NONE;
}

void page_parts_deinit(struct page_parts *parts)
{
	table_each(struct place, place, &parts->places)
		json_decref(place->identity);
	table_deinit(&parts->places);
	table_deinit(&parts->shapes);
	vec_free(&parts->by_place.parts);
	vec_free(&parts->by_time.parts);
	vec_free(&parts->samples.parts);
	vec_free(&parts->process_places);
	vec_free(&parts->gpu_places);
}
