#include "report/compare/diff/step_diff.h"

#include <inttypes.h>
#include <math.h>

/* Of a false alarm. Half of those are savings, so that one in 400 at most can trip the gate. */
#define STEP_CHANCE 0.005
/* Of the step's change: what a row must make to be listed, and a layer to stand apart. */
#define LEAST_LISTED 0.05
#define LEAST_OF_A_LAYER 0.25

enum {
	MOST_LISTED = 5
};

static double change_ns(const struct step_diff *step)
{
	return step->sides[AFTER].mean.value - step->sides[BEFORE].mean.value;
}

/* What rows are measured against. They may have moved much although the step has not. */
static double scale_ns(const struct step_diff *step)
{
	return fmax(fabs(change_ns(step)), LARGE_CHANGE * step->sides[BEFORE].mean.value);
}

/*
 * A slowdown often brings its own noise, as a loader's stalls do, and must not hide behind that.
 * Gives the change from which every slice of one run is much slower than every slice of the other,
 * or infinity if the slices are so few that chance could order them so (Mann and Whitney).
 */
static double margin_of_extremes(const struct step_timing *fast, const struct step_timing *slow)
{
	double chance = 2 * exp(lgamma(fast->slices + 1) + lgamma(slow->slices + 1) -
				lgamma(fast->slices + slow->slices + 1));
	return chance > STEP_CHANCE
		       ? INFINITY
		       : log(fast->slowest_ns / fast->mean.value) +
				 log(slow->mean.value / slow->fastest_ns) + log1p(LARGE_CHANGE);
}

static enum verdict judge(struct step_diff *step)
{
	const struct step_timing *then = &step->sides[BEFORE], *now = &step->sides[AFTER];
	step->ratio = now->mean.value / then->mean.value;
	step->doubt = noise_margin(then->mean, now->mean, DOUBT_CHANCE);
	step->margin = fmin(noise_with_floor(noise_margin(then->mean, now->mean, STEP_CHANCE), 0),
			    step->ratio > 1 ? margin_of_extremes(then, now)
					    : margin_of_extremes(now, then));
	step->waits_for_requests = !then->is_optimizers && !now->is_optimizers &&
				   fmax(then->waiting_ns / then->mean.value,
					now->waiting_ns / now->mean.value) > NOISE_FLOOR;
	if (!step_timings_agree(then, now))
		return VERDICT_RESIZED;
	double change = log(step->ratio);
	if (fabs(change) <= step->margin && !noise_hides_much(change, step->doubt))
		return VERDICT_SAME;
	if (fabs(change) <= step->margin)
		return step->waits_for_requests ? VERDICT_LOAD : VERDICT_UNCLEAR;
	if (step->waits_for_requests &&
	    (now->waiting_ns - then->waiting_ns) / change_ns(step) > 0.5)
		return VERDICT_LOAD;
	return change > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
}

static struct error *list_parts(struct step_diff *step)
{
	for (enum step_part part = 0; part < STEP_PARTS; part++) {
		struct step_row row = { step_part_names[part], "", 0, part };
		for (enum side side = 0; side < SIDES; side++) {
			row.ns[side] = step_part_ns(&step->sides[side].parts, part);
			row.is_estimate |= step->sides[side].is_estimate;
		}
		if (row.ns[BEFORE] > 0 || row.ns[AFTER] > 0)
			TRY(vec_add(&step->breakdowns[BREAKDOWN_PARTS], row));
	}
	return NULL;
}

/* One GPU of a run's step. */
struct member {
	const char *name; /* interned */
	const step_amounts *amounts;
	double ns, own_ns; /* its step, and that without communication */
};

typedef VEC(struct member) members;

static int by_own_time(const void *a, const void *b)
{
	return COMPARE(((const struct member *)a)->own_ns, ((const struct member *)b)->own_ns);
}

/* The fastest first. */
static struct error *find_members(const struct step_diff *step, enum side side,
				  const struct run *run, struct table *names, members *ret)
{
	for (size_t i = 0; i < run->steps.gpus.count; i++) {
		const struct gpu_steps *gpu = &run->steps.gpus.items[i];
		if (!step_timing_includes(&step->sides[side], gpu))
			continue;
		const struct recording *recording = &run->recordings.items[gpu->recording];
		char name[32];
		if (gpu->rank >= 0)
			snprintf(name, sizeof(name), "rank %" PRId64, gpu->rank);
		else
			snprintf(name, sizeof(name), "%.12s",
				 recording_row(recording, gpu, gpu->gpu_id)->uuid);
		double own_ns = gpu->mean.ns - gpu->mean.communication_ns;
		struct member member = { table_intern(names, name),
					 &step->costs.gpus[side].items[i],
					 step->without_communication ? own_ns : gpu->mean.ns,
					 own_ns };
		TRY_ALLOC(member.name);
		TRY(vec_add(ret, member));
	}
	vec_sort(ret, by_own_time);
	return NULL;
}

static struct error *add_to_row(struct table *rows, const char *name, enum side side, double ns)
{
	struct step_row *row = table_put(rows, &name, sizeof(name), sizeof(*row), NULL);
	TRY_ALLOC(row);
	*row = (struct step_row){ name, "", 0, STEP_PARTS, { row->ns[BEFORE], row->ns[AFTER] } };
	row->ns[side] += ns;
	return NULL;
}

static const char every_rank[] = "[every rank]", collectives[] = "[communication]";

/*
 * A step is what the median rank does by itself, what later ranks add to that, and the rest. Ranks
 * that keep in step wait for the last, and each stretch of that wait is shared by those still at
 * work.
 */
static struct error *divide_among_ranks(const struct step_timing *step, enum side side,
					const members *gpus, struct table *rows)
{
	if (!gpus->count)
		return NULL;
	size_t median = (gpus->count - 1) / 2;
	double usual = gpus->items[median].own_ns, added = 0, rest = step->mean.value - usual;
	TRY(add_to_row(rows, every_rank, side, usual));
	for (size_t i = 0; i < gpus->count; i++) {
		const struct member *gpu = &gpus->items[i];
		if (!step->communicates)
			added = (gpu->own_ns - usual) / (double)gpus->count;
		else if (i > median)
			added += (gpu->own_ns - gpu[-1].own_ns) / (double)(gpus->count - i);
		TRY(add_to_row(rows, gpu->name, side, added));
		rest -= added;
	}
	return add_to_row(rows, step->communicates ? collectives : every_rank, side, rest);
}

static bool has_member(const members *gpus, const char *name)
{
	vec_each(gpu, gpus) {
		if (gpu->name == name)
			return true;
	}
	return false;
}

static struct error *list_ranks(struct step_diff *step, const members gpus[SIDES])
{
	if (step->without_communication || gpus[BEFORE].count + gpus[AFTER].count == 2)
		return NULL;
	CLEANUP(table_deinit) struct table rows = { 0 };
	for (enum side side = 0; side < SIDES; side++)
		TRY(divide_among_ranks(&step->sides[side], side, &gpus[side], &rows));
	double most = 0.5;
	table_each(struct step_row, row, &rows) {
		row->is_estimate =
			step->sides[BEFORE].is_estimate || step->sides[AFTER].is_estimate;
		TRY(vec_add(&step->breakdowns[BREAKDOWN_RANKS], *row));
		if (verdict_is_significant(step->verdict) && step->sides[AFTER].communicates &&
		    step_row_change(row) / change_ns(step) > most &&
		    has_member(&gpus[BEFORE], row->name) && has_member(&gpus[AFTER], row->name)) {
			most = step_row_change(row) / change_ns(step);
			step->late_rank = row->name;
		}
	}
	return NULL;
}

/* `rows` has one for each item. They are scaled to the job's step, which a rank's nearly is. */
static void sum_members(const struct step_diff *step, enum side side, const members *gpus,
			struct step_row *rows)
{
	double whole = 0;
	vec_each(gpu, gpus)
		whole += !step->late_rank || gpu->name == step->late_rank ? gpu->ns : 0;
	vec_each(gpu, gpus) {
		if (step->late_rank && gpu->name != step->late_rank)
			continue;
		for (size_t i = 0; i < gpu->amounts->count; i++)
			rows[i].ns[side] += gpu->amounts->items[i] * step->sides[side].mean.value /
					    fmax(whole, 1);
	}
}

/* A model's name comes first only if there are several, which may have modules of one name. */
static const char *module_name(const struct step_diff *step, const struct label_node *node,
			       struct table *names)
{
	table_each(struct label_node, other, &step->costs.modules.nodes) {
		if (node->parent && !other->parent && !other->is_rest &&
		    strcmp(other->name, node->root->name) != 0) {
			char name[512];
			snprintf(name, sizeof(name), "%.200s: %.300s", node->root->name,
				 node->name);
			return table_intern(names, name);
		}
	}
	return table_intern(names, node->name);
}

/* Layers that changed alike would each be too small to list, so they share a row. */
static struct error *list_modules(struct step_diff *step, const struct step_row *rows,
				  struct table *names)
{
	if (!label_tree_has_labels(&step->costs.modules))
		return NULL;
	TRY(label_tree_finish(&step->costs.modules));
	CLEANUP(table_deinit) struct table merged = { 0 };
	bool is_estimate = false;
	table_each(struct step_item, item, &step->costs.items) {
		if (item->key.breakdown != BREAKDOWN_MODULES)
			continue;
		const struct step_row *row = &rows[table_index(item)];
		const struct label_node *node = item->key.module;
		if (node && fabs(step_row_change(row)) < LEAST_OF_A_LAYER * scale_ns(step))
			node = node->merged;
		const char *name = node ? module_name(step, node, names) : row->name;
		TRY_ALLOC(name);
		for (enum side side = 0; side < SIDES; side++)
			TRY(add_to_row(&merged, name, side, row->ns[side]));
		is_estimate |= row->is_estimate;
	}
	table_each(struct step_row, row, &merged) {
		row->is_estimate = is_estimate;
		TRY(vec_add(&step->breakdowns[BREAKDOWN_MODULES], *row));
	}
	return NULL;
}

static struct error *list_items(struct step_diff *step, const members gpus[SIDES],
				struct table *names)
{
	AUTO_FREE struct step_row *rows =
		calloc(table_count(&step->costs.items) + 1, sizeof(*rows));
	TRY_ALLOC(rows);
	for (enum side side = 0; side < SIDES; side++)
		sum_members(step, side, &gpus[side], rows);
	table_each(struct step_item, item, &step->costs.items) {
		struct step_row *row = &rows[table_index(item)];
		row->name = item->key.name;
		row->file = item->key.file;
		row->line = item->line[AFTER] ?: item->line[BEFORE];
		row->part = item->key.part;
		row->is_estimate = item->is_estimate || step->sides[BEFORE].is_estimate ||
				   step->sides[AFTER].is_estimate;
		if (item->key.breakdown != BREAKDOWN_MODULES)
			TRY(vec_add(&step->breakdowns[item->key.breakdown], *row));
	}
	return list_modules(step, rows, names);
}

static int by_growth(const void *a, const void *b)
{
	const struct step_row *left = a, *right = b;
	return COMPARE(step_row_change(right), step_row_change(left))
		       ?: strcmp(left->name, right->name)
		       ?: COMPARE(left->part, right->part);
}

static int by_saving(const void *a, const void *b)
{
	return by_growth(b, a);
}

static int by_size_of_change(const void *a, const void *b)
{
	return COMPARE(fabs(step_row_change(b)), fabs(step_row_change(a))) ?: by_growth(a, b);
}

static void find_cause(struct step_diff *step)
{
	double sign = change_ns(step) < 0 ? -1 : 1, sums[STEP_PARTS] = { 0 };
	vec_each(row, &step->breakdowns[BREAKDOWN_KERNELS])
		sums[row->part] += sign * step_row_change(row);
	enum step_part largest = 0;
	for (enum step_part part = 0; part < STEP_PARTS; part++)
		largest = sums[part] > sums[largest] ? part : largest;
	vec_each(row,
		 &step->breakdowns[largest == PART_IDLE ? BREAKDOWN_CALLERS : BREAKDOWN_KERNELS]) {
		if (row->part == largest &&
		    sign * step_row_change(row) > sign * step_row_change(&step->cause))
			step->cause = *row;
	}
}

static struct error *shorten(const struct step_diff *step, step_rows *rows)
{
	vec_sort(rows, by_size_of_change);
	size_t listed = 0;
	while (listed < MIN(rows->count, MOST_LISTED) &&
	       fabs(step_row_change(&rows->items[listed])) >= LEAST_LISTED * scale_ns(step))
		listed++;
	struct step_row rest = { "[the rest]", "", 0, STEP_PARTS };
	for (size_t i = listed; i < rows->count; i++) {
		for (enum side side = 0; side < SIDES; side++)
			rest.ns[side] += rows->items[i].ns[side];
		rest.is_estimate |= rows->items[i].is_estimate;
	}
	rows->count = listed;
	vec_sort(rows, step->verdict == VERDICT_FASTER ? by_saving : by_growth);
	return rest.ns[BEFORE] != 0 || rest.ns[AFTER] != 0 ? vec_add(rows, rest) : NULL;
}

struct error *step_diff_compare(struct step_diff *step, const struct timings runs[SIDES],
				struct table *names)
{
	for (enum side side = 0; side < SIDES; side++)
		TRY(step_timing_init(&step->sides[side], &runs[side].run,
				     step->without_communication, names));
	step->is_compared = step->sides[BEFORE].count && step->sides[AFTER].count;
	if (!step->is_compared)
		return NULL;
	step->verdict = judge(step);
	if (!step->sides[BEFORE].has_parts || !step->sides[AFTER].has_parts)
		return NULL;
	AUTO_VEC members then = { 0 }, now = { 0 };
	TRY(find_members(step, BEFORE, &runs[BEFORE].run, names, &then));
	TRY(find_members(step, AFTER, &runs[AFTER].run, names, &now));
	const members gpus[SIDES] = { then, now };
	TRY(list_parts(step));
	TRY(list_ranks(step, gpus));
	TRY(list_items(step, gpus, names));
	find_cause(step);
	for (enum breakdown breakdown = BREAKDOWN_RANKS; breakdown < BREAKDOWNS; breakdown++)
		TRY(shorten(step, &step->breakdowns[breakdown]));
	return NULL;
}

void step_diff_deinit(struct step_diff *step)
{
	for (enum side side = 0; side < SIDES; side++)
		step_timing_deinit(&step->sides[side]);
	for (enum breakdown breakdown = 0; breakdown < BREAKDOWNS; breakdown++)
		vec_free(&step->breakdowns[breakdown]);
	step_costs_deinit(&step->costs);
}
