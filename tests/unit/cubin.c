/* Our readers against NVIDIA's tools, on what nvcc makes of tests/workloads/corpus.cu. */
#include "base/random.h"
#include "cubin/fatbin.h"
#include "cubin/lines.h"
#include "cubin/opcode.h"
#include "tests/support/child.h"

TestSuite(cubin, .init = enter_scratch_folder, .fini = leave_scratch_folder);

struct loaded {
	struct cubin cubin;
	struct cubin_lines lines;
};

static void unload(struct loaded *loaded)
{
	cubin_lines_deinit(&loaded->lines);
	cubin_deinit(&loaded->cubin);
}

static void load(struct loaded *loaded, const char *name)
{
	struct bytes image;
	assert_ok(file_read(built(name), SIZE_MAX, &image));
	assert_ok(cubin_init(&loaded->cubin, &image));
	assert_ok(cubin_lines_init(&loaded->lines, &loaded->cubin));
}

static const char *mnemonic_of(const char *text)
{
	text += strspn(text, " ");
	if (*text == '@')
		text += strcspn(text, " ") + 1;
	return format("%.*s", (int)strcspn(text, ". ;"), text);
}

static void compare_with_nvdisasm(const char *name)
{
	CLEANUP(unload) struct loaded loaded;
	load(&loaded, name);
	const struct cubin_function *owner = NULL;
	long true_line = 0, compared = 0, named = 0;
	char *listing = format("%s", output_of("\"$NVDISASM\" -c -g '%s'", built(name))), *rest;
	for (char *line = strtok_r(listing, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		line += strspn(line, " \t");
		if (starts_with(line, ".text."))
			owner = cubin_find(&loaded.cubin,
					   format("%.*s", (int)strlen(line) - 7, line + 6), 0);
		if (starts_with(line, "//## File"))
			true_line = strtol(strstr(line, "\", line ") + 8, NULL, 10);
		if (!starts_with(line, "/*0"))
			continue;
		cr_assert(owner);
		uint64_t offset = strtoull(line + 2, &line, 16);
		struct cubin_frame frames[CUBIN_MAX_FRAMES];
		cubin_lines_lookup(&loaded.lines, owner, offset, frames);
		bool is_routine = cubin_is_compiler_routine(
			cubin_function_at(&loaded.cubin, owner, offset)->symbol);
		assert_equal(frames[0].line, is_routine ? 0 : true_line);
		const char *opcode =
			sass_opcode_name(cubin_instruction(&loaded.cubin, owner->section, offset));
		if (opcode)
			cr_assert_str_eq(opcode, mnemonic_of(line + 2));
		named += opcode != NULL;
		compared++;
	}
	cr_assert(compared > 100 && named * 100 >= compared * 98, "%ld of %ld named", named,
		  compared);
}

Test(cubin, lines_and_opcodes_equal_nvdisasm)
{
	compare_with_nvdisasm("tests/corpus-sm_75.cubin");
	compare_with_nvdisasm("tests/corpus-sm_90.cubin");
}

static const char *all_chains(const struct loaded *loaded, const char *kernel)
{
	const struct cubin_function *owner = cubin_find(&loaded->cubin, kernel, 0);
	cr_assert(owner && owner->is_kernel);
	const char *chains = "";
	for (uint64_t offset = 0; offset < owner->size; offset += SASS_INSTRUCTION_SIZE) {
		struct cubin_frame frames[CUBIN_MAX_FRAMES];
		for (size_t i = cubin_lines_lookup(&loaded->lines, owner, offset, frames); i--;)
			chains = format("%s%s %s:%u%s", chains, frames[i].symbol,
					frames[i].file ? path_base(frames[i].file) : "",
					frames[i].line, i ? " > " : "\n");
	}
	return chains;
}

Test(cubin, inline_chains_are_right_in_every_section)
{
	static const char *const names[] = { "tests/corpus-sm_75.cubin",
					     "tests/corpus-sm_90.cubin" };
	const char *inlined =
		"_Z5outerPKfi corpus.cu:12 > _Z5innerPKfi corpus.cu:7 > _Z6scaledf größe.cuh:4\n";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		CLEANUP(unload) struct loaded loaded;
		load(&loaded, names[i]);
		assert_contains(all_chains(&loaded, "first"),
				format("\nfirst corpus.cu:23 > %s", inlined));
		assert_contains(
			all_chains(&loaded, "first"),
			"\n_Z8separatePKfi corpus.cu:17 > _Z5innerPKfi corpus.cu:7 > _Z6scaledf");
		assert_contains(all_chains(&loaded, "second"),
				format("\nsecond corpus.cu:30 > %s", inlined));
		assert_contains(all_chains(&loaded, "second"), "\n__cuda_sm20_div_s64 :0\n");
	}
}

Test(cubin, without_line_information_there_are_still_names)
{
	CLEANUP(unload) struct loaded loaded;
	load(&loaded, "tests/corpus-plain.cubin");
	cr_assert(starts_with(all_chains(&loaded, "first"), "first :0\n"));
}

Test(cubin, damage_is_survived)
{
	uint64_t seed = 1;
	int refused = 0;
	for (int round = 0; round < 300; round++) {
		struct bytes image;
		assert_ok(file_read(built("tests/corpus-sm_90.cubin"), SIZE_MAX, &image));
		for (int i = 0; i < 40; i++)
			image.data[random_next(&seed) % image.size] = (char)random_next(&seed);
		CLEANUP(unload) struct loaded loaded = { 0 };
		struct error *error = cubin_init(&loaded.cubin, &image);
		if (!error)
			error = cubin_lines_init(&loaded.lines, &loaded.cubin);
		struct cubin_frame frames[CUBIN_MAX_FRAMES];
		vec_each(function, &loaded.cubin.functions) {
			if (loaded.lines.cubin)
				cr_assert(cubin_lines_lookup(&loaded.lines, function, 0x40,
							     frames) >= 1);
		}
		refused += error != NULL;
		error_free(error);
	}
	cr_assert(refused > 0 && refused < 300);
}

static enum fatbin_compression compare_with_cuobjdump(const char *name)
{
	AUTO_BYTES struct bytes file = { 0 }, ours = { 0 }, theirs = { 0 };
	AUTO_VEC fatbin_entries entries = { 0 };
	assert_ok(file_read(built(name), SIZE_MAX, &file));
	assert_ok(fatbin_scan(file.data, file.size, &entries));
	assert_equal(entries.count, 1);
	cr_assert(fatbin_runs_on(entries.items, 86) && !fatbin_runs_on(entries.items, 90));
	assert_ok(fatbin_extract(entries.items, &ours));
	output_of("\"$CUOBJDUMP\" -xelf all '%s'", built(name));
	output_of("mv ./*.cubin extracted");
	assert_ok(file_read("extracted", SIZE_MAX, &theirs));
	cr_assert(ours.size == theirs.size && memcmp(ours.data, theirs.data, ours.size) == 0);

	struct fatbin_entry huge = entries.items[0];
	huge.cubin_size = SIZE_MAX / 2;
	struct error *error = fatbin_extract(&huge, &ours);
	assert_contains(error->message, "claims");
	error_free(error);
	return entries.items[0].compression;
}

Test(cubin, fatbins_unpack_as_with_cuobjdump)
{
	assert_equal(compare_with_cuobjdump("tests/corpus-stored.fatbin"), FATBIN_PLAIN);
	assert_equal(compare_with_cuobjdump("tests/corpus-fast.fatbin"), FATBIN_LZ4);
	cr_assert(compare_with_cuobjdump("tests/corpus-packed.fatbin") != FATBIN_PLAIN);
}
