#include "symbolize/host/split_dwarf.h"

#include <dwarf.h>
#include <limits.h>

#include "base/cursor.h"

static const char *text_of(Dwarf_Die *unit, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

/* Before DWARF 5 all this was an extension, with attributes of its own. */
const char *split_unit_name(Dwarf_Die *unit)
{
	return text_of(unit, DW_AT_dwo_name) ?: text_of(unit, DW_AT_GNU_dwo_name);
}

static uint64_t number_of(Dwarf_Die *unit, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;
	dwarf_formudata(dwarf_attr(unit, name, &attribute), &value);
	return value;
}

static uint64_t id_of(Dwarf_Die *unit)
{
	uint64_t id = 0;
	dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

static void close_file(struct split_file *split)
{
	dwarf_sections_deinit(&split->sections);
	if (split->file.elf)
		host_module_deinit(&split->file);
}

/* A file that is not there, or is not ELF, is no error and stays closed. */
static struct error *open_file(struct split_file *split, const struct module_home *home,
			       const char *path)
{
	if (!host_module_try(&split->file, home->open(home->context, path)))
		return NULL;
	struct error *error = dwarf_sections_read(&split->sections, &split->file, ".dwo");
	if (error)
		close_file(split);
	return error ? error_wrap(error, "%s", path) : NULL;
}

static struct section_bytes part_of(struct section_bytes whole, uint64_t offset, uint64_t size)
{
	if (offset >= whole.size)
		return (struct section_bytes){ 0 };
	return (struct section_bytes){ whole.data + offset, MIN(size, whole.size - offset) };
}

/* DWARF 5, section 7.3.5.3. The index of the extension, version 2, has the same layout. */
static bool find_in_package(const struct split_file *package, uint64_t id,
			    struct section_bytes ret[DEBUG_SECTION_COUNT])
{
	size_t size;
	uint64_t offset;
	const void *bytes =
		package->file.elf
			? host_module_section(&package->file, ".debug_cu_index", &size, &offset)
			: NULL;
	if (!bytes)
		return false;
	struct cursor index = cursor_over(bytes, size);
	uint64_t version = cursor_uint_at(&index, 0, 2), columns = cursor_uint_at(&index, 4, 4),
		 rows = cursor_uint_at(&index, 8, 4), slots = cursor_uint_at(&index, 12, 4);
	uint64_t ids = 16, row_numbers = ids + 8 * slots, table = row_numbers + 4 * slots, row = 0;
	for (uint64_t slot = 0; slot < slots && !row && !index.failed; slot++) {
		if (cursor_uint_at(&index, ids + 8 * slot, 8) == id)
			row = cursor_uint_at(&index, row_numbers + 4 * slot, 4);
	}
	memcpy(ret, package->sections.of, sizeof(package->sections.of));
	for (uint64_t column = 0; row && column < columns && !index.failed; column++) {
		uint64_t kind = cursor_uint_at(&index, table + 4 * column, 4),
			 cell = table + 4 * (row * columns + column);
		enum dwarf_section which = kind == DW_SECT_INFO		 ? DEBUG_INFO
					   : kind == DW_SECT_ABBREV	 ? DEBUG_ABBREV
					   : kind == DW_SECT_STR_OFFSETS ? DEBUG_STR_OFFSETS
					   : kind == DW_SECT_RNGLISTS && version == 5
						   ? DEBUG_RNGLISTS
						   : DEBUG_SECTION_COUNT;
		uint64_t start = cursor_uint_at(&index, cell, 4);
		if (which != DEBUG_SECTION_COUNT)
			ret[which] = part_of(ret[which], start,
					     cursor_uint_at(&index, cell + 4 * rows * columns, 4));
	}
	return row && !index.failed;
}

/* Leaves the view empty unless it has the skeleton's unit: a .dwo file may be of a later build. */
static struct error *view_unit(struct split_unit *unit, Dwarf_Die *skeleton,
			       const struct dwarf_sections *of_skeleton,
			       const struct section_bytes own[DEBUG_SECTION_COUNT])
{
	struct section_bytes sections[DEBUG_SECTION_COUNT];
	memcpy(sections, own, sizeof(sections));
	/* What the linker must relocate stays in the module. */
	sections[DEBUG_ADDR] = part_of(of_skeleton->of[DEBUG_ADDR],
				       number_of(skeleton, DW_AT_addr_base)
					       ?: number_of(skeleton, DW_AT_GNU_addr_base),
				       SIZE_MAX);
	sections[DEBUG_RANGES] = part_of(of_skeleton->of[DEBUG_RANGES],
					 number_of(skeleton, DW_AT_GNU_ranges_base), SIZE_MAX);
	TRY(dwarf_view_init(&unit->view, sections));
	uint8_t type;
	for (Dwarf_CU *at = NULL;
	     unit->view.dwarf &&
	     dwarf_get_units(unit->view.dwarf, at, &at, NULL, &type, &unit->die, NULL) == 0;) {
		if (type == DW_UT_split_compile && id_of(&unit->die) == id_of(skeleton))
			return NULL;
	}
	dwarf_view_deinit(&unit->view);
	return NULL;
}

static struct error *find_unit(struct split_unit *unit, Dwarf_Die *skeleton,
			       const struct dwarf_sections *sections,
			       const struct module_home *home, struct split_package *package)
{
	char path[PATH_MAX];
	if (!package->is_sought) {
		package->is_sought = true;
		snprintf(path, sizeof(path), "%s.dwp", home->path);
		TRY(open_file(&package->contents, home, path));
	}
	struct section_bytes packaged[DEBUG_SECTION_COUNT];
	if (find_in_package(&package->contents, id_of(skeleton), packaged))
		TRY(view_unit(unit, skeleton, sections, packaged));

	const char *name = split_unit_name(skeleton),
		   *built_in = *name == '/' ? "" : text_of(skeleton, DW_AT_comp_dir) ?: "";
	int beside = (int)(path_base(home->path) - home->path);
	const struct {
		const char *folder;
		int length;
		const char *name;
	} places[] = { { built_in, PATH_MAX, name },
		       { home->path, beside, name },
		       { home->path, beside, path_base(name) } };
	for (size_t i = 0; i < ARRAY_SIZE(places) && !unit->view.dwarf; i++) {
		close_file(&unit->own);
		snprintf(path, sizeof(path), "%.*s/%s", places[i].length, places[i].folder,
			 places[i].name);
		TRY(open_file(&unit->own, home, path));
		if (!unit->own.file.elf)
			continue;
		/* The sections are in memory, and a program can have thousands of units. */
		close_descriptor(&unit->own.file.fd);
		TRY(view_unit(unit, skeleton, sections, unit->own.sections.of));
	}
	return unit->view.dwarf
		       ? NULL
		       : error_advise(
				 error_new("%s is missing, or of another build", name),
				 "Keep the .dwo files where the compiler wrote them, or put them or %s.dwp beside it.",
				 path_base(home->path));
}

struct error *split_unit_init(struct split_unit *unit, Dwarf_Die *skeleton,
			      const struct dwarf_sections *sections, const struct module_home *home,
			      struct split_package *package)
{
	struct error *error = find_unit(unit, skeleton, sections, home, package);
	if (error)
		split_unit_deinit(unit);
	return error;
}

void split_unit_deinit(struct split_unit *unit)
{
	dwarf_view_deinit(&unit->view);
	close_file(&unit->own);
}

void split_package_deinit(struct split_package *package)
{
	close_file(&package->contents);
}
