#include "cubin/divisions.h"

#include "base/cursor.h"
#include "cubin/control.h"
#include "cubin/opcode.h"

#define PTX_SECTION ".nv_debug_ptx_txt"

/* The approximate forms are quick, and so is a whole number's division by a constant. */
static enum division_kind slow_division_in(const char *statement)
{
	statement += strspn(statement, " \t");
	if (starts_with(statement, "div.r") || starts_with(statement, "rcp.r"))
		return DIVISION_OF_FLOATS;
	bool is_whole = starts_with(statement, "div.s") || starts_with(statement, "div.u") ||
			starts_with(statement, "rem.");
	const char *divisor = strrchr(statement, ',');
	return is_whole && divisor && strchr(divisor, '%') ? DIVISION_OF_INTEGERS : DIVISION_NONE;
}

/* Each line of the text ends in a zero byte. Only linked cubins name the section that holds it. */
static struct error *read_statements(struct cubin_divisions *divisions, const char *file)
{
	const Elf_Data *data = elf_getdata(
		cubin_section(divisions->ptx.cubin, strcmp(file, "???") ? file : PTX_SECTION),
		NULL);
	if (!data || !data->d_buf)
		return NULL;
	struct cursor text = cursor_over(data->d_buf, data->d_size);
	for (uintptr_t line = 1; !text.failed; line++) {
		uintptr_t key[] = { (uintptr_t)file, line };
		enum division_kind kind = slow_division_in(cursor_string(&text));
		if (!kind)
			continue;
		enum division_kind *known =
			table_put(&divisions->statements, key, sizeof(key), sizeof(kind), NULL);
		TRY_ALLOC(known);
		*known = kind;
	}
	return NULL;
}

struct error *cubin_divisions_init(struct cubin_divisions *divisions, const struct cubin *cubin)
{
	*divisions = (struct cubin_divisions){ 0 };
	struct error *error = cubin_lines_init_ptx(&divisions->ptx, cubin);
	if (error == &error_no_memory)
		return error;
	error_free(error);
	table_each(void, file, &divisions->ptx.strings)
		TRY(read_statements(divisions, table_key(file)));
	return NULL;
}

void cubin_divisions_deinit(struct cubin_divisions *divisions)
{
	cubin_lines_deinit(&divisions->ptx);
	table_deinit(&divisions->statements);
}

/* Loads of the operands, and spills, are given to the statement too. */
static bool only_computes(const uint8_t *instruction, unsigned architecture)
{
	enum sass_unit unit = sass_control_of(instruction, architecture, 0).unit;
	return unit == UNIT_SPECIAL_MATH || unit == UNIT_DOUBLE ||
	       (unit == UNIT_OTHER && !strstr(sass_opcode_name(instruction, architecture), "LDC"));
}

enum division_kind cubin_divides_at(const struct cubin_divisions *divisions,
				    const struct cubin_function *owner, uint64_t offset)
{
	const struct cubin *cubin = divisions->ptx.cubin;
	const uint8_t *instruction = cubin_instruction(cubin, owner->section, offset);
	if (!instruction || !table_count(&divisions->statements))
		return DIVISION_NONE;
	struct cubin_frame frames[CUBIN_MAX_FRAMES];
	cubin_lines_lookup(&divisions->ptx, owner, offset, frames);
	uintptr_t key[] = { (uintptr_t)frames[0].file, frames[0].line };
	const enum division_kind *kind = table_find(&divisions->statements, key, sizeof(key));
	return kind && only_computes(instruction, cubin->architecture) ? *kind : DIVISION_NONE;
}
