#include "cubin/operands.h"

#include "base/util.h"
#include "cubin/opcode.h"

enum {
	STACK_POINTER = 1, /* R1 */
	/* The low nine bits of the opcode. */
	WIDE_LOAD = 0x17e,
	WIDE_STORE = 0x17f,
	CONVERT_DOUBLE = 0x110,
};

static unsigned operation_of(const uint8_t *instruction)
{
	return instruction[0] | (instruction[1] & 1) << 8;
}

unsigned sass_access_bytes(const uint8_t *instruction, unsigned architecture)
{
	static const char *const accesses[] = {
		"LD", "ST", "LDG", "STG", "LDL", "STL", "LDS", "STS"
	};
	/* By bits 73 to 75: U8, S8, U16, S16, 32, 64, 128, and 128 with a uniform address. */
	static const uint8_t sizes[] = { 1, 1, 2, 2, 4, 8, 16, 16 };
	const char *name = sass_opcode_name(instruction, architecture);
	for (size_t i = 0; name && i < ARRAY_SIZE(accesses); i++) {
		if (strcmp(name, accesses[i]) != 0)
			continue;
		unsigned operation = operation_of(instruction);
		return operation == WIDE_LOAD || operation == WIDE_STORE
			       ? 32
			       : sizes[instruction[9] >> 1 & 7];
	}
	return 0;
}

bool sass_addresses_the_frame(const uint8_t *instruction)
{
	return instruction[3] == STACK_POINTER;
}

bool sass_converts_double(const uint8_t *instruction)
{
	return operation_of(instruction) == CONVERT_DOUBLE;
}
