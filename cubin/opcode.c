#include "cubin/opcode.h"

#include "cubin/cubin.h"

enum {
	OPCODE_BITS = 12,
	/* The other bits give the kinds of the operands. */
	OPERATION_MASK = 0x1ff,
	HALF_FMA_OR_IADD = 0x35,
	PAIR_MULTIPLY_OR_MINIMUM = 0x24a,
	TENSOR_MEMORY_MMA = 0x1ea,
	CALL_ABSOLUTE = 0x943,
	CALL_RELATIVE = 0x944
};

/*
 * What nvdisasm printed for each value of the low bits, over cubins of NVIDIA's libraries for sm_70
 * to sm_120. Those with several meanings are in sass_opcode_name; newer targets spell RED as REDG.
 */
/* clang-format off */
static const char *const names[1 << OPCODE_BITS] = {
	[0x202] = "MOV", [0x207] = "SEL", [0x208] = "FSEL", [0x209] = "FMNMX",
	[0x20b] = "FSETP", [0x20c] = "ISETP", [0x20f] = "VIMNMX3", [0x210] = "IADD3",
	[0x211] = "LEA", [0x212] = "LOP3", [0x213] = "IABS", [0x215] = "VABSDIFF4",
	[0x216] = "PRMT", [0x217] = "IMNMX", [0x219] = "SHF", [0x21a] = "SGXT",
	[0x21b] = "BMSK", [0x220] = "FMUL", [0x221] = "FADD", [0x223] = "FFMA",
	[0x224] = "IMAD", [0x225] = "IMAD", [0x226] = "IDP", [0x227] = "IMAD",
	[0x228] = "DMUL", [0x229] = "DADD", [0x22a] = "DSETP", [0x22b] = "DFMA",
	[0x230] = "HADD2", [0x231] = "HFMA2", [0x232] = "HMUL2", [0x233] = "HSET2",
	[0x234] = "HSETP2", [0x236] = "VIADD", [0x237] = "IMMA", [0x23a] = "MOVM",
	[0x23c] = "HMMA", [0x23e] = "F2FP", [0x23f] = "DMMA", [0x240] = "HMNMX2",
	[0x243] = "F2IP", [0x245] = "I2FP", [0x246] = "VIADDMNMX", [0x248] = "VIMNMX",
	[0x249] = "FFMA2", [0x24a] = "UVIMNMX", [0x24b] = "FADD2", [0x251] = "UFSEL",
	[0x253] = "UFSETP", [0x256] = "UFMUL", [0x25a] = "UI2F", [0x25c] = "UF2I",
	[0x25d] = "UFRND", [0x25e] = "UI2FP", [0x27a] = "QMMA", [0x285] = "UIMNMX",
	[0x287] = "USEL", [0x28c] = "UISETP", [0x290] = "UIADD3", [0x291] = "ULEA",
	[0x292] = "ULOP3", [0x297] = "UIADD3", [0x299] = "USHF", [0x2a4] = "UIMAD",
	[0x2a5] = "UIMAD", [0x2a6] = "UIMAD", [0x2bd] = "UFLO", [0x2bf] = "UPOPC",
	[0x2ca] = "R2UR", [0x300] = "FLO", [0x301] = "BREV", [0x302] = "FCHK",
	[0x304] = "F2F", [0x305] = "F2I", [0x306] = "I2F", [0x307] = "FRND",
	[0x308] = "MUFU", [0x309] = "POPC", [0x310] = "F2F", [0x311] = "F2I",
	[0x312] = "I2F", [0x313] = "FRND", [0x31c] = "B2R", [0x31d] = "BAR",
	[0x343] = "CALL", [0x344] = "CALL", [0x348] = "WARPSYNC", [0x34e] = "LEPC",
	[0x355] = "BMOV", [0x35d] = "NANOSLEEP", [0x381] = "LDG", [0x385] = "ST",
	[0x386] = "STG", [0x387] = "STL", [0x388] = "STS", [0x389] = "SHFL",
	[0x38a] = "ATOM", [0x38b] = "ATOM", [0x38c] = "ATOMS", [0x38d] = "ATOMS",
	[0x3a1] = "MATCH", [0x3a8] = "ATOMG", [0x3a9] = "ATOMG", [0x3aa] = "QSPC",
	[0x3b4] = "UTMALDG", [0x3b5] = "UTMASTG", [0x3b6] = "UTMAREDG", [0x3ba] = "UBLKCP",
	[0x3bb] = "UBLKRED", [0x3bc] = "UBLKPF", [0x3c2] = "R2UR", [0x3c4] = "REDUX",
	[0x3c6] = "FENCE", [0x3ca] = "UGETNEXTWORKID", [0x3e9] = "UTCBAR", [0x402] = "MOV",
	[0x407] = "SEL", [0x411] = "LEA", [0x414] = "VABSDIFF", [0x419] = "SHF",
	[0x421] = "FADD", [0x423] = "FFMA", [0x424] = "IMAD", [0x429] = "DADD",
	[0x42a] = "DSETP", [0x42b] = "DFMA", [0x430] = "HADD2", [0x431] = "HFMA2",
	[0x434] = "HSETP2", [0x446] = "VIADDMNMX", [0x455] = "UFFMA", [0x47a] = "QMMA",
	[0x47f] = "OMMA", [0x482] = "UMOV", [0x487] = "USEL", [0x4a4] = "UIMAD",
	[0x51d] = "BAR", [0x547] = "BRA", [0x589] = "SHFL", [0x58d] = "ATOMS",
	[0x5a7] = "SYNCS", [0x5ab] = "CGAERRBAR", [0x5b2] = "SYNCS", [0x5b4] = "UTMALDG",
	[0x5b8] = "UTMAPF", [0x5e3] = "UTCATOMSWS", [0x607] = "SEL", [0x616] = "PRMT",
	[0x619] = "SHF", [0x621] = "FADD", [0x623] = "FFMA", [0x624] = "IMAD",
	[0x625] = "IMAD", [0x629] = "DADD", [0x62a] = "DSETP", [0x62b] = "DFMA",
	[0x630] = "HADD2", [0x631] = "HFMA2", [0x633] = "HSET2", [0x7ac] = "LDCU",
	[0x802] = "MOV", [0x803] = "P2R", [0x804] = "R2P", [0x805] = "CS2R",
	[0x806] = "VOTE", [0x807] = "SEL", [0x808] = "FSEL", [0x809] = "FMNMX",
	[0x80b] = "FSETP", [0x80c] = "ISETP", [0x810] = "IADD3", [0x811] = "LEA",
	[0x812] = "LOP3", [0x816] = "PRMT", [0x817] = "IMNMX", [0x819] = "SHF",
	[0x81a] = "SGXT", [0x81b] = "BMSK", [0x81c] = "PLOP3", [0x820] = "FMUL",
	[0x823] = "FFMA", [0x824] = "IMAD", [0x825] = "IMAD", [0x827] = "IMAD",
	[0x828] = "DMUL", [0x82b] = "DFMA", [0x82d] = "PREEXIT", [0x82e] = "ACQBULK",
	[0x82f] = "ELECT", [0x831] = "HFMA2", [0x832] = "HMUL2", [0x836] = "VIADD",
	[0x83b] = "LDSM", [0x844] = "STSM", [0x846] = "VIADDMNMX", [0x848] = "VIMNMX",
	[0x84a] = "UVIMNMX", [0x851] = "UFSEL", [0x853] = "UFSETP", [0x882] = "UMOV",
	[0x883] = "UP2UR", [0x886] = "VOTEU", [0x887] = "USEL", [0x88c] = "UISETP",
	[0x890] = "UIADD3", [0x891] = "ULEA", [0x892] = "ULOP3", [0x896] = "UPRMT",
	[0x897] = "UIADD3", [0x899] = "USHF", [0x89a] = "USGXT", [0x89c] = "UPLOP3",
	[0x8a4] = "UIMAD", [0x8a5] = "UIMAD", [0x8cb] = "CS2UR", [0x902] = "FCHK",
	[0x906] = "I2F", [0x908] = "MUFU", [0x918] = "NOP", [0x919] = "S2R",
	[0x91a] = "DEPBAR", [0x91b] = "ENDCOLLECTIVE", [0x91d] = "BAR", [0x941] = "BSYNC",
	[0x942] = "BREAK", [0x943] = "CALL", [0x944] = "CALL", [0x945] = "BSSY",
	[0x946] = "YIELD", [0x947] = "BRA", [0x948] = "WARPSYNC", [0x949] = "BRX",
	[0x94d] = "EXIT", [0x94e] = "LEPC", [0x950] = "RET", [0x958] = "BRXU",
	[0x95c] = "BPT", [0x95d] = "NANOSLEEP", [0x97e] = "LDG", [0x97f] = "STG",
	[0x980] = "LD", [0x981] = "LDG", [0x983] = "LDL", [0x984] = "LDS",
	[0x985] = "ST", [0x986] = "STG", [0x988] = "STS", [0x989] = "SHFL",
	[0x98a] = "ATOM", [0x98e] = "RED", [0x98f] = "CCTL", [0x992] = "MEMBAR",
	[0x9a2] = "ATOM", [0x9a3] = "ATOMG", [0x9a5] = "LDGMC", [0x9a6] = "REDG",
	[0x9a7] = "SYNCS", [0x9a8] = "ATOMG", [0x9ab] = "ERRBAR", [0x9af] = "LDGDEPBAR",
	[0x9b0] = "ARRIVES", [0x9b1] = "SYNCS", [0x9b7] = "UTMACMDFLUSH", [0x9b9] = "UTMACCTL",
	[0x9c3] = "S2UR", [0x9c5] = "WARPGROUP", [0x9c7] = "UCGABAR_ARV", [0x9c8] = "USETMAXREG",
	[0x9c9] = "USETSHMSZ", [0x9e3] = "UTCATOMSWS", [0x9e6] = "UTCSHIFT", [0x9e7] = "UTCCP",
	[0x9ed] = "STTM", [0x9ee] = "LDTM", [0x9f0] = "HGMMA", [0x9f1] = "IGMMA",
	[0x9f3] = "QGMMA", [0xa02] = "MOV", [0xa07] = "SEL", [0xa08] = "FSEL",
	[0xa09] = "FMNMX", [0xa0b] = "FSETP", [0xa0c] = "ISETP", [0xa10] = "IADD3",
	[0xa11] = "LEA", [0xa12] = "LOP3", [0xa13] = "IABS", [0xa17] = "IMNMX",
	[0xa19] = "SHF", [0xa20] = "FMUL", [0xa23] = "FFMA", [0xa24] = "IMAD",
	[0xa25] = "IMAD", [0xa26] = "IDP", [0xa27] = "IMAD", [0xa28] = "DMUL",
	[0xa2b] = "DFMA", [0xa31] = "HFMA2", [0xa32] = "HMUL2", [0xa3e] = "F2FP",
	[0xab9] = "ULDC", [0xabb] = "ULDC", [0xb00] = "FLO", [0xb02] = "FCHK",
	[0xb04] = "F2F", [0xb05] = "F2I", [0xb06] = "I2F", [0xb07] = "FRND",
	[0xb08] = "MUFU", [0xb10] = "F2F", [0xb11] = "F2I", [0xb12] = "I2F",
	[0xb13] = "FRND", [0xb1d] = "BAR", [0xb60] = "TEX", [0xb63] = "TLD4",
	[0xb66] = "TLD", [0xb6c] = "TXD", [0xb82] = "LDC", [0xb99] = "SULD",
	[0xb9d] = "SUST", [0xc02] = "MOV", [0xc07] = "SEL", [0xc08] = "FSEL",
	[0xc09] = "FMNMX", [0xc0b] = "FSETP", [0xc0c] = "ISETP", [0xc0f] = "VIMNMX3",
	[0xc10] = "IADD3", [0xc11] = "LEA", [0xc12] = "LOP3", [0xc13] = "IABS",
	[0xc17] = "IMNMX", [0xc19] = "SHF", [0xc20] = "FMUL", [0xc23] = "FFMA",
	[0xc24] = "IMAD", [0xc25] = "IMAD", [0xc26] = "IDP", [0xc27] = "IMAD",
	[0xc28] = "DMUL", [0xc2b] = "DFMA", [0xc31] = "HFMA2", [0xc32] = "HMUL2",
	[0xc36] = "VIADD", [0xc3e] = "F2FP", [0xc40] = "HMNMX2", [0xc45] = "I2FP",
	[0xc46] = "VIADDMNMX", [0xc48] = "VIMNMX", [0xc82] = "UMOV", [0xc87] = "USEL",
	[0xd00] = "FLO", [0xd05] = "F2I", [0xd06] = "I2F", [0xd07] = "FRND",
	[0xd08] = "MUFU", [0xd09] = "POPC", [0xd10] = "F2F", [0xd11] = "F2I",
	[0xd12] = "I2F", [0xd13] = "FRND", [0xdae] = "LDGSTS", [0xdbd] = "STAS",
	[0xdc7] = "UCGABAR_WAIT", [0xdf0] = "HGMMA", [0xdf1] = "IGMMA", [0xdf3] = "QGMMA",
	[0xe07] = "SEL", [0xe21] = "FADD", [0xe23] = "FFMA", [0xe24] = "IMAD",
	[0xe25] = "IMAD", [0xe29] = "DADD", [0xe2a] = "DSETP", [0xe2b] = "DFMA",
	[0xe46] = "VIADDMNMX", [0xe4b] = "FADD2", [0xf60] = "TEX", [0xf63] = "TLD4",
	[0xf66] = "TLD", [0xf6c] = "TXD", [0xf89] = "SHFL", [0xf8c] = "ATOMS",
	[0xf99] = "SULD", [0xf9d] = "SUST", [0xfae] = "LDGSTS",
};
/* clang-format on */

static unsigned opcode_of(const uint8_t *instruction)
{
	return (instruction[0] | instruction[1] << 8) & ((1 << OPCODE_BITS) - 1);
}

/* Blackwell's tcgen05.mma has the type of its inputs in bits 72 and 73, or for 4 bits in bit 62. */
static const char *tensor_memory_mma_name(const uint8_t *instruction)
{
	static const char *const by_type[] = { "UTCHMMA", "UTCIMMA", NULL, "UTCQMMA" };
	return instruction[7] & 0x40 ? "UTCOMMA" : by_type[instruction[9] & 3];
}

const char *sass_opcode_name(const uint8_t *instruction, unsigned architecture)
{
	unsigned opcode = opcode_of(instruction);
	if ((opcode & OPERATION_MASK) == HALF_FMA_OR_IADD)
		return architecture < 100 ? "HFMA2" : "IADD";
	if (opcode == PAIR_MULTIPLY_OR_MINIMUM && architecture < 110)
		return "FMUL2";
	if ((opcode & OPERATION_MASK) == TENSOR_MEMORY_MMA)
		return tensor_memory_mma_name(instruction);
	return names[opcode];
}

bool sass_is_absolute_call(const uint8_t *instruction)
{
	return opcode_of(instruction) == CALL_ABSOLUTE;
}

uint64_t sass_relative_target(const uint8_t *instruction, unsigned architecture, uint64_t offset)
{
	/* The distance counts 4 bytes, from bit 34. From sm_90, its low byte is at bit 16. */
	uint32_t high;
	memcpy(&high, instruction + 4, sizeof(high));
	uint32_t words = architecture >= 90 ? high >> 2 << 8 | instruction[2] : high >> 2;
	return (uint32_t)(offset + SASS_INSTRUCTION_SIZE + (uint64_t)words * 4);
}

bool sass_relative_call(const uint8_t *instruction, unsigned architecture, uint64_t offset,
			uint64_t *target_ret)
{
	if (opcode_of(instruction) != CALL_RELATIVE)
		return false;
	*target_ret = sass_relative_target(instruction, architecture, offset);
	return true;
}
