/* What the forms of an annotation share. */
#include "report/tables/annotation.h"

enum {
	MOST_LINES = 8
};

struct error *line_listing_init(struct line_listing *listing, const struct blame *blame,
				enum line_role role, bool whole)
{
	*listing = (struct line_listing){ 0 };
	AUTO_VEC line_costs all = { 0 };
	TRY(line_costs_find(blame, role, &all));
	double least = LISTED_SHARE * (double)blame->kernel->totals[METRIC_SAMPLES];
	vec_each(line, &all) {
		size_t listed = listing->lines.count;
		if (!line->frame->line) {
			line_cost_add(&listing->lineless, line);
		} else if (whole || !listed ||
			   (listed < MOST_LINES &&
			    (double)MAX(line->waited, line->blamed) >= least)) {
			TRY(vec_add(&listing->lines, *line));
		} else {
			line_cost_add(&listing->others, line);
			listing->other_count++;
		}
	}
	return NULL;
}

void line_listing_deinit(struct line_listing *listing)
{
	vec_free(&listing->lines);
}

int stall_counts_compare(const void *a, const void *b)
{
	const struct stall_count *left = a, *right = b;
	return COMPARE(right->samples, left->samples) ?: COMPARE(left->stall, right->stall);
}

struct error *annotation_sum_stalls(const struct blame *blame, stall_counts *ret)
{
	table_each(struct site, site, &blame->sites) {
		vec_each(count, &site->waited.stalls)
			TRY(stall_counts_add(ret, *count));
	}
	vec_sort(ret, stall_counts_compare);
	return NULL;
}

struct error *annotation_add_range(struct blame *blame, struct blame_section *section,
				   uint64_t first, uint64_t last)
{
	struct site *site;
	for (uint64_t number = first / SASS_INSTRUCTION_SIZE;
	     number <= last / SASS_INSTRUCTION_SIZE && number < section->flow.steps.count; number++)
		TRY(blame_site(blame, section, number * SASS_INSTRUCTION_SIZE, &site));
	return NULL;
}
