#include "report/analysis/blame/line_costs.h"

#include "symbolize/join/own_code.h"

struct line_cost line_cost_of(const struct site *site)
{
	return (struct line_cost){ NULL, site->waited.samples, site->blamed, site->waited.estimated,
				   site_blame_is_estimate(site) };
}

void line_cost_add(struct line_cost *sum, const struct line_cost *part)
{
	sum->waited += part->waited;
	sum->blamed += part->blamed;
	sum->is_waited_estimated |= part->waited && part->is_waited_estimated;
	sum->is_blame_estimated |= part->blamed && part->is_blame_estimated;
}

static bool is_same_line(const struct frame *a, const struct frame *b)
{
	return a->file == b->file && a->line == b->line;
}

static struct error *add_to_line(struct table *lines, const struct frame *frame,
				 const struct line_cost *part)
{
	uintptr_t key[] = { (uintptr_t)(frame->line ? frame->file : frame->name), frame->line };
	struct line_cost *line = table_put(lines, key, sizeof(key), sizeof(*line), NULL);
	TRY_ALLOC(line);
	line->frame = frame;
	line_cost_add(line, part);
	return NULL;
}

static struct error *add_to_path(struct table *lines, enum line_role role, const struct path *path,
				 const struct line_cost *part)
{
	if (!part->waited && !part->blamed)
		return NULL;
	size_t own = path_own_index(path);
	if (role == OWN_LINES)
		return add_to_line(lines, path->frames[own], part);
	for (size_t i = 0; i < own; i++) {
		const struct frame *frame = path->frames[i];
		/* A recursion passes one line several times. */
		size_t first = 0;
		while (!is_same_line(path->frames[first], frame))
			first++;
		if (first == i && frame->line && frame->owner == OWNER_USER)
			TRY(add_to_line(lines, frame, part));
	}
	return NULL;
}

static struct error *add_routine(struct table *lines, enum line_role role,
				 const struct routine *routine, const struct line_cost *cost)
{
	size_t count = routine->calls.count;
	AUTO_FREE uint64_t *waited = routine_split(routine, cost->waited);
	AUTO_FREE uint64_t *blamed = routine_split(routine, cost->blamed);
	TRY_ALLOC(waited && blamed);
	for (size_t i = 0; i < count; i++) {
		const struct path *path = routine->calls.items[i]->waited.path;
		TRY(add_to_path(
			lines, role, path_own_frame(path)->line ? path : routine->path,
			&(struct line_cost){ NULL, waited[i], blamed[i],
					     cost->is_waited_estimated || routine->is_shared,
					     cost->is_blame_estimated || routine->is_shared }));
	}
	return NULL;
}

static int by_larger_view(const void *a, const void *b)
{
	const struct line_cost *left = a, *right = b;
	int order = COMPARE(MAX(right->blamed, right->waited), MAX(left->blamed, left->waited))
			    ?: COMPARE(right->blamed, left->blamed);
	order = order ?: COMPARE(left->frame->line, right->frame->line);
	return order ?: strcmp(left->frame->file, right->frame->file)
			       ?: strcmp(left->frame->name, right->frame->name);
}

struct error *line_costs_find(const struct blame *blame, enum line_role role, line_costs *ret)
{
	CLEANUP(table_deinit) struct table lines = { 0 };
	AUTO_FREE struct line_cost *in_routines =
		calloc(table_count(&blame->routines) + 1, sizeof(*in_routines));
	TRY_ALLOC(in_routines);
	table_each(struct site, site, &blame->sites) {
		struct line_cost cost = line_cost_of(site);
		if (site->routine)
			line_cost_add(&in_routines[table_index(site->routine)], &cost);
		else
			TRY(add_to_path(&lines, role, site->waited.path, &cost));
	}
	table_each(struct routine, routine, &blame->routines) {
		if (routine->calls.count)
			TRY(add_routine(&lines, role, routine, &in_routines[table_index(routine)]));
	}
	table_each(struct line_cost, line, &lines)
		TRY(vec_add(ret, *line));
	vec_sort(ret, by_larger_view);
	return NULL;
}
