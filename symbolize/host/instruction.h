/* The parts of one x86-64 instruction (Intel's manual, volume 2, chapter 2 and appendix A). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	LONGEST_INSTRUCTION = 15,
	NO_REGISTER = -1,
	/* Added to an opcode that follows 0f; and what stands for all others and those of VEX. */
	TWO_BYTE_OPCODE = 0x100,
	VECTOR_OPCODE = 0x200
};

struct instruction_parts {
	unsigned length, opcode;
	bool is_wide, is_narrow; /* REX.W, and the prefix 66 */
	/* By their numbers in the encoding. `reg` may be a part of the opcode instead. */
	int reg;
	int rm;	  /* NO_REGISTER if the operand is memory */
	int base; /* NO_REGISTER unless the address is only this plus `displacement` */
	int64_t displacement, immediate;
};

/* False for a trap, and for what only a kernel or a damaged program would hold. */
bool instruction_decode(const uint8_t code[LONGEST_INSTRUCTION], struct instruction_parts *ret);
