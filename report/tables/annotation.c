/* What the forms of an annotation share. */
#include "report/tables/annotation.h"

#include "symbolize/join/own_code.h"

static int by_larger_view(const void *a, const void *b)
{
	const struct own_line *left = a, *right = b;
	return COMPARE(MAX(right->blamed, right->waited), MAX(left->blamed, left->waited)) ?: COMPARE(right->blamed, left->blamed) ?: COMPARE(left->frame->line, right->frame->line) ?: strcmp(left->frame->file, right->frame->file);
}

static struct error *add_to_line(struct table *lines, const struct frame *frame,
				 const struct site *site)
{
	uintptr_t key[] = { (uintptr_t)frame->file, frame->line };
	struct own_line *line = table_put(lines, key, sizeof(key), sizeof(*line), NULL);
	TRY_ALLOC(line);
	/* A recursion passes one line several times. */
	if (line->last_site == site)
		return NULL;
	line->last_site = site;
	line->frame = frame;
	line->waited += site->waited.samples;
	line->blamed += site->blamed;
	line->is_waited_estimated |= site->waited.samples && site->waited.estimated;
	line->is_blame_estimated |= site_blame_is_estimate(site);
	return NULL;
}

struct error *annotation_own_lines(const struct blame *blame, enum line_role role, own_lines *ret)
{
	CLEANUP(table_deinit) struct table lines = { 0 };
	table_each(struct site, site, &blame->sites) {
		if (!site->blamed && !site->waited.samples)
			continue;
		const struct path *path = site->waited.path;
		size_t own = path_own_index(path);
		if (role == OWN_LINES && path->frames[own]->line)
			TRY(add_to_line(&lines, path->frames[own], site));
		for (size_t i = 0; role == CALLING_LINES && i < own; i++) {
			if (path->frames[i]->line && path->frames[i]->owner == OWNER_USER)
				TRY(add_to_line(&lines, path->frames[i], site));
		}
	}
	table_each(struct own_line, line, &lines)
		TRY(vec_add(ret, *line));
	vec_sort(ret, by_larger_view);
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
