#include "report/analysis/limits/kernel_loops.h"

#include <inttypes.h>

#include "symbolize/join/device_frames.h"
#include "symbolize/join/own_code.h"

struct section {
	struct loops found;
	struct kernel_loop *loops; /* one for each that was found */
	size_t instructions;
};

static struct kernel_loop *loop_at(const struct section *section, uint64_t offset)
{
	uint64_t number = offset / SASS_INSTRUCTION_SIZE;
	int32_t index = number < section->instructions ? section->found.innermost[number] : NO_LOOP;
	return index == NO_LOOP ? NULL : &section->loops[index];
}

static struct kernel_loop *parent_of(const struct section *section, const struct kernel_loop *loop)
{
	return loop->parent ? &section->loops[loop->parent - section->loops] : NULL;
}

void loop_cost_add(struct loop_cost *cost, const struct instruction *instruction)
{
	cost->samples += instruction->samples;
	vec_each(count, &instruction->stalls)
		cost->not_issued += MIN(count->not_issued, count->samples);
	cost->estimated |= instruction->samples && instruction->estimated;
}

static void add_cost(const struct section *section, struct kernel_loop *loop, struct loop_cost cost)
{
	if (!loop || !cost.samples)
		return;
	loop->own_samples += cost.samples;
	for (; loop; loop = parent_of(section, loop)) {
		loop->samples += cost.samples;
		loop->not_issued += MIN(cost.not_issued, cost.samples);
		loop->estimated |= cost.estimated;
	}
}

static struct error *path_at(struct profile *profile, const struct instruction *example,
			     uint64_t offset, const struct path **ret)
{
	return device_code_path(example->code, profile, example->kernel, example->owner, offset,
				ret);
}

/* The line of `path` in the same call of the same function as frame `depth` of `like`, or 0. */
static uint32_t line_beside(const struct path *path, const struct path *like, size_t depth)
{
	if (path->depth <= depth || memcmp(path->frames, like->frames, depth * sizeof(void *)) != 0)
		return 0;
	const struct frame *frame = path->frames[depth], *other = like->frames[depth];
	return frame->name == other->name && frame->file == other->file ? frame->line : 0;
}

/* A routine's loop is not that of the line that calls it. */
static bool has_users_line(const struct path *path)
{
	return path_own_frame(path)->owner == OWNER_USER && path->frames[path->depth - 1]->line;
}

/*
 * The branch back says which function the loop is in. Without inline chains it may have a library's
 * line, and then the last instruction with a user's line serves. Gives NULL if there is none.
 */
static struct error *find_own_path(struct profile *profile, const struct section *section,
				   const struct kernel_loop *loop, const struct path **ret)
{
	uint64_t latch = section->found.list.items[loop - section->loops].latch;
	for (uint64_t number = latch + 1; number-- > loop->first / SASS_INSTRUCTION_SIZE;) {
		uint64_t offset = number * SASS_INSTRUCTION_SIZE;
		if (!kernel_loop_contains(loop, loop_at(section, offset)))
			continue;
		TRY(path_at(profile, loop->example, offset, ret));
		if (has_users_line(*ret))
			return NULL;
	}
	*ret = NULL;
	return NULL;
}

/* What the loop calls counts as the line of the call. */
static struct error *find_lines(struct profile *profile, const struct section *section,
				struct kernel_loop *loop)
{
	const struct path *like, *path;
	TRY(find_own_path(profile, section, loop, &like));
	if (!like)
		return NULL;
	size_t depth = path_own_index(like);
	const struct frame *own = like->frames[depth];
	loop->file = own->file;
	loop->first_line = loop->last_line = own->line;
	for (uint64_t offset = loop->first; offset <= loop->last; offset += SASS_INSTRUCTION_SIZE) {
		if (!kernel_loop_contains(loop, loop_at(section, offset)))
			continue;
		TRY(path_at(profile, loop->example, offset, &path));
		uint32_t line = line_beside(path, like, depth) ?: own->line;
		loop->first_line = MIN(loop->first_line, line);
		loop->last_line = MAX(loop->last_line, line);
	}
	return NULL;
}

static const char *label_of(struct arena *arena, const struct kernel_loop *loop)
{
	if (!loop->file)
		return arena_format(arena, "0x%04" PRIx64 "-0x%04" PRIx64, loop->first, loop->last);
	if (loop->first_line == loop->last_line)
		return arena_format(arena, "%s:%" PRIu32, path_base(loop->file), loop->first_line);
	return arena_format(arena, "%s:%" PRIu32 "-%" PRIu32, path_base(loop->file),
			    loop->first_line, loop->last_line);
}

static const struct kernel_loop *ancestor_at(const struct kernel_loop *loop, unsigned depth)
{
	while (loop->depth > depth)
		loop = loop->parent;
	return loop;
}

static int by_tree_order(const void *a, const void *b)
{
	const struct kernel_loop *left = *(const void *const *)a, *right = *(const void *const *)b;
	for (unsigned depth = 1; depth <= MIN(left->depth, right->depth); depth++) {
		int order =
			COMPARE(ancestor_at(left, depth)->first, ancestor_at(right, depth)->first);
		if (order)
			return order;
	}
	return COMPARE(left->depth, right->depth);
}

static struct error *list_sampled(struct kernel_loops *loops, struct profile *profile,
				  const struct section *section)
{
	AUTO_VEC VEC(struct kernel_loop *) sampled = { 0 };
	for (size_t i = 0; i < section->found.list.count; i++) {
		if (section->loops[i].samples)
			TRY(vec_add(&sampled, &section->loops[i]));
	}
	vec_sort(&sampled, by_tree_order);
	vec_each(loop, &sampled) {
		TRY(vec_add(&loops->list, *loop));
		(*loop)->number = (unsigned)loops->list.count;
		TRY(find_lines(profile, section, *loop));
		TRY_ALLOC((*loop)->label = label_of(&loops->arena, *loop));
	}
	return NULL;
}

struct error *kernel_loops_add(struct kernel_loops *loops, struct profile *profile,
			       const struct kernel *kernel, const struct instruction *example,
			       const struct flow *flow)
{
	struct section *section = table_put(&loops->sections, &example->owner, sizeof(void *),
					    sizeof(*section), NULL);
	TRY_ALLOC(section);
	TRY(loops_init(&section->found, flow));
	size_t count = section->found.list.count;
	if (!count)
		return NULL;
	TRY_ALLOC(section->loops = arena_alloc(&loops->arena, count * sizeof(*section->loops)));
	section->instructions = flow->steps.count;
	for (size_t i = 0; i < count; i++) {
		const struct loop *found = &section->found.list.items[i];
		section->loops[i] = (struct kernel_loop){
			.parent = found->parent == NO_LOOP ? NULL : &section->loops[found->parent],
			.example = example,
			.depth = found->depth,
			.length = found->length,
			.header = (uint64_t)found->header * SASS_INSTRUCTION_SIZE,
			.first = (uint64_t)found->first * SASS_INSTRUCTION_SIZE,
			.last = (uint64_t)found->last * SASS_INSTRUCTION_SIZE,
		};
	}
	table_each(struct instruction, instruction, &kernel->instructions) {
		if (instruction->code != example->code || instruction->owner != example->owner)
			continue;
		struct loop_cost cost = { 0 };
		loop_cost_add(&cost, instruction);
		add_cost(section, loop_at(section, instruction->offset), cost);
	}
	return list_sampled(loops, profile, section);
}

void kernel_loops_add_call(struct kernel_loops *loops, const struct instruction *call,
			   struct loop_cost cost)
{
	const struct kernel_loop *loop = kernel_loop_at(loops, call);
	if (loop)
		add_cost(table_find(&loops->sections, &call->owner, sizeof(void *)),
			 loops->list.items[loop->number - 1], cost);
}

void kernel_loops_deinit(struct kernel_loops *loops)
{
	table_each(struct section, section, &loops->sections)
		loops_deinit(&section->found);
	table_deinit(&loops->sections);
	vec_free(&loops->list);
	arena_deinit(&loops->arena);
}

const struct kernel_loop *kernel_loop_at(const struct kernel_loops *loops,
					 const struct instruction *instruction)
{
	const struct section *section =
		instruction->code
			? table_find(&loops->sections, &instruction->owner, sizeof(void *))
			: NULL;
	const struct kernel_loop *loop = section ? loop_at(section, instruction->offset) : NULL;
	while (loop && !loop->samples)
		loop = loop->parent;
	return loop;
}

bool kernel_loop_contains(const struct kernel_loop *outer, const struct kernel_loop *inner)
{
	return inner && ancestor_at(inner, outer->depth) == outer;
}
