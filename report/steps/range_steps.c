#include "report/steps/range_steps.h"

#include <ctype.h>
#include <math.h>

#include "base/table.h"
#include "base/util.h"
#include "report/steps/step_hints.h"

/* Fills `by_location` for the ranges that match. */
static struct error *group_ranges(const struct recording *recording, const regex_t *pattern,
				  struct table *groups, struct range_entries **by_location)
{
	vec_each(frame, &recording->frame) {
		if (frame->role != ROLE_RANGE || regexec(pattern, frame->function, 0, NULL, 0) != 0)
			continue;
		char key[256];
		size_t length = 0;
		for (const char *at = frame->function; *at && length < sizeof(key); at++) {
			if (!isdigit((unsigned char)*at))
				key[length++] = *at;
		}
		struct range_entries *group = table_put(groups, key, length, sizeof(*group), NULL);
		TRY_ALLOC(group);
		group->name = group->name ?: frame->function;
		by_location[frame->location_id] = group;
	}
	return NULL;
}

struct error *range_entries_find(const struct recording *recording, int64_t process_id,
				 const regex_t *pattern, struct range_entries *ret)
{
	*ret = (struct range_entries){ 0 };
	CLEANUP(table_deinit) struct table groups = { 0 };
	AUTO_FREE struct range_entries **by_location =
		calloc(recording->location.count + 1, sizeof(void *));
	TRY_ALLOC(by_location);
	TRY(group_ranges(recording, pattern, &groups, by_location));
	vec_each(row, &recording->range_sum) {
		struct range_entries *group = by_location[row->location_id];
		if (!group || row->process_id != process_id ||
		    !recording_keeps_slice(recording, row->slice))
			continue;
		group->by_slice[MIN(row->slice, 63)] += (double)row->entries;
		group->total += (double)row->entries;
	}
	table_each(struct range_entries, group, &groups) {
		if (!ret->name ||
		    (group->total > 2 && (ret->total <= 2 || group->total < ret->total)))
			*ret = *group;
	}
	return NULL;
}

struct slice_span {
	int64_t first, last;
};

static struct slice_span span_of(const struct range_entries *range)
{
	struct slice_span span = { 63, 0 };
	for (int64_t i = 0; i < 64; i++) {
		if (range->by_slice[i] > 0)
			span = (struct slice_span){ MIN(span.first, i), i };
	}
	return span;
}

uint64_t range_inner_slices(const struct range_entries *range)
{
	struct slice_span span = span_of(range);
	return slice_bits(span.first + 1, span.last - 1);
}

double range_entries_in(const struct range_entries *range, uint64_t slices)
{
	double entries = 0;
	for (size_t i = 0; i < ARRAY_SIZE(range->by_slice); i++)
		entries += slices >> i & 1 ? range->by_slice[i] : 0;
	return entries;
}

/* The counts are good to 2. */
static struct range_fit fit_counts(double entries, double steps)
{
	double ratio = entries / steps, whole = ratio >= 1 ? round(ratio) : 1 / round(1 / ratio);
	bool is_whole = fabs(ratio / whole - 1) <= 0.01 + 2 / fmax(fmin(steps, entries), 8);
	return (struct range_fit){ is_whole ? whole : ratio, is_whole };
}

/*
 * The host runs ahead of the GPU, so the counts of the whole recording agree best, and a range may
 * well end early. But a job may also annotate only some iterations, or outnumber the agent's names.
 */
struct range_fit range_fit_steps(const struct range_entries *range, uint64_t slices, double steps,
				 double all_steps)
{
	struct slice_span span = span_of(range);
	double slack = 1 + (double)(span.last - span.first + 1) / fmax(range->total - 1, 1);
	struct range_fit of_all = fit_counts(range->total, all_steps);
	bool starts_late = __builtin_popcountll(slices & slice_bits(0, span.first - 1)) > slack;
	bool ends_early = __builtin_popcountll(slices & slice_bits(span.last + 1, 63)) > slack;
	bool is_partial = starts_late || (ends_early && !(of_all.is_whole && of_all.entries >= 1));
	if (!is_partial && of_all.is_whole)
		return of_all;
	uint64_t used = is_partial ? slices & range_inner_slices(range) : slices;
	double entries = range_entries_in(range, used);
	if (entries < 2)
		return is_partial ? (struct range_fit){ 0 } : of_all;
	return fit_counts(entries,
			  steps * __builtin_popcountll(used) / __builtin_popcountll(slices));
}
