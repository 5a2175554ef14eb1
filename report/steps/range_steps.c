#include "report/steps/range_steps.h"

#include <ctype.h>

#include "base/table.h"
#include "base/util.h"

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
