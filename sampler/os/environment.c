#include "sampler/os/environment.h"

#include <fcntl.h>
#include <gelf.h>

#include "symbolize/host/module.h"

enum {
	BLOCK_SIZE = 4096, /* within one page, so it can be read whole or not at all */
	/* The kernel starts no program with more (bprm_stack_limits, in fs/exec.c). */
	LARGEST_ENVIRONMENT = 6 << 20,
	MOST_VARIABLES = 1 << 16,
};

static uint64_t slot_among(Elf *elf, Elf_Scn *relocations, const GElf_Shdr *header)
{
	Elf_Scn *table = elf_getscn(elf, header->sh_link);
	GElf_Shdr table_header;
	if (!gelf_getshdr(table, &table_header))
		return 0;
	Elf_Data *entries = elf_getdata(relocations, NULL), *symbols = elf_getdata(table, NULL);
	GElf_Rela entry;
	for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
		GElf_Sym symbol;
		const char *name = gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol)
					   ? elf_strptr(elf, table_header.sh_link, symbol.st_name)
					   : NULL;
		if (name && strcmp(name, "__environ") == 0)
			return entry.r_offset;
	}
	return 0;
}

/* Not the symbol itself: a program that names `environ` gets a copy of it, which libc then uses. */
static uint64_t slot_in_global_offset_table(Elf *elf)
{
	uint64_t slot = 0;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; !slot && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
			slot = slot_among(elf, section, &header);
	}
	return slot;
}

uint64_t environment_locate(const struct process *process)
{
	const struct mapping *code = process_find_library(process, "libc.so")
					     ?: process_find_library(process, "libc-2.");
	if (!code)
		return 0;
	CLEANUP(host_module_deinit) struct host_module libc;
	struct error *error = host_module_init(&libc, process_open_mapping(process, code));
	error_free(error);
	/* The first bytes of a mapping may lie before its segment, and the last ones after it. */
	uint64_t middle = (code->end - code->start) / 2, address;
	uint64_t slot = error ? 0 : slot_in_global_offset_table(libc.elf);
	return slot && host_module_address(&libc, code->offset + middle, &address)
		       ? code->start + middle - address + slot
		       : 0;
}

/* Neighbours in the list are mostly neighbours in memory, so the last block is kept. */
struct block {
	int memory;
	uint64_t start;
	char bytes[BLOCK_SIZE];
};

/* The bytes from `address` to the end of its block, or NULL. */
static const char *fetch(struct block *block, uint64_t address, size_t *size_ret)
{
	uint64_t start = address - address % BLOCK_SIZE;
	if (!start || (start != block->start &&
		       pread(block->memory, block->bytes, BLOCK_SIZE, (off_t)start) != BLOCK_SIZE))
		return NULL;
	block->start = start;
	*size_ret = BLOCK_SIZE - (address - start);
	return block->bytes + (address - start);
}

static bool fetch_pointer(struct block *block, uint64_t address, uint64_t *ret)
{
	size_t size;
	const char *bytes = fetch(block, address, &size);
	if (!bytes || size < sizeof(*ret))
		return false;
	memcpy(ret, bytes, sizeof(*ret));
	return true;
}

static bool copy_string(struct block *block, uint64_t address, FILE *out)
{
	for (size_t size; ftell(out) < LARGEST_ENVIRONMENT; address += size) {
		const char *bytes = fetch(block, address, &size);
		if (!bytes)
			return false;
		size_t length = strnlen(bytes, size);
		fwrite(bytes, 1, MIN(length + 1, size), out);
		if (length < size)
			return true;
	}
	return false;
}

static bool copy_list(int memory, uint64_t list, FILE *out)
{
	struct block pointers = { memory }, strings = { memory };
	for (uint64_t i = 0, string; i < MOST_VARIABLES; i++) {
		if (!fetch_pointer(&pointers, list + i * sizeof(string), &string))
			return false;
		if (!string)
			return true;
		if (!copy_string(&strings, string, out))
			return false;
	}
	return false;
}

static uint64_t pointer_at(int memory, uint64_t address)
{
	uint64_t pointer;
	return fetch_pointer(&(struct block){ memory }, address, &pointer) ? pointer : 0;
}

static bool read_live(const struct process *process, uint64_t location, struct bytes *ret)
{
	AUTO_CLOSE int memory = openat(process->folder_fd, "mem", O_RDONLY | O_CLOEXEC);
	uint64_t variable = pointer_at(memory, location), list = pointer_at(memory, variable);
	FILE *out = list ? open_memstream(&ret->data, &ret->size) : NULL;
	if (!out)
		return false;
	bool is_whole = copy_list(memory, list, out);
	/* setenv may have moved the list meanwhile. */
	return fclose(out) == 0 && is_whole && pointer_at(memory, variable) == list;
}

struct error *environment_read_at(const struct process *process, uint64_t location,
				  struct environment *ret)
{
	*ret = (struct environment){ 0 };
	ret->is_live = read_live(process, location, &ret->text);
	if (ret->is_live)
		return NULL;
	bytes_deinit(&ret->text);
	return process_read(process, &ret->text, "environ");
}

struct error *environment_read(const struct process *process, struct environment *ret)
{
	return environment_read_at(process, environment_locate(process), ret);
}

const char *environment_get(const struct environment *environment, const char *name)
{
	if (!environment)
		return getenv(name);
	size_t length = strlen(name);
	environment_each(assignment, environment) {
		if (starts_with(assignment, name) && assignment[length] == '=')
			return assignment + length + 1;
	}
	return NULL;
}
