#include "symbolize/host/go_table.h"

enum {
	/* In the header. */
	COUNT = 8,
	TEXT = 24,
	NAMES = 32,
	PROGRAMS = 56,
	FUNCTIONS = 64,
	/* In a function's record. */
	NAME = 4,
	FRAME_SIZE_PROGRAM = 16,
	FLAGS_OF_1_18 = 37,
	FLAGS_OF_1_20 = 41,
	/* Its flags. */
	IS_OUTERMOST = 1,
	WRITES_SP = 2,

	ENTRY_SIZE = 8,
	WORD = 8,
	LARGEST_FRAME = 1 << 30
};

static struct go_table read_header(const struct host_module *module, struct cursor bytes,
				   unsigned flags_offset)
{
	struct go_table table = { bytes,
				  cursor_uint_at(&bytes, COUNT, WORD),
				  cursor_uint_at(&bytes, TEXT, WORD),
				  cursor_uint_at(&bytes, NAMES, WORD),
				  cursor_uint_at(&bytes, PROGRAMS, WORD),
				  cursor_uint_at(&bytes, FUNCTIONS, WORD),
				  flags_offset };
	/* A linker may leave it to the loader to write that address. */
	if (!table.text)
		host_module_find_symbol(module, "runtime.text", &table.text);
	return bytes.failed || !table.text || table.count > bytes.size / ENTRY_SIZE
		       ? (struct go_table){ 0 }
		       : table;
}

struct go_table go_table_of(const struct host_module *module)
{
	/* Position-independent code has the table among other data. */
	static const char *const homes[] = { ".gopclntab", ".data.rel.ro.gopclntab",
					     ".data.rel.ro" };
	static const uint8_t magic[] = { 0xff, 0xff, 0xff, 0, 0, 1, WORD };
	size_t size;
	uint64_t offset;
	if (!host_module_section(module, ".go.buildinfo", &size, &offset))
		return (struct go_table){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		const uint8_t *home = host_module_section(module, homes[i], &size, &offset);
		for (size_t at = 0; home && at + WORD < size; at += WORD) {
			if ((home[at] == 0xf0 || home[at] == 0xf1) &&
			    memcmp(home + at + 1, magic, sizeof(magic)) == 0)
				return read_header(module, cursor_over(home + at, size - at),
						   home[at] == 0xf0 ? FLAGS_OF_1_18
								    : FLAGS_OF_1_20);
		}
	}
	return (struct go_table){ 0 };
}

static uint64_t number_at(const struct go_table *table, uint64_t position, size_t size)
{
	struct cursor bytes = table->bytes;
	return cursor_uint_at(&bytes, position, size);
}

/* One more entry than functions marks the end of the last. */
static uint64_t start_of(const struct go_table *table, uint64_t index)
{
	return table->text + number_at(table, table->functions + index * ENTRY_SIZE, 4);
}

static uint32_t next_varint(struct cursor *bytes)
{
	uint32_t value = 0;
	uint8_t byte = 0x80;
	for (int shift = 0; shift < 32 && (byte & 0x80); shift += 7) {
		cursor_read(bytes, &byte, 1);
		value |= (uint32_t)(byte & 0x7f) << shift;
	}
	return value;
}

/* A program is pairs of a change of the value, in zigzag form, and the bytes of code that have it.
 */
static struct unwind_rule rule_at(const struct go_table *table, uint64_t program, uint64_t offset)
{
	struct cursor bytes = table->bytes;
	cursor_seek(&bytes, table->programs + program);
	uint32_t size = UINT32_MAX;
	for (uint64_t end = 0; end <= offset; end += next_varint(&bytes)) {
		uint32_t change = next_varint(&bytes);
		if (!program || bytes.failed || (!change && end))
			return (struct unwind_rule){ 0 };
		size += -(change & 1) ^ change >> 1;
	}
	if (size > LARGEST_FRAME)
		return (struct unwind_rule){ 0 };
	struct unwind_value saved_bp = { VALUE_AT_CFA, .offset = -2 * WORD };
	return (struct unwind_rule){
		.cfa = { VALUE_OF_REGISTER, UNWIND_SP, (int32_t)size + WORD },
		.bp = size ? saved_bp : (struct unwind_value){ VALUE_UNCHANGED },
		.ip = { VALUE_AT_CFA, .offset = -WORD },
	};
}

/* Gives the place of its record. */
static uint64_t read_function(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	uint64_t record =
		table->functions + number_at(table, table->functions + index * ENTRY_SIZE + 4, 4);
	struct cursor name = table->bytes;
	cursor_seek(&name, table->names + number_at(table, record + NAME, 4));
	*ret = (struct go_function){ cursor_string(&name), start_of(table, index),
				     start_of(table, index + 1) };
	return record;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	if (!table->count || address < start_of(table, 0) ||
	    address >= start_of(table, table->count))
		return false;
	uint64_t low = 0;
	for (uint64_t high = table->count; high - low > 1;) {
		uint64_t middle = low + (high - low) / 2;
		*(start_of(table, middle) <= address ? &low : &high) = middle;
	}
	uint64_t record = read_function(table, low, ret),
		 flags = number_at(table, record + table->flags_offset, 1);
	ret->switches_stacks = flags & WRITES_SP;
	ret->rule = rule_at(table, number_at(table, record + FRAME_SIZE_PROGRAM, 4),
			    address - ret->start);
	ret->rule.is_outermost = flags & IS_OUTERMOST;
	return *ret->name;
}

bool go_find_cgo_switch(const struct go_table *table, struct go_function *ret)
{
	/* A wrapper for Go's other calling convention has the same name, and not the flag. */
	for (uint64_t i = 0; i < table->count; i++) {
		read_function(table, i, ret);
		if (strcmp(ret->name, "runtime.asmcgocall") == 0 &&
		    go_function_at(table, ret->start, ret) && ret->switches_stacks)
			return true;
	}
	return false;
}
