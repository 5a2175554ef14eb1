/* A host library: its symbols, unwind rules, debug information, and the marks of a Python. */
#include <fcntl.h>

#include "sampler/code/debug_files.h"
#include "sampler/python/python_runtime.h"
#include "symbolize/host/debug_info.h"
#include "symbolize/host/demangle.h"
#include "symbolize/host/epilogue.h"
#include "tests/fuzz/fuzz.h"

enum {
	PLACES = 64,
	STRIDE = 7
};

static void make_seeds(void)
{
	fuzz_seed_built("tests/fuzz/gcc.so");
	fuzz_seed_built("tests/fuzz/clang.so");
}

static bool read_stack(const void *memory, uint64_t address, uint64_t *ret)
{
	*ret = address + 64;
	return address % 8 == 0;
}

static size_t read_code(const void *module, uint64_t address, void *ret, size_t size)
{
	return host_module_read(module, address, ret, size) ? size : 0;
}

static void read_place(struct debug_info *info, Dwarf_CFI *cfi, uint64_t address)
{
	struct unwind_rule rule = unwind_rule_at(cfi, address);
	if (address % 2)
		rule = epilogue_rule_at(read_code, info->module, address, address % 4 == 1);
	struct unwind_state state = { { 4096, 8192, 8192, address } };
	/* Otherwise a walk could go round in circles. */
	if (unwind_step(&rule, read_stack, NULL, &state))
		REQUIRE(state.values[UNWIND_SP] > 4096);
	uint8_t code[LONGEST_CALL];
	if (host_module_read(info->module, address, code, sizeof(code)))
		unwind_is_call(code);
	bool is_pythons;
	REQUIRE_OK(python_owns_address(info->module, address, &is_pythons));
	AUTO_VEC host_frames frames = { 0 };
	REQUIRE_OK(debug_info_lookup(info, address, &frames));
	REQUIRE(frames.count);
	vec_each(frame, &frames) {
		fuzz_touch(frame->file);
		free(demangle(frame->symbol ?: ""));
	}
}

static bool feed(const uint8_t *data, size_t size)
{
	CLEANUP(host_module_deinit) struct host_module module;
	if (!fuzz_passed(host_module_init(&module, open(fuzz_file(data, size), O_CLOEXEC))))
		return false;
	char build_id[BUILD_ID_SIZE];
	fuzz_touch(debug_file_supplement_name(&module, build_id));
	if (python_is_in(&module))
		fuzz_passed(python_runtime_read(&module, &(struct python_runtime){ 0 }));
	uint64_t start = 0, address;
	size_t code_size;
	if (!host_module_section(&module, ".plt", &code_size, &start))
		host_module_find_export(&module, "_PyEval_EvalFrameDefault", &start);
	CLEANUP(debug_info_deinit) struct debug_info info = { &module };
	Dwarf_CFI *cfi = dwarf_getcfi_elf(module.elf);
	for (uint64_t i = 0; i < PLACES; i++) {
		if (host_module_address(&module, start + i * STRIDE, &address))
			read_place(&info, cfi, address);
	}
	if (cfi)
		dwarf_cfi_end(cfi);
	return true;
}

const struct fuzz_target fuzz_module = { make_seeds, feed };
