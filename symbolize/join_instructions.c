/* Names sampled instructions from the recording's cubins. */
#include "cubin/fatbin.h"
#include "cubin/lines.h"
#include "cubin/opcode.h"
#include "symbolize/demangle.h"
#include "symbolize/join_parts.h"

struct open_cubin {
	bool opened;
	struct cubin cubin;
	struct cubin_lines lines;
};

/* A sampled function, placed in its cubin if there is one. */
struct placed_function {
	const struct open_cubin *code;
	const struct cubin_function *function, *owner;
	const char *symbol;
	struct sample_pool *pool;
};

struct namer {
	struct join *join;
	struct open_cubin *cubins;
	uint64_t without_cubin, without_lines, outside_kernels;
};

static struct error *open_cubin(struct namer *namer, int64_t id, const struct open_cubin **ret)
{
	struct open_cubin *code = &namer->cubins[id];
	*ret = code;
	if (code->opened)
		return NULL;
	const struct cubin_row *row = recording_row(namer->join->recording, cubin, id);
	struct fatbin_entry packed = { row->zstd.data, (size_t)row->zstd.size, (size_t)row->size,
				       FATBIN_ZSTD, 0 };
	struct bytes image;
	TRY(fatbin_extract(&packed, &image));
	code->opened = true;
	TRY(cubin_init(&code->cubin, &image));
	struct error *error = cubin_lines_init(&code->lines, &code->cubin);
	if (!error || error == &error_no_memory)
		return error;
	error = error_wrap(error, "A cubin's source lines cannot be read");
	struct error *failure = profile_warn(namer->join->profile, error->message,
					     "Its samples are shown by instruction.");
	error_free(error);
	return failure;
}

static struct error *place_function(struct namer *namer, const struct function_row *row,
				    struct placed_function *ret)
{
	*ret = (struct placed_function){ .symbol = row->symbol };
	if (row->cubin_id) {
		TRY(open_cubin(namer, row->cubin_id, &ret->code));
		ret->function =
			cubin_find(&ret->code->cubin, row->symbol, (uint32_t)row->symbol_index);
	}
	const char *kernel_symbol = *row->symbol ? row->symbol : KERNEL_UNKNOWN;
	const char *callee = cubin_callee_symbol(row->symbol);
	AUTO_FREE char *prefix = NULL;
	if (ret->function) {
		ret->owner = cubin_owner(&ret->code->cubin, ret->function);
		kernel_symbol = ret->symbol = ret->owner->symbol;
	} else if (callee != row->symbol && !cubin_is_compiler_routine(row->symbol)) {
		TRY_ALLOC(kernel_symbol = prefix =
				  strndup(row->symbol + 1, (size_t)(callee - row->symbol) - 2));
	}
	struct kernel *kernel = profile_kernel(namer->join->profile, kernel_symbol);
	TRY_ALLOC(kernel);
	TRY_ALLOC(ret->pool = join_pool(namer->join, row->gpu_id, kernel));
	TRY_ALLOC(ret->symbol = table_intern(&namer->join->profile->strings, ret->symbol));
	return NULL;
}

static const struct frame *device_frame(struct profile *profile, const struct cubin_frame *frame,
					bool inlined)
{
	AUTO_FREE char *name = demangle(frame->symbol ? frame->symbol : "[inlined function]");
	return name ? profile_frame(profile, FRAME_DEVICE, name, "", frame->file, frame->line,
				    inlined)
		    : NULL;
}

static struct error *name_instruction(struct profile *profile, const struct placed_function *placed,
				      struct instruction *instruction)
{
	struct cubin_frame chain[CUBIN_MAX_FRAMES + 1];
	const char *kernel_symbol = placed->pool->kernel->symbol;
	size_t depth = 1;
	chain[0] = (struct cubin_frame){ .symbol = *placed->symbol
							   ? cubin_callee_symbol(placed->symbol)
							   : kernel_symbol };
	instruction->opcode = "";
	if (placed->function) {
		depth = cubin_lines_lookup(&placed->code->lines, placed->owner, instruction->offset,
					   chain);
		const uint8_t *bytes = cubin_instruction(
			&placed->code->cubin, placed->owner->section, instruction->offset);
		if (bytes && sass_opcode_name(bytes))
			instruction->opcode = sass_opcode_name(bytes);
	}
	size_t inlined = depth - 1;
	/* In an embedded callee: the kernel called it, from a line that the cubin does not give. */
	if (strcmp(chain[depth - 1].symbol, kernel_symbol) != 0)
		chain[depth++] = (struct cubin_frame){ .symbol = kernel_symbol };

	const struct frame *frames[ARRAY_SIZE(chain)];
	for (size_t i = 0; i < depth; i++)
		TRY_ALLOC(frames[depth - 1 - i] = device_frame(profile, &chain[i], i < inlined));
	TRY_ALLOC(instruction->path = profile_path(profile, frames, depth));
	return NULL;
}

static struct error *count_stall(struct instruction *instruction, struct stall_count count)
{
	instruction->samples += count.samples;
	vec_each(known, &instruction->stalls) {
		if (known->stall == count.stall) {
			known->samples += count.samples;
			known->not_issued += count.not_issued;
			return NULL;
		}
	}
	return vec_add(&instruction->stalls, count);
}

static struct error *add_sample(struct namer *namer, const struct placed_function *placed,
				const char *cubin_hash, const struct sample_row *row)
{
	struct profile *profile = namer->join->profile;
	uint64_t offset = (uint64_t)row->offset + (placed->function ? placed->function->offset : 0);
	/* Kernels of one name may have different code, and then an offset means different things.
	 */
	uintptr_t key[] = { (uintptr_t)placed->symbol, (uintptr_t)cubin_hash, offset };
	struct instruction *instruction = table_put(&placed->pool->kernel->instructions, key,
						    sizeof(key), sizeof(*instruction), NULL);
	TRY_ALLOC(instruction);
	if (!instruction->path) {
		instruction->function = placed->symbol;
		instruction->offset = offset;
		TRY(name_instruction(profile, placed, instruction));
	}
	const char *stall_name = recording_row(namer->join->recording, stall, row->stall_id)->name;
	const void *stall = table_put(&profile->stalls, stall_name, strlen(stall_name), 0, NULL);
	TRY_ALLOC(stall);
	uint64_t samples = (uint64_t)row->samples;
	TRY(count_stall(instruction, (struct stall_count){ table_index(stall), samples,
							   (uint64_t)row->not_issued }));
	placed->pool->samples += samples;
	if (placed->owner && !placed->owner->is_kernel)
		namer->outside_kernels += samples;
	if (!placed->function)
		namer->without_cubin += samples;
	else if (!placed->code->lines.starts.count)
		namer->without_lines += samples;
	return NULL;
}

static struct error *add_samples(struct namer *namer)
{
	const struct recording *recording = namer->join->recording;
	struct placed_function placed = { 0 };
	const char *cubin_hash = NULL;
	int64_t placed_id = 0;
	vec_each(row, &recording->sample) {
		if (!placed.pool || row->function_id != placed_id) {
			const struct function_row *function =
				recording_row(recording, function, row->function_id);
			placed_id = row->function_id;
			TRY(place_function(namer, function, &placed));
			const char *hash =
				function->cubin_id
					? recording_row(recording, cubin, function->cubin_id)->hash
					: "";
			TRY_ALLOC(cubin_hash = table_intern(&namer->join->profile->strings, hash));
		}
		if (row->samples)
			TRY(add_sample(namer, &placed, cubin_hash, row));
	}
	struct profile *profile = namer->join->profile;
	TRY(profile_count(profile, "samples_without_cubin", namer->without_cubin));
	TRY(profile_count(profile, "samples_without_lines", namer->without_lines));
	return profile_count(profile, "samples_outside_kernels", namer->outside_kernels);
}

struct error *join_instructions(struct join *join)
{
	size_t count = join->recording->cubin.count + 1;
	struct namer namer = { .join = join, .cubins = calloc(count, sizeof(struct open_cubin)) };
	TRY_ALLOC(namer.cubins);
	struct error *error = add_samples(&namer);
	for (size_t i = 0; i < count; i++) {
		cubin_lines_deinit(&namer.cubins[i].lines);
		cubin_deinit(&namer.cubins[i].cubin);
	}
	free(namer.cubins);
	return error;
}
