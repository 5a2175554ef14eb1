/* However its debug information is stored, a library's frames are the same. */
#include <fcntl.h>

#include "symbolize/host/debug_info.h"
#include "tests/support/child.h"

TestSuite(debug_data, .init = enter_scratch_folder, .fini = leave_scratch_folder);

static void build(const char *compiler, const char *flags)
{
	output_of("cp \"$PLUGIN_SOURCE\" \"${PLUGIN_SOURCE%%/*}/inlined.c\" .");
	output_of("%s -O2 -g -fPIC %s -c plugin.c inlined.c", compiler, flags);
	output_of("cc -shared -o library.so plugin.o inlined.o");
}

static int open_path(const void *context, const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC);
}

static char flaw[256];

/* A line for each address of the section. */
static const char *frames_in(const char *section)
{
	CLEANUP(host_module_deinit) struct host_module module;
	assert_ok(host_module_init(&module, open_path(NULL, "library.so")));
	CLEANUP(debug_info_deinit)
	struct debug_info info = { &module, .home = { "./library.so", open_path } };
	size_t size;
	uint64_t offset, start;
	cr_assert(host_module_section(&module, section, &size, &offset) &&
		  host_module_address(&module, offset, &start));
	AUTO_VEC host_frames frames = { 0 };
	FILE *out = fopen("frames", "w");
	for (size_t i = 0; i < size; i++) {
		assert_ok(debug_info_lookup(&info, start + i, &frames));
		vec_each(frame, &frames)
			fprintf(out, ";%s%s:%u", frame->symbol ?: "", frame->is_plt ? "@plt" : "",
				frame->line);
		fputc('\n', out);
	}
	(void)fclose(out);
	snprintf(flaw, sizeof(flaw), "%s", info.flaw ? info.flaw->message : "");
	return read_text("frames");
}

static const char *plain_frames(const char *compiler, const char *flags)
{
	build(compiler, flags);
	const char *frames = frames_in(".text");
	assert_contains(frames, ";scattered:19;outer:13;inner:7\n");
	assert_contains(frames, ";plugin:19;inlined_step:13\n");
	return frames;
}

static void assert_frames(const char *expected)
{
	cr_assert_str_eq(frames_in(".text"), expected);
	cr_assert_str_eq(flaw, "");
}

Test(debug_data, compressed_in_any_way)
{
	const char *expected = plain_frames("cc", "");
	output_of("mv library.so plain.so");
	static const char *const ways[] = { "zlib-gnu", "zlib", "zstd" };
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		output_of("objcopy --compress-debug-sections=%s plain.so library.so", ways[i]);
		assert_frames(expected);
	}
}

/* Overwrites 8 bytes of the compressed .debug_info. */
static void patch_section(size_t at, uint64_t value)
{
	CLEANUP(host_module_deinit) struct host_module module;
	assert_ok(host_module_init(&module, open("library.so", O_RDWR | O_CLOEXEC)));
	size_t size;
	uint64_t offset;
	cr_assert(host_module_section(&module, ".debug_info", &size, &offset));
	assert_equal(pwrite(module.fd, &value, sizeof(value), (off_t)(offset + at)), sizeof(value));
}

Test(debug_data, what_cannot_be_decompressed_has_a_cause_and_leaves_the_symbols)
{
	build("cc", "");
	output_of("objcopy --compress-debug-sections=zstd library.so");
	patch_section(sizeof(Elf64_Chdr), 0);
	assert_contains(frames_in(".text"), ";scattered:0\n");
	assert_contains(flaw, "cannot decompress .debug_info");
	patch_section(offsetof(Elf64_Chdr, ch_size), UINT64_C(1) << 40);
	assert_contains(frames_in(".text"), ";scattered:0\n");
	assert_contains(flaw, "more than 4 GiB");
}

/* binutils' dwp knows only DWARF 4, and llvm-dwp 14 only clang's DWARF 5. */
static void check_split(const char *compiler, const char *flags, const char *packer)
{
	const char *expected = plain_frames(compiler, flags);
	build(compiler, format("%s -gsplit-dwarf", flags));
	assert_frames(expected);
	if (!packer)
		return;
	output_of("%s -o library.so.dwp plugin.dwo inlined.dwo", packer);
	output_of("rm plugin.dwo inlined.dwo");
	assert_frames(expected);
}

Test(debug_data, split_by_gcc)
{
	check_split("gcc", "-gdwarf-5", NULL);
	check_split("gcc", "-gdwarf-4", "dwp");
}

Test(debug_data, split_by_clang)
{
	check_split("clang", "-gdwarf-5", "llvm-dwp");
}

Test(debug_data, a_split_unit_of_another_build_is_refused)
{
	build("cc", "-gsplit-dwarf");
	output_of("cc -O2 -g -gsplit-dwarf -Dinner=renamed -c inlined.c");
	const char *frames = frames_in(".text");
	assert_contains(frames, ";inlined_step:");
	assert_contains(frames, ";scattered:7\n");
	assert_lacks(frames, "renamed");
	assert_contains(flaw, "inlined.dwo is missing, or of another build");
}

Test(debug_data, a_stripped_library_has_its_symbols_in_gnu_debugdata)
{
	build("cc", "");
	output_of("objcopy --only-keep-debug library.so symbols");
	output_of("strip --strip-debug symbols");
	output_of("xz -0 symbols");
	output_of("strip library.so");
	assert_lacks(frames_in(".text"), ";plugin:");
	output_of("objcopy --add-section .gnu_debugdata=symbols.xz library.so");
	assert_contains(frames_in(".text"), ";plugin:0\n");

	output_of("truncate -s -40 symbols.xz");
	output_of("objcopy --update-section .gnu_debugdata=symbols.xz library.so");
	assert_lacks(frames_in(".text"), ";plugin:");
	assert_contains(flaw, "cannot decompress .gnu_debugdata");
}

Test(debug_data, an_entry_of_the_plt_is_named_for_its_function)
{
	write_text("calls.c", "void one(void), two(void); void calls(void) { one(); two(); }");
	static const char *const kinds[][2] = { { "", ".plt" }, { "-Wl,-z,ibtplt", ".plt.sec" } };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		output_of("cc -shared -fPIC %s -o library.so calls.c", kinds[i][0]);
		const char *frames = frames_in(kinds[i][1]);
		assert_contains(frames, ";one@plt:0\n");
		assert_contains(frames, ";two@plt:0\n");
	}
	assert_contains(frames_in(".plt.got"), ";__cxa_finalize@plt:0\n");
}
