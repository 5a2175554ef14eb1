#include <dwarf.h>

#include "base/util.h"
#include "symbolize/python/python_collector.h"

/* With gc.DEBUG_STATS, the collector's main function prints this (Python/gc.c). */
#define MESSAGE "gc: collecting generation %d..."

struct section {
	const uint8_t *data;
	size_t size;
	uint64_t address;
};

struct image {
	struct section code, index;
};

/* Empty if there is none. */
static struct section section_named(const struct host_module *file, const char *name)
{
	struct section section;
	uint64_t offset;
	section.data = host_module_section(file, name, &section.size, &offset);
	return section.data && host_module_address(file, offset, &section.address)
		       ? section
		       : (struct section){ 0 };
}

static uint64_t signed_at(const struct section *section, size_t offset)
{
	int32_t value;
	memcpy(&value, section->data + offset, sizeof(value));
	return (uint64_t)(int64_t)value;
}

/* .eh_frame_hdr lists where functions start. Empty unless the function lies within the code. */
static struct function_range function_at(const struct image *image, uint64_t address)
{
	enum {
		HEADER = 12,
		ENTRY = 8
	};
	const struct section *index = &image->index, *code = &image->code;
	struct function_range range = { 0, code->address + code->size };
	if (index->size < HEADER || index->data[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return (struct function_range){ 0 };
	for (size_t low = 0, high = (index->size - HEADER) / ENTRY; low < high;) {
		size_t middle = (low + high) / 2;
		uint64_t start = index->address + signed_at(index, HEADER + middle * ENTRY);
		if (start <= address) {
			range.start = start;
			low = middle + 1;
		} else {
			range.end = MIN(range.end, start);
			high = middle;
		}
	}
	return range.start >= code->address && address < range.end ? range
								   : (struct function_range){ 0 };
}

static bool covers(struct function_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

/* Where the bytes at `address` lead, if they are a jump of 32 bits within `range`; else 0. */
static uint64_t jump_at(const struct section *code, struct function_range range, uint64_t address)
{
	if (range.end - address < 5)
		return 0;
	size_t at = address - code->address;
	bool is_conditional = at && code->data[at - 1] == 0x0f && (code->data[at] & 0xf0) == 0x80;
	return code->data[at] == 0xe9 || is_conditional ? address + 5 + signed_at(code, at + 1) : 0;
}

static bool jumps_into(const struct section *code, struct function_range from,
		       struct function_range to)
{
	for (uint64_t at = from.start; at < from.end; at++) {
		if (covers(to, jump_at(code, from, at)))
			return true;
	}
	return false;
}

static bool has_part_at(const struct python_collector *collector, uint64_t address)
{
	for (size_t i = 0; i < collector->count; i++) {
		if (covers(collector->parts[i], address))
			return true;
	}
	return false;
}

/* The message is mostly printed in a cold part. Only parts of one function jump into each other. */
static void add_parts(const struct image *image, uint64_t address,
		      struct python_collector *collector)
{
	struct function_range own = function_at(image, address);
	if (!own.end || has_part_at(collector, address) ||
	    collector->count == ARRAY_SIZE(collector->parts))
		return;
	collector->parts[collector->count++] = own;
	for (uint64_t at = own.start;
	     at < own.end && collector->count < ARRAY_SIZE(collector->parts); at++) {
		uint64_t target = jump_at(&image->code, own, at);
		struct function_range other = target && !has_part_at(collector, target)
						      ? function_at(image, target)
						      : (struct function_range){ 0 };
		if (jumps_into(&image->code, other, own))
			collector->parts[collector->count++] = other;
	}
}

struct python_collector python_collector_find(const struct host_module *file)
{
	struct python_collector collector = { 0 };
	size_t size;
	uint64_t offset;
	struct section constants = section_named(file, ".rodata");
	const uint8_t *text =
		constants.data && !host_module_section(file, ".symtab", &size, &offset)
			? memmem(constants.data, constants.size, MESSAGE, strlen(MESSAGE))
			: NULL;
	if (!text)
		return collector;
	uint64_t message = constants.address + (uint64_t)(text - constants.data);
	const struct image image = { section_named(file, ".text"),
				     section_named(file, ".eh_frame_hdr") };
	const struct section *code = &image.code;
	/* It is loaded by `lea message(%rip)`, or in a program at a fixed address by `mov
	 * $message`. */
	for (size_t at = 2; at + 4 <= code->size; at++) {
		uint64_t value = signed_at(code, at);
		if ((code->address + at + 4 + value == message && code->data[at - 2] == 0x8d) ||
		    (value == message && (code->data[at - 1] & 0xf8) == 0xb8))
			add_parts(&image, code->address + at, &collector);
	}
	return collector;
}

bool python_is_collector(const struct python_collector *collector, const char *symbol,
			 uint64_t address)
{
	return has_part_at(collector, address) ||
	       (symbol &&
		(starts_with(symbol, "gc_collect_main") || starts_with(symbol, "_PyGC_Collect")));
}
