#include "symbolize/python/pickle.h"

/* CPython's Lib/pickletools.py describes them. */
enum opcode {
	BININT = 'J',
	BININT1 = 'K',
	BININT2 = 'M',
	BINFLOAT = 'G',
	NONE = 'N',
	BINGET = 'h',
	LONG_BINGET = 'j',
	BINUNICODE = 'X',
	BINBYTES = 'B',
	SHORT_BINBYTES = 'C',
	PROTO = 0x80,
	LONG1 = 0x8a,
	LONG4 = 0x8b,
	SHORT_BINUNICODE = 0x8c,
	BINUNICODE8 = 0x8d,
	BINBYTES8 = 0x8e,
	MEMOIZE = 0x94,
	FRAME = 0x95,
	BYTEARRAY8 = 0x96,
};

/* Those that build containers and objects, and the two booleans. STOP is not among them. */
static const char without_argument[] = "()01QR]abestu}\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93";

/* The bytes of a number that follows the opcode, and whether it counts further bytes. */
static const struct argument {
	uint8_t size;
	bool is_length;
} arguments[256] = {
	[BININT] = { 4 },
	[BININT1] = { 1 },
	[BININT2] = { 2 },
	[BINFLOAT] = { 8 },
	[BINGET] = { 1 },
	[LONG_BINGET] = { 4 },
	[PROTO] = { 1 },
	[FRAME] = { 8 },
	[BINUNICODE] = { 4, true },
	[SHORT_BINUNICODE] = { 1, true },
	[BINUNICODE8] = { 8, true },
	[BINBYTES] = { 4, true },
	[SHORT_BINBYTES] = { 1, true },
	[BINBYTES8] = { 8, true },
	[BYTEARRAY8] = { 8, true },
	[LONG1] = { 1, true },
	[LONG4] = { 4, true },
};

void pickle_deinit(struct pickle *pickle)
{
	vec_free(&pickle->memo);
}

static struct pickle_item item_of(const struct pickle *pickle, uint8_t opcode, uint64_t number,
				  const void *data)
{
	switch (opcode) {
	case SHORT_BINUNICODE:
	case BINUNICODE:
	case BINUNICODE8:
		return (struct pickle_item){ PICKLE_STRING, cursor_over(data, number) };
	case BININT:
	case BININT1:
	case BININT2:
		return (struct pickle_item){ PICKLE_INTEGER, .integer = number };
	case NONE:
		return (struct pickle_item){ PICKLE_NONE };
	case BINGET:
	case LONG_BINGET:
		if (number < pickle->memo.count && pickle->memo.items[number].data)
			return (struct pickle_item){ PICKLE_STRING, pickle->memo.items[number] };
		return (struct pickle_item){ PICKLE_OTHER };
	default:
		return (struct pickle_item){
			arguments[opcode].size || (opcode && strchr(without_argument, opcode))
				? PICKLE_OTHER
				: PICKLE_END
		};
	}
}

struct error *pickle_next(struct pickle *pickle, struct pickle_item *ret)
{
	for (;;) {
		uint8_t opcode;
		uint64_t number = 0;
		cursor_read(&pickle->bytes, &opcode, 1);
		cursor_read(&pickle->bytes, &number, arguments[opcode].size);
		const void *data =
			arguments[opcode].is_length ? cursor_take(&pickle->bytes, number) : NULL;
		if (pickle->bytes.failed) {
			*ret = (struct pickle_item){ PICKLE_END };
			return NULL;
		}
		if (opcode == MEMOIZE) {
			TRY(vec_add(&pickle->memo, pickle->last.string));
		} else if (opcode != FRAME) {
			*ret = pickle->last = item_of(pickle, opcode, number, data);
			return NULL;
		}
	}
}

bool pickle_item_is(const struct pickle_item *item, const char *string)
{
	return item->kind == PICKLE_STRING && item->string.size == strlen(string) &&
	       memcmp(item->string.data, string, item->string.size) == 0;
}
