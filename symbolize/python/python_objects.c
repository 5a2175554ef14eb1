#include "symbolize/python/python_objects.h"

/* Pairs: a length in bytes, and a change of line. */
static int64_t line_from_pairs(struct cursor *table, int64_t line, int64_t index)
{
	enum {
		NO_LINE = -128
	};
	int64_t end = 0;
	for (const uint8_t *pair; (pair = cursor_take(table, 2));) {
		int change = pair[1] < 128 ? pair[1] : pair[1] - 256;
		end += pair[0];
		line += change == NO_LINE ? 0 : change;
		if (2 * index < end)
			return change == NO_LINE ? 0 : line;
	}
	return 0;
}

/* Six bits to a byte, the lowest first; the lowest bit of all is the sign. */
static int64_t read_signed(struct cursor *table)
{
	uint64_t value = 0;
	const uint8_t *byte;
	for (int shift = 0; shift < 36 && (byte = cursor_take(table, 1)); shift += 6) {
		value |= (uint64_t)(*byte & 63) << shift;
		if (!(*byte & 64))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only the first byte of an entry has its top bit set. It holds the entry's form and length. */
static int64_t line_from_locations(struct cursor *table, int64_t line, int64_t index)
{
	enum {
		SAME_LINE = 10,
		NO_COLUMNS = 13,
		LONG = 14,
		NO_LINE = 15
	};
	int64_t end = 0;
	for (const uint8_t *first; (first = cursor_take(table, 1));) {
		if (!(*first & 128))
			continue;
		int form = *first >> 3 & 15;
		if (form == NO_COLUMNS || form == LONG)
			line += read_signed(table);
		else if (form >= SAME_LINE && form != NO_LINE)
			line += form - SAME_LINE;
		end += (*first & 7) + 1;
		if (index < end)
			return form == NO_LINE || table->failed ? 0 : line;
	}
	return 0;
}

uint32_t python_line(unsigned minor_version, struct cursor table, int32_t first_line, int64_t index)
{
	int64_t line = first_line;
	if (index >= 0)
		line = minor_version == 10 ? line_from_pairs(&table, line, MIN(index, INT32_MAX))
					   : line_from_locations(&table, line, index);
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

static char *put_character(char *out, uint32_t character)
{
	/* Python keeps the bytes of a file name that are not UTF-8 as lone surrogates. */
	if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
		*out = (char)(character & 0xff);
		return out + 1;
	}
	if (character > 0x10ffff)
		character = 0xfffd;
	int following = 1 + (character >= 0x800) + (character >= 0x10000);
	*out++ = (char)((0xff80 >> following & 0xff) | character >> 6 * following);
	while (following--)
		*out++ = (char)(0x80 | (character >> 6 * following & 63));
	return out;
}

bool python_text(struct cursor characters, unsigned width, char *ret, size_t size)
{
	char *out = ret;
	uint32_t character = 0;
	while (width && width <= sizeof(character) && out + 4 < ret + size &&
	       cursor_read(&characters, &character, width))
		out = put_character(out, character);
	*out = '\0';
	return !cursor_left(&characters);
}
