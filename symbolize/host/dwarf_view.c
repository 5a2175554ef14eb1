#include "symbolize/host/dwarf_view.h"

#include <gelf.h>
#include <zstd.h>

#include "base/cursor.h"

/* The recorder may share a memory limit with the target, and a small file can claim any size. */
#define MOST_INFLATED_GIB 4

enum {
	COMPRESSED_WITH_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc has from 2.37 */
	NAME_SIZE = 24
};

static const char names[DEBUG_SECTION_COUNT][NAME_SIZE] = {
	[DEBUG_INFO] = ".debug_info",	      [DEBUG_ABBREV] = ".debug_abbrev",
	[DEBUG_STR] = ".debug_str",	      [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_RNGLISTS] = ".debug_rnglists", [DEBUG_RANGES] = ".debug_ranges",
	[DEBUG_ADDR] = ".debug_addr",	      [DEBUG_LINE] = ".debug_line",
	[DEBUG_LINE_STR] = ".debug_line_str",
};

struct stored_section {
	Elf_Scn *section;
	enum {
		STORED_PLAIN,
		STORED_COMPRESSED,
		STORED_AS_ZDEBUG
	} form;
	Elf64_Chdr header;
	struct cursor packed;
};

/* Of several with one name the last counts: gcc writes a .dwo file's type units first. */
static struct stored_section find_section(Elf *elf, const char *name, const char *suffix)
{
	char plain[2 * NAME_SIZE], zdebug[2 * NAME_SIZE];
	snprintf(plain, sizeof(plain), "%.24s%s", name, suffix);
	snprintf(zdebug, sizeof(zdebug), ".z%.24s%s", name + 1, suffix);
	struct stored_section found = { 0 };
	size_t strings = 0;
	(void)elf_getshdrstrndx(elf, &strings);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *its = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS
					  ? elf_strptr(elf, strings, header.sh_name)
					  : NULL;
		if (its && strcmp(its, zdebug) == 0)
			found = (struct stored_section){ section, STORED_AS_ZDEBUG };
		else if (its && strcmp(its, plain) == 0)
			found = (struct stored_section){ section, header.sh_flags & SHF_COMPRESSED
									  ? STORED_COMPRESSED
									  : STORED_PLAIN };
	}
	return found;
}

static void read_compression_header(struct stored_section *stored)
{
	Elf_Data *data = stored->form == STORED_PLAIN ? NULL : elf_rawdata(stored->section, NULL);
	if (!data || !data->d_buf)
		return;
	stored->packed = cursor_over(data->d_buf, data->d_size);
	if (stored->form == STORED_COMPRESSED)
		cursor_read(&stored->packed, &stored->header, sizeof(stored->header));
	else
		stored->header.ch_size = __builtin_bswap64(
			cursor_uint_at(&stored->packed, strlen("ZLIB"), sizeof(uint64_t)));
}

static struct error *read_section(struct dwarf_sections *sections, enum dwarf_section which,
				  const struct stored_section *stored)
{
	if (stored->header.ch_type == COMPRESSED_WITH_ZSTD) {
		size_t size = stored->header.ch_size;
		void *bytes = sections->inflated[which] = malloc(size + 1);
		if (!bytes)
			return error_new("there is no memory for %s", names[which]);
		if (ZSTD_decompress(bytes, size, stored->packed.data + stored->packed.position,
				    cursor_left(&stored->packed)) != size)
			return error_new("cannot decompress %s: it is damaged", names[which]);
		sections->of[which] = (struct section_bytes){ bytes, size };
		return NULL;
	}
	if ((stored->form == STORED_COMPRESSED && elf_compress(stored->section, 0, 0) < 0) ||
	    (stored->form == STORED_AS_ZDEBUG && elf_compress_gnu(stored->section, 0, 0) < 0))
		return error_new("cannot decompress %s: %s", names[which], elf_errmsg(-1));
	Elf_Data *data = elf_getdata(stored->section, NULL);
	if (data && data->d_buf)
		sections->of[which] = (struct section_bytes){ data->d_buf, data->d_size };
	return NULL;
}

struct error *dwarf_sections_read(struct dwarf_sections *sections, const struct host_module *file,
				  const char *suffix)
{
	struct stored_section stored[DEBUG_SECTION_COUNT];
	uint64_t room = (uint64_t)MOST_INFLATED_GIB << 30;
	for (enum dwarf_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
		stored[i] = find_section(file->elf, names[i], suffix);
		read_compression_header(&stored[i]);
		if (__builtin_sub_overflow(room, stored[i].header.ch_size, &room))
			return error_advise(
				error_new("it would take more than %d GiB of memory",
					  MOST_INFLATED_GIB),
				"Store it uncompressed, with objcopy --decompress-debug-sections.");
	}
	for (enum dwarf_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
		if (stored[i].section)
			TRY(read_section(sections, i, &stored[i]));
	}
	return NULL;
}

void dwarf_sections_deinit(struct dwarf_sections *sections)
{
	for (enum dwarf_section i = 0; i < DEBUG_SECTION_COUNT; i++)
		free(sections->inflated[i]);
	*sections = (struct dwarf_sections){ 0 };
}

/* An ELF file whose debug sections are all empty. */
struct view_image {
	Elf64_Ehdr header;
	Elf64_Shdr null, strings, sections[DEBUG_SECTION_COUNT];
	char names[DEBUG_SECTION_COUNT][NAME_SIZE];
};

static void write_image(struct view_image *image)
{
	*image = (struct view_image){
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_version = EV_CURRENT,
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_shoff = offsetof(struct view_image, null),
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = 2 + DEBUG_SECTION_COUNT,
			    .e_shstrndx = 1 },
		.strings = { .sh_type = SHT_STRTAB,
			     .sh_offset = offsetof(struct view_image, names),
			     .sh_size = sizeof(names) },
	};
	memcpy(image->names, names, sizeof(names));
	image->strings.sh_name = NAME_SIZE - 1;
	for (enum dwarf_section i = 0; i < DEBUG_SECTION_COUNT; i++)
		image->sections[i] =
			(Elf64_Shdr){ .sh_name = i * NAME_SIZE, .sh_type = SHT_PROGBITS };
}

struct error *dwarf_view_init(struct dwarf_view *view,
			      const struct section_bytes sections[DEBUG_SECTION_COUNT])
{
	TRY_ALLOC(view->image = malloc(sizeof(*view->image)));
	write_image(view->image);
	TRY_ALLOC(view->elf = elf_memory((char *)view->image, sizeof(*view->image)));
	for (enum dwarf_section i = 0; i < DEBUG_SECTION_COUNT; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(view->elf, 2 + i), NULL);
		TRY_ALLOC(data);
		data->d_buf = (void *)sections[i].data;
		data->d_size = sections[i].size;
	}
	view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
	return NULL;
}

void dwarf_view_deinit(struct dwarf_view *view)
{
	dwarf_end(TAKE(view->dwarf));
	elf_end(TAKE(view->elf));
	free(TAKE(view->image));
}
