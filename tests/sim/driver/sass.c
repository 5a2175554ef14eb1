/* Where a kernel's samples fall: a weight for each instruction and stall, read from its SASS. */
#include "tests/sim/driver/driver.h"

/* The low nine bits of the opcode; the three above them choose the kinds of operand. */
enum {
	OP_DMUL = 0x028,
	OP_DADD = 0x029,
	OP_DSETP = 0x02a,
	OP_DFMA = 0x02b,
	OP_MUFU = 0x108,
	OP_NOP = 0x118,
	OP_BAR = 0x11d,
	OP_BRA = 0x147,
	OP_LD = 0x180,
	OP_LDG = 0x181,
	OP_LDL = 0x183,
	OP_LDS = 0x184,
	OP_SHFL = 0x189,
	OP_ATOMG = 0x1a8,
};

/* Roughly the cycles that a warp waits. */
enum {
	WEIGHT_BARRIER = 1200,
	WEIGHT_GLOBAL = 400,
	WEIGHT_FP64 = 150,
	WEIGHT_SHARED = 30,
	WEIGHT_OTHER_RESULT = 6,
};

enum {
	SCOREBOARDS = 6
};

struct sass {
	unsigned opcode, stall_cycles, write_barrier, wait_mask;
};

static struct sass decode(const uint8_t *bytes)
{
	uint64_t words[2];
	memcpy(words, bytes, sizeof(words));
	return (struct sass){ words[0] & 0x1ff, (words[1] >> 41) & 15, (words[1] >> 46) & 7,
			      (words[1] >> 52) & 63 };
}

static uint32_t result_weight(unsigned opcode)
{
	switch (opcode) {
	case OP_LD:
	case OP_LDG:
	case OP_LDL:
	case OP_ATOMG:
		return WEIGHT_GLOBAL;
	case OP_LDS:
	case OP_SHFL:
	case OP_MUFU:
		return WEIGHT_SHARED;
	default:
		return WEIGHT_OTHER_RESULT;
	}
}

/* A section ends with a branch to itself and NOPs, which never run. */
static uint64_t code_end(const struct cubin *cubin, const struct cubin_function *function)
{
	uint64_t end = function->offset + function->size;
	while (end > function->offset + SASS_INSTRUCTION_SIZE) {
		const uint8_t *bytes =
			cubin_instruction(cubin, function->section, end - SASS_INSTRUCTION_SIZE);
		unsigned opcode = bytes ? decode(bytes).opcode : OP_NOP;
		if (opcode != OP_NOP)
			return opcode == OP_BRA ? end - SASS_INSTRUCTION_SIZE : end;
		end -= SASS_INSTRUCTION_SIZE;
	}
	return end;
}

void sass_weigh(const struct cubin *cubin, const struct cubin_function *function,
		struct sim_kernel *kernel)
{
	uint32_t pending[SCOREBOARDS] = { 0 };
	struct sass previous = { 0 };
	uint64_t end = code_end(cubin, function);
	for (uint64_t offset = function->offset; offset < end; offset += SASS_INSTRUCTION_SIZE) {
		const uint8_t *bytes = cubin_instruction(cubin, function->section, offset);
		if (!bytes)
			break;
		struct sass sass = decode(bytes);
		const struct cubin_function *named =
			sim.options.callee_names ? cubin_function_at(cubin, function, offset)
						 : function;
		struct sim_instruction instruction = {
			.function = named->symbol,
			.function_index = named->symbol_index,
			.offset = (uint32_t)(offset - named->offset),
			.weights = { [STALL_SELECTED] = 2,
				     [STALL_NOT_SELECTED] = 1,
				     [STALL_WAIT] = previous.stall_cycles },
		};

		uint32_t longest = 0;
		for (unsigned i = 0; i < SCOREBOARDS; i++) {
			if (sass.wait_mask & (1u << i)) {
				longest = MAX(longest, pending[i]);
				pending[i] = 0;
			}
		}
		instruction.weights[longest == WEIGHT_GLOBAL ? STALL_LONG_SCOREBOARD
							     : STALL_SHORT_SCOREBOARD] = longest;
		if (previous.opcode == OP_BAR)
			instruction.weights[STALL_BARRIER] = WEIGHT_BARRIER;
		if (sass.opcode >= OP_DMUL && sass.opcode <= OP_DFMA)
			instruction.weights[STALL_MATH_PIPE_THROTTLE] = WEIGHT_FP64;
		if (sass.write_barrier < SCOREBOARDS)
			pending[sass.write_barrier] =
				MAX(pending[sass.write_barrier], result_weight(sass.opcode));

		for (size_t stall = 0; stall < STALL_COUNT; stall++)
			kernel->total_weight += instruction.weights[stall];
		sim_must(vec_add(&kernel->instructions, instruction));
		previous = sass;
	}
}
