/* Rules from machine code alone. */
#include <fcntl.h>
#include <link.h>

#include "base/cursor.h"
#include "symbolize/host/epilogue.h"
#include "symbolize/host/instruction.h"
#include "symbolize/host/module.h"
#include "tests/support/child.h"

static size_t read_bytes(const void *context, uint64_t address, void *ret, size_t size)
{
	struct cursor code = *(const struct cursor *)context;
	cursor_seek(&code, address);
	size = MIN(size, cursor_left(&code));
	return cursor_read(&code, ret, size) ? size : 0;
}

#define RULE(code, after_call)                                                                     \
	epilogue_rule_at(read_bytes,                                                               \
			 &(struct cursor){ (const uint8_t *)(code), sizeof(code) - 1 }, 0,         \
			 after_call)

static void assert_cfa(struct unwind_rule rule, enum unwind_register base, int offset)
{
	cr_assert(rule.cfa.kind == VALUE_OF_REGISTER && rule.cfa.base == base);
	assert_equal(rule.cfa.offset, offset);
}

Test(epilogue, what_a_prologue_has_yet_to_save_is_unchanged)
{
	/* push %rbp; mov %rsp, %rbp; and $-64, %rsp; call *%rcx; leave; ret */
	struct unwind_rule rule = RULE("\x55\x48\x89\xe5\x48\x83\xe4\xc0\xff\xd1\xc9\xc3", false);
	assert_cfa(rule, UNWIND_SP, 8);
	assert_equal(rule.bp.kind, VALUE_UNCHANGED);
}

Test(epilogue, leave_is_enough)
{
	/* leave; pop %rcx; jmp *%rcx */
	assert_cfa(RULE("\xc9\x59\xff\xe1", true), UNWIND_BP, 16);
}

Test(epilogue, no_rule_is_better_than_a_wrong_one)
{
	/* After a call that never returns comes the next function: push %rbx; pop %rbx; ret */
	cr_assert(!RULE("\x53\x5b\xc3", true).cfa.kind);
	/* add %rax, %rsp; ret */
	cr_assert(!RULE("\x48\x01\xc4\xc3", false).cfa.kind);
	/* pop %rcx; pop %rax; push %rcx; ret */
	cr_assert(!RULE("\x59\x58\x51\xc3", false).cfa.kind);
	/* A loop without end, and code that is cut off. */
	cr_assert(!RULE("\xeb\xfe\xc3", false).cfa.kind);
	cr_assert(!RULE("\x48\x83\xc4", false).cfa.kind);
}

static int find_sqlite(struct dl_phdr_info *library, size_t size, void *path_ret)
{
	*(const char **)path_ret = library->dlpi_name;
	return strstr(library->dlpi_name, "libsqlite3") != NULL;
}

Test(epilogue, after_each_call_in_a_real_library_it_agrees_with_eh_frame)
{
	const char *path;
	cr_assert(dl_iterate_phdr(find_sqlite, &path));
	CLEANUP(host_module_deinit) struct host_module module;
	assert_ok(host_module_init(&module, open(path, O_RDONLY | O_CLOEXEC)));
	size_t size, calls = 0, right = 0, wrong = 0;
	uint64_t offset, start;
	const uint8_t *text = host_module_section(&module, ".text", &size, &offset);
	cr_assert(text && host_module_address(&module, offset, &start));
	struct cursor code = cursor_over(text, size);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(module.elf);
	struct instruction_parts parts;
	for (size_t at = 0; at + LONGEST_INSTRUCTION < size && calls < 4000;) {
		bool is_call = instruction_decode(text + at, &parts) && parts.opcode == 0xe8;
		at += parts.length;
		if (!is_call)
			continue;
		calls++;
		struct unwind_value known = unwind_rule_at(cfi, start + at - 1).cfa,
				    found = epilogue_rule_at(read_bytes, &code, at, true).cfa;
		if (found.kind && found.base == known.base)
			*(found.offset == known.offset ? &right : &wrong) += 1;
	}
	dwarf_cfi_end(cfi);
	/* Cold parts that end in abort() lie end to end, and can mislead it. */
	cr_assert(right > calls / 2 && wrong <= calls / 100, "%zu right and %zu wrong of %zu",
		  right, wrong, calls);
}
