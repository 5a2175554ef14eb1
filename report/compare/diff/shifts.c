#include "report/compare/diff/shifts.h"

#include <inttypes.h>
#include <math.h>

#include "report/analysis/blame/line_costs.h"
#include "report/compare/diff/line_map.h"

/* Samples are not independent draws, so a share must also move by this much. */
#define SMALLEST_SHIFT 0.02
/* A line's cost has the noise of its kernel's, so it must move by this part of itself too. */
#define SMALLEST_RELATIVE_SHIFT 0.05

enum {
	LONGEST_SOURCE = 200
};

struct finder {
	struct diff *diff;
	struct table maps; /* from a path of BEFORE to its line_map */
};

static void finder_deinit(struct finder *finder)
{
	table_each(line_map, map, &finder->maps)
		vec_free(map);
	table_deinit(&finder->maps);
}

/* The file's text as it was built, or NULL. The build may have moved to another folder. */
static const struct source_file *source_of(const struct diff *diff, enum side side,
					   const char *path)
{
	const struct table *sources = &diff->runs[side].run.profile.sources;
	const struct source_file *found = table_find(sources, path, strlen(path));
	if (found)
		return found->changed ? NULL : found;
	size_t count = 0;
	table_each(struct source_file, source, sources) {
		if (strcmp(path_base(table_key(source)), path_base(path)) == 0 && !count++)
			found = source;
	}
	return count == 1 && !found->changed ? found : NULL;
}

/* The number that a line of BEFORE has in AFTER, or 0. */
static struct error *follow_line(struct finder *finder, const char *path, uint32_t *line)
{
	bool added;
	line_map *map = table_put(&finder->maps, path, strlen(path), sizeof(*map), &added);
	TRY_ALLOC(map);
	if (added) {
		const struct source_file *then = source_of(finder->diff, BEFORE, path),
					 *now = source_of(finder->diff, AFTER, path);
		if (then && now)
			TRY(line_map_make(then, now, map));
	}
	*line = line_map_follow(map, *line);
	return NULL;
}

static struct error *count(struct finder *finder, struct table *shifts, struct shift place,
			   enum side side, uint64_t samples)
{
	struct shift *shift =
		table_put(shifts, place.name, strlen(place.name), sizeof(*shift), NULL);
	TRY_ALLOC(shift);
	if (!shift->name)
		TRY_ALLOC(shift->name = table_intern(&finder->diff->names, place.name));
	shift->file = place.file;
	shift->line = place.line;
	shift->samples[side] += (double)samples;
	return NULL;
}

/* Code without lines goes by its function's name, unless that is the kernel. */
static struct error *count_line(struct finder *finder, struct table *lines, enum side side,
				const struct kernel *kernel, const struct line_cost *cost)
{
	const struct frame *frame = cost->frame;
	struct shift place = { .line = frame->line };
	char name[320];
	if (place.line) {
		if (side == BEFORE)
			TRY(follow_line(finder, frame->file, &place.line));
		snprintf(name, sizeof(name), "%.255s:%" PRIu32 "%s", path_base(frame->file),
			 place.line ?: frame->line, place.line ? "" : " (removed)");
		place.name = name;
		place.file = frame->file;
	} else {
		TRY_ALLOC(place.name = strcmp(frame->name, kernel->name) != 0
					       ? table_intern(&finder->diff->names, frame->name)
					       : "[no line]");
	}
	return count(finder, lines, place, side, cost->waited);
}

static struct error *count_kernel(struct finder *finder, const struct kernel *kernel,
				  enum side side, struct table *lines, struct table *stalls)
{
	struct profile *profile = &finder->diff->runs[side].run.profile;
	CLEANUP(blame_deinit) struct blame blame;
	TRY(blame_init_waits(&blame, profile, kernel, false));
	AUTO_VEC line_costs costs = { 0 };
	TRY(line_costs_find(&blame, OWN_LINES, &costs));
	vec_each(cost, &costs)
		TRY(count_line(finder, lines, side, kernel, cost));
	const struct table *names = &profile->stalls;
	table_each(struct instruction, instruction, &kernel->instructions) {
		vec_each(stall, &instruction->stalls)
			TRY(count(finder, stalls,
				  (struct shift){ table_key(table_at(names, stall->stall)) }, side,
				  stall->samples));
	}
	return NULL;
}

static struct error *quote_source(struct diff *diff, struct shift *shift)
{
	const struct source_file *source = source_of(diff, AFTER, shift->file);
	const char *at = source ? source->text : NULL;
	for (uint32_t line = 1; at && line < shift->line; line++) {
		at = memchr(at, '\n', source->size - (size_t)(at - source->text));
		at += at != NULL;
	}
	if (!at)
		return NULL;
	at += strspn(at, " \t");
	TRY_ALLOC(shift->source = arena_copy(&diff->names.arena, at,
					     MIN(strcspn(at, "\r\n"), LONGEST_SOURCE)));
	return NULL;
}

static int by_change(const void *a, const void *b)
{
	const struct shift *left = a, *right = b;
	return COMPARE(fabs(right->change), fabs(left->change))
		       ?: COMPARE(right->share[AFTER], left->share[AFTER])
		       ?: strcmp(left->name, right->name);
}

struct scales {
	double totals[SIDES], quantile;
};

/* What a change must exceed, as a part of the kernel before, if its cost went by `ratio`. */
static double noise_of(const struct shift *shift, const struct scales *scales, double ratio)
{
	const double *totals = scales->totals;
	double both =
		(shift->samples[BEFORE] + shift->samples[AFTER]) / (totals[BEFORE] + totals[AFTER]);
	double error =
		sqrt(both * (1 - both) * (1 / totals[BEFORE] + ratio * ratio / totals[AFTER]));
	return hypot(scales->quantile * error, SMALLEST_SHIFT);
}

static double cost_change(const struct shift *shift, double ratio)
{
	return shift->share[AFTER] * ratio - shift->share[BEFORE];
}

/* When one gets cheaper, the shares of all the others grow. So its cost must have moved too. */
static bool has_moved(const struct shift *shift, const struct scales *scales, double ratio)
{
	return fabs(change_agreed(cost_change(shift, 1), cost_change(shift, ratio))) >
	       noise_of(shift, scales, 1);
}

static bool has_other_cost(const struct shift *shift, const struct scales *scales, double ratio)
{
	return fabs(cost_change(shift, ratio)) >
	       fmax(noise_of(shift, scales, ratio), SMALLEST_RELATIVE_SHIFT * shift->share[BEFORE]);
}

/* A cost is a share times the cost of the kernel. */
static struct error *weigh(struct diff *diff, const struct diff_kernel *kernel,
			   const struct table *shifts, shift_list *ret)
{
	struct scales scales = { { 0, 0 }, 0 };
	double *totals = scales.totals;
	table_each(struct shift, shift, shifts) {
		totals[BEFORE] += shift->samples[BEFORE];
		totals[AFTER] += shift->samples[AFTER];
	}
	if (totals[BEFORE] <= 0 || totals[AFTER] <= 0)
		return NULL;
	double ratio = diff->basis == SAMPLES_ALONE
			       ? totals[AFTER] / (totals[BEFORE] * diff->scale[BEFORE])
			       : kernel->ratio ?: 1;
	scales.quantile = noise_quantile(
		FALSE_ALARM_BUDGET / (double)(table_count(shifts) * table_count(&diff->kernels)),
		totals[BEFORE] + totals[AFTER]);
	/* Samples alone also grow with the work, which leaves every share as it was. */
	bool is_of_code = diff->basis != SAMPLES_ALONE;
	table_each(struct shift, shift, shifts) {
		for (enum side side = 0; side < SIDES; side++)
			shift->share[side] = shift->samples[side] / totals[side];
		is_of_code |= has_moved(shift, &scales, ratio);
	}
	table_each(struct shift, shift, shifts) {
		if (shift->file ? is_of_code && has_other_cost(shift, &scales, ratio)
				: has_moved(shift, &scales, ratio))
			shift->change = cost_change(shift, ratio);
		if (shift->change != 0 && shift->line)
			TRY(quote_source(diff, shift));
		TRY(vec_add(ret, *shift));
	}
	vec_sort(ret, by_change);
	return NULL;
}

struct error *shifts_find(struct diff *diff)
{
	CLEANUP(finder_deinit) struct finder finder = { diff };
	table_each(struct diff_kernel, kernel, &diff->kernels) {
		if (!kernel->sources[BEFORE].count || !kernel->sources[AFTER].count)
			continue;
		CLEANUP(table_deinit) struct table lines = { 0 }, stalls = { 0 };
		for (enum side side = 0; side < SIDES; side++) {
			vec_each(source, &kernel->sources[side])
				TRY(count_kernel(&finder, *source, side, &lines, &stalls));
		}
		TRY(weigh(diff, kernel, &lines, &kernel->lines));
		TRY(weigh(diff, kernel, &stalls, &kernel->stalls));
	}
	return NULL;
}
