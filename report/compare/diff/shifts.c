#include "report/compare/diff/shifts.h"

#include <inttypes.h>
#include <math.h>

#include "report/compare/diff/line_map.h"

/* Samples are not independent draws, so a share must also move by this much. */
#define SMALLEST_SHIFT 0.02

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

/* Code without lines, such as the compiler's division, goes by its function's name. */
static struct error *count_line(struct finder *finder, struct table *lines, enum side side,
				const struct instruction *instruction)
{
	const struct frame *frame = instruction->path->frames[instruction->path->depth - 1];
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
		TRY_ALLOC(place.name = instruction->path->depth > 1
					       ? table_intern(&finder->diff->names, frame->name)
					       : "[no line]");
	}
	return count(finder, lines, place, side, instruction->samples);
}

static struct error *count_kernel(struct finder *finder, const struct kernel *kernel,
				  enum side side, struct table *lines, struct table *stalls)
{
	const struct table *names = &finder->diff->runs[side].run.profile.stalls;
	table_each(struct instruction, instruction, &kernel->instructions) {
		TRY(count_line(finder, lines, side, instruction));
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

/*
 * When one line gets cheaper, the shares of all the others grow. So a shift counts only as far as
 * the cost, which is the share times that of the kernel, moved with it.
 */
static struct error *weigh(struct diff *diff, const struct diff_kernel *kernel,
			   const struct table *shifts, shift_list *ret)
{
	double totals[SIDES] = { 0, 0 };
	table_each(struct shift, shift, shifts) {
		totals[BEFORE] += shift->samples[BEFORE];
		totals[AFTER] += shift->samples[AFTER];
	}
	if (totals[BEFORE] <= 0 || totals[AFTER] <= 0)
		return NULL;
	double ratio = diff->basis == SAMPLES_ALONE
			       ? totals[AFTER] / (totals[BEFORE] * diff->scale[BEFORE])
			       : kernel->ratio ?: 1;
	double quantile = noise_quantile(
		FALSE_ALARM_BUDGET / (double)(table_count(shifts) * table_count(&diff->kernels)),
		totals[BEFORE] + totals[AFTER]);
	table_each(struct shift, shift, shifts) {
		double *share = shift->share;
		for (enum side side = 0; side < SIDES; side++)
			share[side] = shift->samples[side] / totals[side];
		double both = (shift->samples[BEFORE] + shift->samples[AFTER]) /
			      (totals[BEFORE] + totals[AFTER]);
		double error = sqrt(both * (1 - both) * (1 / totals[BEFORE] + 1 / totals[AFTER]));
		double cost = share[AFTER] * ratio - share[BEFORE];
		if (fabs(change_agreed(share[AFTER] - share[BEFORE], cost)) >
		    hypot(quantile * error, SMALLEST_SHIFT))
			shift->change = diff->basis == SAMPLES_ALONE
						? change_agreed(share[AFTER] - share[BEFORE], cost)
						: cost;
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
