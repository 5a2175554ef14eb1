#include "cubin/cubin.h"

#include <ctype.h>
#include <gelf.h>

enum {
	MACHINE_CUDA = 190,
	SYMBOL_IS_KERNEL = 0x10,
	/* From here on, the SM number is the second byte of e_flags, and not the first. */
	SECOND_ABI_VERSION = 8
};

bool cubin_begins(const void *data, size_t size)
{
	Elf64_Ehdr header;
	if (size < sizeof(header))
		return false;
	memcpy(&header, data, sizeof(header));
	return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == MACHINE_CUDA &&
	       header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB;
}

unsigned cubin_header_architecture(const void *data)
{
	Elf64_Ehdr header;
	memcpy(&header, data, sizeof(header));
	return (header.e_flags >> (header.e_ident[EI_ABIVERSION] >= SECOND_ABI_VERSION ? 8 : 0)) &
	       0xff;
}

char cubin_variant(const struct cubin *cubin)
{
	enum {
		FLAG_ONE_ARCHITECTURE = 0x800
	};
	static const uint8_t one_architecture[] = { 2, 9, 1 };
	Elf64_Ehdr header;
	memcpy(&header, cubin->image.data, sizeof(header));
	if (header.e_ident[EI_ABIVERSION] < SECOND_ABI_VERSION)
		return header.e_flags & FLAG_ONE_ARCHITECTURE ? 'a' : 0;
	Elf_Data *notes = elf_getdata(cubin_section(cubin, ".nv.compat"), NULL);
	bool is_marked = notes && notes->d_buf && notes->d_size >= sizeof(one_architecture) &&
			 memcmp(notes->d_buf, one_architecture, sizeof(one_architecture)) == 0;
	return is_marked ? 'a' : 0;
}

struct short_text cubin_architecture_name(unsigned architecture, char variant)
{
	struct short_text name;
	snprintf(name.text, sizeof(name.text), "sm_%u%.1s", architecture, &variant);
	return name;
}

static bool is_embedded(const struct cubin_function *function)
{
	return function->symbol[0] == '$';
}

static int by_section(const void *a, const void *b)
{
	const struct cubin_function *left = a, *right = b;
	return COMPARE(left->section, right->section) ?: COMPARE(is_embedded(left), is_embedded(right)) ?:
		COMPARE(left->symbol_index, right->symbol_index);
}

Elf_Data *cubin_section_numbers(const struct cubin *cubin)
{
	return elf_getdata(cubin_section(cubin, ".symtab_shndx"), NULL);
}

uint32_t cubin_symbol_section(Elf_Data *symbols, Elf_Data *numbers, int index)
{
	GElf_Sym symbol = { 0 };
	Elf32_Word number;
	gelf_getsym(symbols, index, &symbol);
	return symbol.st_shndx == SHN_XINDEX &&
			       gelf_getsymshndx(symbols, numbers, index, &symbol, &number)
		       ? number
		       : symbol.st_shndx;
}

static struct error *read_functions(struct cubin *cubin, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *symbols = elf_getdata(section, NULL);
	if (!symbols)
		return error_new("the cubin's symbol table is damaged");
	Elf_Data *numbers = cubin_section_numbers(cubin);
	GElf_Sym symbol;
	for (int i = 1; gelf_getsym(symbols, i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
			continue;
		const char *name = elf_strptr(cubin->elf, header->sh_link, symbol.st_name);
		if (!name)
			return error_new("the name of the cubin's symbol %d is damaged", i);
		TRY(vec_add(&cubin->functions,
			    (struct cubin_function){ name, (uint32_t)i,
						     cubin_symbol_section(symbols, numbers, i),
						     symbol.st_value, symbol.st_size,
						     symbol.st_other & SYMBOL_IS_KERNEL }));
	}
	vec_sort(&cubin->functions, by_section);
	return NULL;
}

struct error *cubin_init(struct cubin *cubin, struct bytes *image)
{
	*cubin = (struct cubin){ .image = *image };
	*image = (struct bytes){ 0 };
	if (!cubin_begins(cubin->image.data, cubin->image.size))
		return error_new("not a cubin");
	cubin->architecture = cubin_header_architecture(cubin->image.data);
	elf_version(EV_CURRENT);
	cubin->elf = elf_memory(cubin->image.data, cubin->image.size);
	if (!elf_nextscn(cubin->elf, NULL))
		return error_new("the cubin is cut short or damaged: it has no sections");
	for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
		GElf_Shdr header;
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
			return read_functions(cubin, section, &header);
	}
	return error_new("the cubin has no symbol table");
}

void cubin_deinit(struct cubin *cubin)
{
	vec_free(&cubin->functions);
	elf_end(TAKE(cubin->elf));
	bytes_deinit(&cubin->image);
}

static bool precedes_digit(const char *dollar)
{
	return dollar && isdigit((unsigned char)dollar[1]);
}

const char *cubin_callee_symbol(const char *symbol)
{
	const char *first = symbol[0] == '$' ? strchr(symbol + 1, '$') : NULL;
	if (!first)
		return symbol;
	/* GCC ends names in $WORD$NUMBER, as in main$_omp_fn$0. */
	for (const char *dollar = first, *next; dollar; dollar = next) {
		next = strchr(dollar + 1, '$');
		if (!precedes_digit(dollar) && !precedes_digit(next))
			return dollar + 1;
	}
	return first + 1;
}

bool cubin_is_compiler_routine(const char *symbol)
{
	const char *callee = cubin_callee_symbol(symbol);
	return starts_with(symbol, "$__internal") || starts_with(callee, "__cuda_sm") ||
	       starts_with(callee, "__internal_");
}

const struct cubin_function *cubin_find(const struct cubin *cubin, const char *symbol,
					uint32_t symbol_index)
{
	const struct cubin_function *embedded = NULL;
	vec_each(function, &cubin->functions) {
		if (strcmp(function->symbol, symbol) == 0)
			return function;
		if (function->symbol_index == symbol_index &&
		    strcmp(cubin_callee_symbol(function->symbol), symbol) == 0)
			embedded = function;
	}
	return embedded;
}

const struct cubin_function *cubin_owner(const struct cubin *cubin,
					 const struct cubin_function *function)
{
	while (function > cubin->functions.items && function[-1].section == function->section)
		function--;
	return function;
}

const struct cubin_function *cubin_function_at(const struct cubin *cubin,
					       const struct cubin_function *owner, uint64_t offset)
{
	const struct cubin_function *smallest = owner,
				    *end = cubin->functions.items + cubin->functions.count;
	for (const struct cubin_function *function = owner + 1;
	     function < end && function->section == owner->section; function++) {
		if (offset >= function->offset && offset - function->offset < function->size &&
		    (smallest == owner || function->size < smallest->size) && is_embedded(function))
			smallest = function;
	}
	return smallest;
}

size_t cubin_function_number(const struct cubin *cubin, const struct cubin_function *function)
{
	return (size_t)(function - cubin->functions.items);
}

const uint8_t *cubin_instruction(const struct cubin *cubin, uint32_t section, uint64_t offset)
{
	Elf_Data *code = elf_getdata(elf_getscn(cubin->elf, section), NULL);
	if (!code || !code->d_buf || offset >= code->d_size ||
	    code->d_size - offset < SASS_INSTRUCTION_SIZE)
		return NULL;
	return (const uint8_t *)code->d_buf + offset;
}

uint64_t cubin_code_size(const struct cubin *cubin, uint32_t section)
{
	Elf_Data *code = elf_getdata(elf_getscn(cubin->elf, section), NULL);
	return code && code->d_buf ? code->d_size : 0;
}

Elf_Scn *cubin_section(const struct cubin *cubin, const char *name)
{
	size_t names;
	if (elf_getshdrstrndx(cubin->elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
		GElf_Shdr header;
		const char *found = gelf_getshdr(section, &header)
					    ? elf_strptr(cubin->elf, names, header.sh_name)
					    : NULL;
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

struct cursor cubin_attributes(const struct cubin *cubin, const struct cubin_function *owner)
{
	AUTO_FREE char *name = text_format(".nv.info.%s", owner->symbol);
	const Elf_Data *data = name ? elf_getdata(cubin_section(cubin, name), NULL) : NULL;
	return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over("", 0);
}

bool cubin_next_attribute(struct cursor *attributes, uint8_t kind, struct cursor *ret)
{
	enum {
		FORMAT_SIZED = 4
	};
	/* The last two bytes of its head are the value, or else the size of one that follows. */
	for (const uint8_t *head; (head = cursor_take(attributes, 4));) {
		bool is_sized = head[0] == FORMAT_SIZED;
		size_t size = is_sized ? head[2] | head[3] << 8 : 2;
		const uint8_t *value = is_sized ? cursor_take(attributes, size) : head + 2;
		if (!value)
			return false;
		*ret = cursor_over(value, size);
		if (head[1] == kind)
			return true;
	}
	return false;
}

unsigned cubin_barriers(const struct cubin *cubin, const struct cubin_function *kernel)
{
	enum {
		BARRIER_COUNT = 0x4c,
		/* CUDA 12 keeps it in the flags of the code's section. */
		FIRST_FLAG = 20,
		FLAG_MASK = 0x1f
	};
	struct cursor attributes = cubin_attributes(cubin, kernel), value;
	uint8_t count;
	if (cubin_next_attribute(&attributes, BARRIER_COUNT, &value) &&
	    cursor_read(&value, &count, sizeof(count)))
		return count;
	GElf_Shdr header;
	return gelf_getshdr(elf_getscn(cubin->elf, kernel->section), &header)
		       ? header.sh_flags >> FIRST_FLAG & FLAG_MASK
		       : 0;
}
