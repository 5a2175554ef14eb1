#include "symbolize/host/instruction.h"

#include "base/cursor.h"

/*
 * What follows each opcode: nothing (.), ModRM (m), an immediate of 8 bits (b), of 16 (w), of 32
 * (d), of the operand's size up to 32 (z) or 64 (v), an address (o), ModRM and b or z (B, Z), or
 * ModRM and for `test` an immediate (t). x is not decoded.
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
				     "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
				     "xxxxxxxxxxxxxxxx................"
				     "xxxmxxxxzZbBxxxxbbbbbbbbbbbbbbbb"
				     "BZxBmmmmmmmmmmmm..........x....."
				     "oooo....bz......bbbbbbbbvvvvvvvv"
				     "BBw.xxBZx.xxxxxxmmmmxxx.mmmmmmmm"
				     "bbbbxxxxddxbxxxxxxxxx.tt..xx..mm";
static const char two_byte_forms[] = "xmxxx.xxxxxxxmxxmmmmmmmmmmmmmmmm"
				     "xxxxxxxxmmmmmmmmx.xxxxxxxxxxxxxx"
				     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
				     "ddddddddddddddddmmmmmmmmmmmmmmmm"
				     "xx.mBmxxxxxmBmmmmmxmxxmmmxBmmmmm"
				     "mmBmBBBm........mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

enum {
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8
};

static uint8_t next_byte(struct cursor *code)
{
	uint8_t byte;
	cursor_read(code, &byte, 1);
	return byte;
}

static int64_t next_signed(struct cursor *code, unsigned size)
{
	uint64_t value = 0;
	cursor_read(code, &value, size);
	return size ? (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

static char form_in_map(unsigned map, uint8_t opcode)
{
	if (map == 1)
		return two_byte_forms[opcode];
	static const char forms[] = "xxmBxmmx";
	return forms[MIN(map, 7)];
}

static char read_opcode(struct cursor *code, uint8_t first, unsigned *opcode_ret)
{
	*opcode_ret = VECTOR_OPCODE;
	if (first == 0xc5 || first == 0xc4 || first == 0x62) {
		unsigned map = first == 0xc5 ? 1 : next_byte(code) & (first == 0xc4 ? 0x1f : 7);
		cursor_take(code, first == 0x62 ? 2 : 1);
		return form_in_map(map, next_byte(code));
	}
	if (first != 0x0f)
		return one_byte_forms[*opcode_ret = first];
	uint8_t second = next_byte(code);
	if (second == 0x38 || second == 0x3a)
		return form_in_map(second == 0x38 ? 2 : 3, next_byte(code));
	*opcode_ret = TWO_BYTE_OPCODE + second;
	return two_byte_forms[second];
}

static void read_modrm(struct cursor *code, unsigned rex, struct instruction_parts *parts)
{
	int modrm = next_byte(code), mode = modrm >> 6, base = modrm & 7;
	parts->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
	if (mode == 3) {
		parts->rm = base | (rex & REX_B ? 8 : 0);
		return;
	}
	bool has_index = false;
	if (base == 4) {
		int sib = next_byte(code);
		has_index = (sib >> 3 & 7) != 4 || (rex & REX_X);
		base = sib & 7;
	}
	bool has_base = mode || base != 5;
	parts->displacement = next_signed(code, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
	if (has_base && !has_index)
		parts->base = base | (rex & REX_B ? 8 : 0);
}

static unsigned immediate_size(char form, const struct instruction_parts *parts)
{
	unsigned operand = parts->is_narrow && !parts->is_wide ? 2 : 4;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'd':
		return 4;
	case 'o':
		return 8;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return parts->is_wide ? 8 : operand;
	case 't':
		return parts->reg % 8 > 1 ? 0 : parts->opcode % 2 ? operand : 1;
	default:
		return 0;
	}
}

bool instruction_decode(const uint8_t bytes[LONGEST_INSTRUCTION], struct instruction_parts *ret)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	*ret = (struct instruction_parts){ .rm = NO_REGISTER, .base = NO_REGISTER };
	struct cursor code = cursor_over(bytes, LONGEST_INSTRUCTION);
	uint8_t byte = next_byte(&code), rex = 0;
	for (; memchr(prefixes, byte, sizeof(prefixes)); byte = next_byte(&code))
		ret->is_narrow |= byte == 0x66;
	if (byte >> 4 == 4) {
		rex = byte;
		byte = next_byte(&code);
	}
	ret->is_wide = rex & REX_W;
	ret->reg = (byte & 7) | (rex & REX_B ? 8 : 0);
	char form = read_opcode(&code, byte, &ret->opcode);
	if (strchr("mBZt", form))
		read_modrm(&code, rex, ret);
	ret->immediate = next_signed(&code, immediate_size(form, ret));
	ret->length = (unsigned)code.position;
	/* AMD's XOP shares its first byte with `pop`. */
	return form != 'x' && !code.failed && (ret->opcode != 0x8f || ret->reg == 0);
}
