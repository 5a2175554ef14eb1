#include "report/analysis/blame/blame.h"

#include "cubin/opcode.h"
#include "symbolize/join/apportion.h"
#include "symbolize/join/device_frames.h"
#include "symbolize/join/own_code.h"

/* What a block without an issuing sample counts as, in such samples for each instruction. */
#define FREQUENCY_IF_SAMPLED 0.05
#define FREQUENCY_IF_NOT_SAMPLED 0.005

enum {
	/* Of routines that call each other. The compiler's go two deep, but a cubin is not trusted.
	 */
	DEEPEST_ROUTINE = 8
};

static const char *const wait_names[] = {
	[WAIT_LONG_SCOREBOARD] = "long_scoreboard",
	[WAIT_SHORT_SCOREBOARD] = "short_scoreboard",
	[WAIT_BARRIER] = "barrier",
	[WAIT_FENCE] = "membar",
};

static const char *stall_name(const struct blame *blame, uint32_t stall)
{
	return table_key(table_at(&blame->profile->stalls, stall));
}

static bool has_code_at(const struct blame_section *section, uint64_t offset)
{
	return offset % SASS_INSTRUCTION_SIZE == 0 &&
	       offset / SASS_INSTRUCTION_SIZE < section->flow.steps.count;
}

static struct error *put_section(struct blame *blame, const struct instruction *instruction,
				 struct blame_section **ret)
{
	const void *key[] = { instruction->code, instruction->code
							 ? (const void *)instruction->owner
							 : instruction->function };
	struct blame_section *section = *ret =
		table_put(&blame->sections, key, sizeof(key), sizeof(*section), NULL);
	TRY_ALLOC(section);
	if (section->example)
		return NULL;
	section->example = instruction;
	return instruction->code
		       ? flow_init(&section->flow, &instruction->code->cubin, instruction->owner)
		       : NULL;
}

/* Gives NULL if the kernel has no samples in the section of `owner`. */
static struct blame_section *section_of(const struct blame *blame, const struct device_code *code,
					const struct cubin_function *owner)
{
	const void *key[] = { code, owner };
	return table_find(&blame->sections, key, sizeof(key));
}

/* `sampled` is NULL for an instruction without samples. */
static struct error *put_site(struct blame *blame, struct blame_section *section, uint64_t offset,
			      const struct instruction *sampled, struct site **ret)
{
	uint64_t key[] = { table_index(section), offset };
	struct site *site = *ret = table_put(&blame->sites, key, sizeof(key), sizeof(*site), NULL);
	TRY_ALLOC(site);
	if (site->section)
		return NULL;
	site->section = section;
	TRY(vec_add(&section->sites, site));
	if (has_code_at(section, offset))
		site->unit = section->flow.steps.items[offset / SASS_INSTRUCTION_SIZE].control.unit;
	if (sampled) {
		site->waited = *sampled;
		site->waited.estimated |= blame->is_estimate;
		return NULL;
	}
	const struct instruction *like = section->example;
	site->waited = (struct instruction){ .function = like->function,
					     .code = like->code,
					     .owner = like->owner,
					     .kernel = like->kernel,
					     .offset = offset,
					     .opcode = "",
					     .path = like->path,
					     .estimated = like->estimated || blame->is_estimate };
	if (!like->code)
		return NULL;
	const uint8_t *bytes = cubin_instruction(&like->code->cubin, like->owner->section, offset);
	site->waited.opcode = sass_opcode_name(bytes, like->code->cubin.architecture) ?: "";
	return device_code_path(like->code, blame->profile, like->kernel, like->owner, offset,
				&site->waited.path);
}

struct error *blame_site(struct blame *blame, struct blame_section *section, uint64_t offset,
			 struct site **ret)
{
	return put_site(blame, section, offset, NULL, ret);
}

/* All instructions of a basic block run equally often, and issuing samples follow how often. */
static struct error *find_frequencies(const struct blame *blame, struct blame_section *section)
{
	const struct flow_step *steps = section->flow.steps.items;
	size_t count = section->flow.steps.count;
	AUTO_FREE struct {
		uint64_t issued, samples, length;
	} *blocks = calloc(count + 1, sizeof(*blocks));
	TRY_ALLOC(blocks);
	TRY_ALLOC(section->frequencies = calloc(count + 1, sizeof(double)));
	vec_each(site, &section->sites) {
		const struct instruction *waited = &(*site)->waited;
		if (!has_code_at(section, waited->offset))
			continue;
		uint32_t block = steps[waited->offset / SASS_INSTRUCTION_SIZE].block;
		blocks[block].samples += waited->samples;
		vec_each(stall, &waited->stalls)
			blocks[block].issued +=
				strcmp(stall_name(blame, stall->stall), "selected") == 0
					? stall->samples
					: 0;
	}
	for (size_t i = 0; i < count; i++)
		blocks[steps[i].block].length++;
	for (size_t i = 0; i < count; i++) {
		uint32_t block = steps[i].block;
		section->frequencies[i] =
			(double)blocks[block].issued / (double)blocks[block].length +
			(blocks[block].samples ? FREQUENCY_IF_SAMPLED : FREQUENCY_IF_NOT_SAMPLED);
	}
	return NULL;
}

static void routine_deinit(struct routine *routine)
{
	vec_free(&routine->calls);
	vec_free(&routine->weights);
}

static struct error *add_call(struct routine *routine, const struct site *call, double weight)
{
	for (size_t i = 0; i < routine->calls.count; i++) {
		if (routine->calls.items[i] == call) {
			routine->weights.items[i] += weight;
			return NULL;
		}
	}
	if (routine->calls.count) {
		const struct frame *line = path_own_frame(call->waited.path),
				   *first = path_own_frame(routine->calls.items[0]->waited.path);
		routine->is_shared |=
			!line->line || line->line != first->line || line->file != first->file;
	}
	TRY(vec_add(&routine->weights, weight));
	return vec_add(&routine->calls, call);
}

static struct error *find_routine(struct blame *blame, struct site *site, unsigned depth);

static struct error *find_calls(struct blame *blame, struct routine *routine,
				const struct device_code *code, const struct cubin_function *callee,
				unsigned depth)
{
	const struct cubin *cubin = &code->cubin;
	/* Until it is whole, a cycle of routines must find no calls in it. */
	CLEANUP(routine_deinit) struct routine found = { routine->path };
	double sum = 0;
	vec_each(call, &code->calls.by_callee) {
		if (call->callee != cubin_function_number(cubin, callee))
			continue;
		struct blame_section *section = section_of(
			blame, code, cubin_owner(cubin, &cubin->functions.items[call->caller]));
		if (!section || !has_code_at(section, call->offset))
			continue;
		struct site *site;
		TRY(blame_site(blame, section, call->offset, &site));
		TRY(find_routine(blame, site, depth + 1));
		double weight = section->frequencies[call->offset / SASS_INSTRUCTION_SIZE];
		const struct routine *outer = site->routine;
		for (size_t i = 0; outer && i < outer->calls.count; i++)
			TRY(add_call(&found, outer->calls.items[i],
				     weight * outer->weights.items[i]));
		if (!outer)
			TRY(add_call(&found, site, weight));
		sum += weight;
	}
	vec_each(weight, &found.weights)
		*weight /= sum;
	*routine = found;
	found = (struct routine){ 0 };
	return NULL;
}

static struct error *find_routine(struct blame *blame, struct site *site, unsigned depth)
{
	const struct instruction *at = &site->waited;
	if (!at->code || depth > DEEPEST_ROUTINE ||
	    !cubin_is_compiler_routine(at->path->frames[at->path->depth - 1]->name))
		return NULL;
	const struct cubin_function *callee =
		cubin_function_at(&at->code->cubin, at->owner, at->offset);
	struct routine *routine =
		table_put(&blame->routines, &callee, sizeof(void *), sizeof(*routine), NULL);
	TRY_ALLOC(routine);
	if (!routine->path) {
		routine->path = at->path;
		TRY(find_calls(blame, routine, at->code, callee, depth));
	}
	site->routine = routine->calls.count ? routine : NULL;
	return NULL;
}

static struct error *find_routines(struct blame *blame)
{
	table_each(struct site, site, &blame->sites)
		TRY(find_routine(blame, site, 0));
	return NULL;
}

uint64_t *routine_split(const struct routine *routine, uint64_t samples)
{
	uint64_t *parts = calloc(routine->calls.count, sizeof(*parts));
	if (parts)
		apportion(samples, routine->weights.items, routine->calls.count, parts);
	return parts;
}

static struct error *note_cause(struct site *waiter, struct site *cause, struct stall_count count)
{
	uint64_t samples = count.samples;
	struct wait_cause *known = NULL;
	vec_each(other, &waiter->causes)
		known = other->site == cause ? other : known;
	if (known)
		samples = known->samples += samples;
	if (samples > cause->main_waiter.samples)
		cause->main_waiter = (struct wait_cause){ waiter, samples, count.stall };
	return known ? NULL
		     : vec_add(&waiter->causes, (struct wait_cause){ cause, samples, count.stall });
}

static struct error *charge(struct site *waiter, struct site *cause, struct stall_count count)
{
	if (cause != waiter)
		TRY(note_cause(waiter, cause, count));
	cause->blamed += count.samples;
	return stall_counts_add(&cause->caused, count);
}

static struct error *split_among(struct blame *blame, struct site *waiter,
				 const flow_numbers *causes, struct stall_count count)
{
	size_t size = causes->count;
	AUTO_FREE double *weights = calloc(size, sizeof(*weights));
	AUTO_FREE uint64_t *parts = calloc(size, 3 * sizeof(*parts));
	TRY_ALLOC(weights && parts);
	uint64_t *left = parts + size, *not_issued = left + size;
	const struct flow *flow = &waiter->section->flow;
	bool are_unlike = false;
	for (size_t i = 0; i < size; i++) {
		weights[i] = waiter->section->frequencies[causes->items[i]];
		are_unlike |= flow->steps.items[causes->items[i]].control.unit !=
			      flow->steps.items[causes->items[0]].control.unit;
	}
	apportion(count.samples, weights, size, parts);
	memcpy(left, parts, size * sizeof(*parts));
	apportion_from(MIN(count.not_issued, count.samples), left, size, not_issued);
	for (size_t i = 0; i < size; i++) {
		if (!parts[i])
			continue;
		struct site *cause;
		TRY(blame_site(blame, waiter->section,
			       (uint64_t)causes->items[i] * SASS_INSTRUCTION_SIZE, &cause));
		cause->is_blame_estimated |= size > 1 || flow->was_cut_short;
		cause->has_unlike_rival |= are_unlike;
		TRY(charge(waiter, cause,
			   (struct stall_count){ count.stall, parts[i], not_issued[i] }));
	}
	return NULL;
}

/* Gives the number of kinds for a stall that is none of them. */
static enum flow_wait wait_of(const char *stall)
{
	enum flow_wait wait = 0;
	while (wait < ARRAY_SIZE(wait_names) && strcmp(wait_names[wait], stall) != 0)
		wait++;
	return wait;
}

bool blame_traces(const char *stall)
{
	return wait_of(stall) < ARRAY_SIZE(wait_names);
}

static struct error *blame_stall(struct blame *blame, struct site *waiter, struct stall_count count)
{
	enum flow_wait wait = wait_of(stall_name(blame, count.stall));
	if (wait == ARRAY_SIZE(wait_names) || !count.samples)
		return charge(waiter, waiter, count);
	uint64_t offset = waiter->waited.offset;
	AUTO_VEC flow_numbers causes = { 0 };
	if (has_code_at(waiter->section, offset))
		TRY(flow_causes(&waiter->section->flow, (uint32_t)(offset / SASS_INSTRUCTION_SIZE),
				wait, &causes));
	if (causes.count)
		return split_among(blame, waiter, &causes, count);
	/* Even without the code, a barrier is nearly always the instruction before. */
	if (wait == WAIT_BARRIER && !waiter->waited.code && offset >= SASS_INSTRUCTION_SIZE) {
		struct site *before;
		TRY(blame_site(blame, waiter->section, offset - SASS_INSTRUCTION_SIZE, &before));
		before->is_blame_estimated = true;
		return charge(waiter, before, count);
	}
	waiter->is_untraced |= wait == WAIT_LONG_SCOREBOARD || wait == WAIT_SHORT_SCOREBOARD;
	return charge(waiter, waiter, count);
}

static int by_samples(const void *a, const void *b)
{
	const struct wait_cause *left = a, *right = b;
	return COMPARE(right->samples, left->samples)
		       ?: COMPARE(left->site->waited.offset, right->site->waited.offset);
}

struct error *blame_init_waits(struct blame *blame, struct profile *profile,
			       const struct kernel *kernel, bool is_estimate)
{
	*blame = (struct blame){ profile, kernel, is_estimate };
	table_each(struct instruction, instruction, &kernel->instructions) {
		if (!instruction->samples)
			continue;
		struct blame_section *section;
		struct site *site;
		TRY(put_section(blame, instruction, &section));
		TRY(put_site(blame, section, instruction->offset, instruction, &site));
		section->samples += instruction->samples;
	}
	table_each(struct blame_section, section, &blame->sections)
		TRY(find_frequencies(blame, section));
	return find_routines(blame);
}

struct error *blame_init(struct blame *blame, struct profile *profile, const struct kernel *kernel,
			 bool is_estimate)
{
	TRY(blame_init_waits(blame, profile, kernel, is_estimate));
	table_each(struct site, site, &blame->sites) {
		vec_each(count, &site->waited.stalls)
			TRY(blame_stall(blame, site, *count));
		vec_sort(&site->causes, by_samples);
	}
	/* For the causes that have no samples of their own. */
	return find_routines(blame);
}

void blame_deinit(struct blame *blame)
{
	table_each(struct site, site, &blame->sites) {
		vec_free(&site->caused);
		vec_free(&site->causes);
	}
	table_each(struct blame_section, section, &blame->sections) {
		flow_deinit(&section->flow);
		free(section->frequencies);
		vec_free(&section->sites);
	}
	table_each(struct routine, routine, &blame->routines)
		routine_deinit(routine);
	table_deinit(&blame->routines);
	table_deinit(&blame->sites);
	table_deinit(&blame->sections);
}

static int by_offset(const void *a, const void *b)
{
	return COMPARE((*(struct site *const *)a)->waited.offset,
		       (*(struct site *const *)b)->waited.offset);
}

void blame_sort(struct blame *blame)
{
	table_each(struct blame_section, section, &blame->sections)
		vec_sort(&section->sites, by_offset);
}

const char *site_text(const struct site *site)
{
	const struct instruction *at = &site->waited;
	const struct sass_text *text = has_code_at(site->section, at->offset)
					       ? device_code_text(at->code, at->owner)
					       : NULL;
	return text && text->lines.count ? text->lines.items[at->offset / SASS_INSTRUCTION_SIZE]
					 : at->opcode;
}

bool site_blame_is_estimate(const struct site *site)
{
	return site->blamed && (site->is_blame_estimated || site->waited.estimated);
}
