/* Names sampled instructions from the recording's cubins, and gives them to their kernels. */
#include "cubin/opcode.h"
#include "symbolize/join/apportion.h"
#include "symbolize/join/device_callers.h"
#include "symbolize/join/join_state.h"

struct namer {
	struct join *join;
	placed_functions functions;
	const char *symbol;  /* interned, of the owner of the function at hand */
	const void **stalls; /* the profile's, by the recording's ids, once they were seen */
};

/* A kernel that gets all of a function's samples, or a part of them. */
struct recipient {
	struct sample_pool *pool;
	const struct cubin_function *kernel; /* NULL without a cubin */
	bool shares;
	struct instruction *last; /* the rows of one instruction follow each other */
};

static struct error *place_function(struct namer *namer, struct placed_function *placed)
{
	const struct function_row *row = placed->row;
	if (!row->cubin_id)
		return NULL;
	TRY(device_code_open(namer->join->profile,
			     recording_row(namer->join->recording, cubin, row->cubin_id),
			     &placed->code));
	placed->function =
		cubin_find(&placed->code->cubin, row->symbol, (uint32_t)row->symbol_index);
	if (placed->function)
		placed->owner = cubin_owner(&placed->code->cubin, placed->function);
	return NULL;
}

static struct error *place_functions(struct namer *namer)
{
	const struct recording *recording = namer->join->recording;
	const struct sample_row *end = recording->sample.items;
	for (size_t left = recording->sample.count; left;) {
		struct placed_function placed = {
			recording_row(recording, function, end->function_id), end
		};
		for (; left && end->function_id == placed.row->id; left--, end++)
			placed.samples += (uint64_t)end->samples;
		placed.end = end;
		if (!placed.samples)
			continue;
		TRY(place_function(namer, &placed));
		TRY(vec_add(&namer->functions, placed));
	}
	return NULL;
}

static struct error *name_instruction(struct profile *profile, const struct placed_function *placed,
				      const struct recipient *recipient,
				      struct instruction *instruction)
{
	instruction->opcode = "";
	if (!placed->function)
		return device_path_of_names(profile, recipient->pool->kernel->symbol,
					    cubin_callee_symbol(placed->row->symbol),
					    &instruction->path);
	instruction->code = placed->code;
	instruction->owner = placed->owner;
	instruction->kernel = recipient->kernel;
	const uint8_t *bytes = cubin_instruction(&placed->code->cubin, placed->owner->section,
						 instruction->offset);
	if (bytes)
		instruction->opcode =
			sass_opcode_name(bytes, placed->code->cubin.architecture) ?: "";
	return device_code_path(placed->code, profile, recipient->kernel, placed->owner,
				instruction->offset, &instruction->path);
}

static struct error *find_instruction(struct namer *namer, const struct placed_function *placed,
				      struct recipient *recipient, uint64_t offset)
{
	if (recipient->last && recipient->last->offset == offset)
		return NULL;
	/* Kernels of one name may have different code, and then an offset means different things.
	 */
	uintptr_t key[] = { (uintptr_t)namer->symbol, (uintptr_t)placed->code, offset };
	struct instruction *instruction = recipient->last =
		table_put(&recipient->pool->kernel->instructions, key, sizeof(key),
			  sizeof(*instruction), NULL);
	TRY_ALLOC(instruction);
	instruction->estimated |= recipient->shares;
	if (instruction->path)
		return NULL;
	instruction->function = namer->symbol;
	instruction->offset = offset;
	return name_instruction(namer->join->profile, placed, recipient, instruction);
}

static struct error *add_sample(struct namer *namer, const struct placed_function *placed,
				struct recipient *recipient, const struct sample_row *row)
{
	if (!row->samples)
		return NULL;
	uint64_t offset = (uint64_t)row->offset + (placed->function ? placed->function->offset : 0);
	TRY(find_instruction(namer, placed, recipient, offset));
	struct instruction *instruction = recipient->last;
	const void *stall = namer->stalls[row->stall_id];
	if (!stall) {
		const char *name =
			recording_row(namer->join->recording, stall, row->stall_id)->name;
		stall = table_put(&namer->join->profile->stalls, name, strlen(name), 0, NULL);
		TRY_ALLOC(namer->stalls[row->stall_id] = stall);
	}
	recipient->pool->samples += (uint64_t)row->samples;
	instruction->samples += (uint64_t)row->samples;
	struct stall_count count = { table_index(stall), (uint64_t)row->samples,
				     (uint64_t)row->not_issued };
	const struct charge_observer *observer = namer->join->profile->observer;
	if (observer && observer->observe_samples)
		TRY(observer->observe_samples(observer->context, placed->row->gpu_id,
					      recipient->pool->kernel, instruction, count));
	return stall_counts_add(&instruction->stalls, count);
}

static struct error *find_pool(struct join *join, const struct placed_function *placed,
			       const char *symbol, struct sample_pool **ret)
{
	struct kernel *kernel = profile_kernel(join->profile, symbol);
	TRY_ALLOC(kernel);
	TRY_ALLOC(*ret = join_pool(join, placed->row->gpu_id, kernel));
	return NULL;
}

/* To the owner of its section, as far as that is known. */
static struct error *give_to_owner(struct namer *namer, const struct placed_function *placed)
{
	struct join *join = namer->join;
	const char *symbol = placed->row->symbol, *callee = cubin_callee_symbol(symbol);
	AUTO_FREE char *prefix = NULL;
	if (placed->owner)
		symbol = placed->owner->symbol;
	else if (callee != symbol && !starts_with(symbol, "$__internal"))
		TRY_ALLOC(symbol = prefix = strndup(symbol + 1, (size_t)(callee - symbol) - 2));
	struct recipient recipient = { .kernel = placed->owner };
	TRY(find_pool(join, placed, *symbol ? symbol : KERNEL_UNKNOWN, &recipient.pool));
	for (const struct sample_row *row = placed->first; row < placed->end; row++)
		TRY(add_sample(namer, placed, &recipient, row));
	join_slice_samples(join, recipient.pool, placed->row->id, placed->samples);
	return NULL;
}

/* Each kernel gets its part of the whole, and each instruction and stall keeps its total. */
static struct error *give_to_callers(struct namer *namer, const struct placed_function *placed,
				     const struct calling_kernels *callers)
{
	struct join *join = namer->join;
	size_t count = callers->kernels.count;
	AUTO_FREE uint64_t *due = calloc(count, 4 * sizeof(*due));
	AUTO_FREE struct recipient *recipients = calloc(count, sizeof(*recipients));
	TRY_ALLOC(due && recipients);
	uint64_t *samples = due + count, *issued = samples + count, *not_issued = issued + count;
	apportion(placed->samples, callers->weights.items, count, due);
	for (size_t i = 0; i < count; i++) {
		recipients[i] = (struct recipient){ NULL, callers->kernels.items[i], count > 1 };
		TRY(find_pool(join, placed, recipients[i].kernel->symbol, &recipients[i].pool));
		join_slice_samples(join, recipients[i].pool, placed->row->id, due[i]);
	}
	for (const struct sample_row *row = placed->first; row < placed->end; row++) {
		apportion_from((uint64_t)row->samples, due, count, samples);
		memcpy(issued, samples, count * sizeof(*issued));
		apportion_from((uint64_t)row->not_issued, issued, count, not_issued);
		for (size_t i = 0; i < count; i++) {
			struct sample_row part = *row;
			part.samples = (int64_t)samples[i];
			part.not_issued = (int64_t)not_issued[i];
			TRY(add_sample(namer, placed, &recipients[i], &part));
		}
	}
	return profile_count(join->profile, "samples_split_among_kernels",
			     count > 1 ? placed->samples : 0);
}

static struct error *give_samples(struct namer *namer, const struct placed_function *placed)
{
	struct join *join = namer->join;
	TRY_ALLOC(namer->symbol = table_intern(&join->profile->strings,
					       placed->owner ? placed->owner->symbol
							     : placed->row->symbol));
	if (!placed->owner || placed->owner->is_kernel)
		return give_to_owner(namer, placed);
	CLEANUP(calling_kernels_deinit) struct calling_kernels callers;
	TRY(calling_kernels_init(&callers, join->recording, &namer->functions, placed));
	if (callers.kernels.count)
		return give_to_callers(namer, placed, &callers);
	TRY(profile_count(join->profile, "samples_outside_kernels", placed->samples));
	return give_to_owner(namer, placed);
}

/* The counter that says why a function has no lines, or NULL. No flag gives a routine any. */
static const char *lack_of_lines(const struct recording *recording,
				 const struct placed_function *placed)
{
	if (placed->owner)
		return cubin_lines_cover(&placed->code->lines, placed->owner) ||
				       cubin_is_compiler_routine(placed->owner->symbol)
			       ? NULL
			       : "samples_without_lines";
	if (placed->row->ambiguous)
		return "ambiguous_samples";
	return *recording_meta(recording, "imported") ? "imported_without_cubin"
						      : "samples_without_cubin";
}

static struct error *add_samples(struct namer *namer)
{
	static const char *const always_counted[] = { "samples_without_cubin",
						      "samples_without_lines",
						      "samples_outside_kernels" };
	struct join *join = namer->join;
	for (size_t i = 0; i < ARRAY_SIZE(always_counted); i++)
		TRY(profile_count(join->profile, always_counted[i], 0));
	TRY(place_functions(namer));
	vec_each(placed, &namer->functions) {
		TRY(give_samples(namer, placed));
		const char *lack = lack_of_lines(join->recording, placed);
		if (lack)
			TRY(profile_count(join->profile, lack, placed->samples));
	}
	return NULL;
}

struct error *join_instructions(struct join *join)
{
	AUTO_FREE const void **stalls = calloc(join->recording->stall.count + 1, sizeof(void *));
	TRY_ALLOC(stalls);
	struct namer namer = { .join = join, .stalls = stalls };
	struct error *error = add_samples(&namer);
	vec_free(&namer.functions);
	return error ?: device_code_add_texts(join->profile, join->recording);
}
