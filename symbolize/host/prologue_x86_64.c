#include "base/util.h"
#include "symbolize/host/instruction.h"
#include "symbolize/host/prologue.h"

enum {
	MOST_ROWS = 256,
	LONGEST_PROLOGUE = 48, /* in instructions */
	ENCODED_SP = 4,
	EXTENSION_ADD = 0,
	EXTENSION_SUB = 5
};

/* Only between `push %rbp` and `mov %rsp, %rbp` does the table count two words from %rsp. */
static bool find_body(Dwarf_CFI *cfi, uint64_t address, uint64_t *ret)
{
	for (int row = 0; row < MOST_ROWS; row++) {
		AUTO_FREE Dwarf_Frame *frame = NULL;
		Dwarf_Addr start, end;
		if (dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
		    dwarf_frame_info(frame, &start, &end, NULL) < 0)
			return false;
		struct unwind_value cfa = unwind_rule_at(cfi, address).cfa;
		if (cfa.kind == VALUE_OF_REGISTER && cfa.base == UNWIND_SP && cfa.offset == 16) {
			*ret = end;
			return true;
		}
		address = start - 1;
	}
	return false;
}

static bool leaves_prologue(const struct instruction_parts *parts)
{
	unsigned opcode = parts->opcode;
	return opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb || opcode == 0xc3 ||
	       opcode == 0xff || (opcode & ~0xfU) == 0x70 ||
	       (opcode & ~0xfU) == TWO_BYTE_OPCODE + 0x80;
}

static int64_t stack_growth(const struct instruction_parts *parts)
{
	if ((parts->opcode & ~7U) == 0x50)
		return sizeof(uint64_t);
	if ((parts->opcode != 0x81 && parts->opcode != 0x83) || parts->rm != ENCODED_SP)
		return 0;
	return parts->reg == EXTENSION_SUB   ? parts->immediate
	       : parts->reg == EXTENSION_ADD ? -parts->immediate
					     : 0;
}

uint32_t prologue_frame_size(const struct host_module *module, Dwarf_CFI *cfi, uint64_t address)
{
	uint64_t at;
	int64_t size = 0;
	if (!cfi || !find_body(cfi, address, &at))
		return 0;
	for (int i = 0; i < LONGEST_PROLOGUE && at < address; i++) {
		uint8_t code[LONGEST_INSTRUCTION];
		struct instruction_parts parts;
		if (!host_module_read(module, at, code, sizeof(code)) ||
		    !instruction_decode(code, &parts) || leaves_prologue(&parts))
			break;
		size += stack_growth(&parts);
		at += parts.length;
	}
	return size > 0 && size < INT32_MAX ? (uint32_t)size : 0;
}
