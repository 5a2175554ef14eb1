#include "report/html/page_samples.h"

static void coarsen(struct sample_part *part, enum sample_detail detail)
{
	if (detail > DETAIL_INSTRUCTION)
		part->instruction = 0;
	if (detail > DETAIL_PATH)
		part->path = 0;
}

struct error *page_samples_add(struct page_samples *samples, uint32_t place,
			       const struct kernel *kernel, const struct instruction *instruction,
			       struct stall_count count)
{
	struct sample_part part = { place,
				    table_index(kernel),
				    count.stall,
				    table_index(instruction),
				    table_index(instruction->path),
				    count.samples,
				    MIN(count.not_issued, count.samples) };
	coarsen(&part, samples->detail);
	return samples->detail == DETAIL_NONE ? NULL : vec_add(&samples->parts, part);
}

static int by_keys(const void *a, const void *b)
{
	const struct sample_part *left = a, *right = b;
	return COMPARE(left->place, right->place) ?: COMPARE(left->kernel, right->kernel)
		       ?: COMPARE(left->instruction, right->instruction)
		       ?: COMPARE(left->path, right->path) ?: COMPARE(left->stall, right->stall);
}

static void merge_from(struct page_samples *samples, size_t first)
{
	struct sample_part *parts = samples->parts.items;
	if (first == samples->parts.count)
		return;
	qsort(parts + first, samples->parts.count - first, sizeof(*parts), by_keys);
	size_t last = first;
	for (size_t i = first + 1; i < samples->parts.count; i++) {
		if (by_keys(&parts[last], &parts[i]) != 0) {
			parts[++last] = parts[i];
			continue;
		}
		parts[last].samples += parts[i].samples;
		parts[last].not_issued += parts[i].not_issued;
	}
	samples->parts.count = last + 1;
}

void page_samples_merge(struct page_samples *samples, size_t most_parts)
{
	/* No place belongs to two recordings. */
	merge_from(samples, samples->merged);
	while (samples->parts.count > most_parts && ++samples->detail < DETAIL_NONE) {
		vec_each(part, &samples->parts)
			coarsen(part, samples->detail);
		merge_from(samples, 0);
	}
	if (samples->detail == DETAIL_NONE)
		vec_free(&samples->parts);
	samples->merged = samples->parts.count;
}

/* Leaves the page's number in `instruction`, whatever it numbers. Says whether there is one. */
static bool renumber(struct sample_part *part, enum sample_detail detail, page_number *number,
		     const void *context)
{
	int64_t found = detail == DETAIL_KERNEL
				? 0
				: number(context, part->kernel,
					 detail == DETAIL_PATH ? part->path : part->instruction);
	part->instruction = (uint32_t)found;
	part->path = 0;
	return found >= 0;
}

void page_samples_write(struct page_samples *samples, page_number *number, const void *context,
			struct page_columns *columns)
{
	vec_keep(part, &samples->parts, renumber(part, samples->detail, number, context));
	vec_sort(&samples->parts, by_keys);
	const struct sample_part *end = samples->parts.items,
				 *last = end ? end + samples->parts.count : NULL;
	while (end != last) {
		const struct sample_part *first = end;
		while (end != last && end->place == first->place && end->kernel == first->kernel)
			end++;
		column_add(&columns->own_groups, first->place);
		column_add(&columns->own_groups, first->kernel);
		column_add(&columns->own_groups, (uint64_t)(end - first));
		for (const struct sample_part *part = first; part < end; part++) {
			column_add(&columns->own_keys,
				   part->instruction - (part > first ? part[-1].instruction : 0));
			column_add(&columns->own_keys, part->stall);
			column_add(&columns->own_samples, part->samples);
			column_add(&columns->own_samples, part->not_issued);
		}
	}
	vec_free(&samples->parts);
}
