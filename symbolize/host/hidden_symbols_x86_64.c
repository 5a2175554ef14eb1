#include <errno.h>
#include <gelf.h>
#include <lzma.h>
#include <sys/mman.h>

#include "base/file.h"
#include "symbolize/host/hidden_symbols.h"

enum {
	LARGEST_DEBUGDATA = 256 << 20
};

static struct error *unpack_xz(const void *packed, size_t size, int fd)
{
	CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret state = lzma_stream_decoder(&stream, LARGEST_DEBUGDATA, 0);
	stream.next_in = packed;
	stream.avail_in = size;
	while (state == LZMA_OK && stream.total_out < LARGEST_DEBUGDATA) {
		uint8_t part[1 << 16];
		stream.next_out = part;
		stream.avail_out = sizeof(part);
		state = lzma_code(&stream, LZMA_FINISH);
		TRY(file_write_fd(fd, part, sizeof(part) - stream.avail_out));
	}
	return state == LZMA_STREAM_END ? NULL : error_new("it is damaged, or too large");
}

struct error *host_module_open_debugdata(const struct host_module *module, struct host_module *ret)
{
	size_t size;
	uint64_t offset;
	const void *packed = host_module_section(module, ".gnu_debugdata", &size, &offset);
	if (!packed)
		return NULL;
	AUTO_CLOSE int fd = memfd_create("gpusample-debugdata", MFD_CLOEXEC);
	struct error *error =
		fd < 0 ? error_os(errno, "memfd_create") : unpack_xz(packed, size, fd);
	if (!error && !host_module_try(ret, take_descriptor(&fd)))
		error = error_new("it holds no ELF file");
	return error ? error_wrap(error, "cannot decompress .gnu_debugdata") : NULL;
}

/* .plt.sec is for indirect branch tracking, and .plt.got for functions whose address is taken. */
static bool find_plt(Elf *elf, uint64_t address, GElf_Shdr *ret)
{
	size_t strings = 0;
	(void)elf_getshdrstrndx(elf, &strings);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, ret) && (ret->sh_flags & SHF_EXECINSTR) &&
		    address - ret->sh_addr < ret->sh_size)
			return starts_with(elf_strptr(elf, strings, ret->sh_name) ?: "", ".plt");
	}
	return false;
}

static const char *symbol_for_slot(Elf *elf, uint64_t slot)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header, table;
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;
		Elf_Scn *symbols = elf_getscn(elf, header.sh_link);
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela relocation;
		GElf_Sym symbol;
		for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
			if (relocation.r_offset == slot && gelf_getshdr(symbols, &table) &&
			    gelf_getsym(elf_getdata(symbols, NULL),
					(int)GELF_R_SYM(relocation.r_info), &symbol) &&
			    symbol.st_name)
				return elf_strptr(elf, table.sh_link, symbol.st_name);
		}
	}
	return NULL;
}

/* An entry jumps through its slot in the GOT, with `jmp *disp32(%rip)`, whatever comes before. */
const char *host_module_plt_target(const struct host_module *module, uint64_t address)
{
	static const uint8_t jump[] = { 0xff, 0x25 };
	GElf_Shdr plt;
	if (!find_plt(module->elf, address, &plt))
		return NULL;
	uint8_t code[16];
	int32_t distance;
	size_t size = plt.sh_entsize == 8 ? 8 : sizeof(code);
	uint64_t entry = address - (address - plt.sh_addr) % size;
	const uint8_t *at = host_module_read(module, entry, code, size)
				    ? memmem(code, size - sizeof(distance), jump, sizeof(jump))
				    : NULL;
	if (!at)
		return NULL;
	memcpy(&distance, at + sizeof(jump), sizeof(distance));
	uint64_t end = entry + (uint64_t)(at - code) + sizeof(jump) + sizeof(distance);
	return symbol_for_slot(module->elf, end + (uint64_t)(int64_t)distance);
}
