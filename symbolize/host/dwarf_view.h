/*
 * libdw gets the sections that we choose, and never a file. Given a file, it opens those that this
 * one names, with our rights and not the target's, and inflates also the sections that we never
 * read. And it knows zstd only from elfutils 0.189, and DWARF packages from 0.191.
 */
#pragma once

#include <elfutils/libdw.h>

#include "symbolize/host/module.h"

enum dwarf_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_RNGLISTS,
	DEBUG_RANGES,
	DEBUG_ADDR,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_SECTION_COUNT
};

struct section_bytes {
	const uint8_t *data;
	size_t size;
};

/* All zeroes is empty. The bytes last as long as this and their file do. */
struct dwarf_sections {
	struct section_bytes of[DEBUG_SECTION_COUNT];
	void *inflated[DEBUG_SECTION_COUNT];
};

/* `suffix` is ".dwo" or "". A missing section is no error. Deinit after a failure too. */
struct error *dwarf_sections_read(struct dwarf_sections *sections, const struct host_module *file,
				  const char *suffix);
void dwarf_sections_deinit(struct dwarf_sections *sections);

/* All zeroes is empty. */
struct dwarf_view {
	Dwarf *dwarf; /* NULL if the sections hold no DWARF */
	Elf *elf;
	struct view_image *image;
};

/* The bytes must outlive the view. Deinit after a failure too. */
struct error *dwarf_view_init(struct dwarf_view *view,
			      const struct section_bytes sections[DEBUG_SECTION_COUNT]);
void dwarf_view_deinit(struct dwarf_view *view);
