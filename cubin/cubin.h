/* A cubin's functions and code. Every section starts at address 0, so an offset needs its section.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

#define SASS_INSTRUCTION_SIZE 16
/* Before sm_70, instructions had another size and form. */
#define OLDEST_ARCHITECTURE 70

struct cubin_function {
	const char *symbol; /* mangled; "$kernel$callee" for a callee copied into a kernel */
	uint32_t symbol_index;
	uint32_t section;
	uint64_t offset, size; /* within the section */
	bool is_kernel;
};

struct cubin {
	struct bytes image;
	Elf *elf;
	VEC(struct cubin_function) functions; /* by section; its owner comes first */
	unsigned architecture;		      /* 90 for sm_90 */
};

/* Whether the bytes begin as a cubin does. */
bool cubin_begins(const void *data, size_t size);
/* From the header of bytes that begin so. */
unsigned cubin_header_architecture(const void *data);
/* "sm_90a" */
struct short_text cubin_architecture_name(unsigned architecture, char variant);

/* Takes `image` over, whether or not it succeeds. Call cubin_deinit in both cases. */
struct error *cubin_init(struct cubin *cubin, struct bytes *image);
void cubin_deinit(struct cubin *cubin);
/* 'a' for code that runs on its one architecture only, as sm_90a does; otherwise 0. */
char cubin_variant(const struct cubin *cubin);

/*
 * The function that CUPTI calls `symbol`, or NULL. `symbol_index` settles only which copy of an
 * embedded callee is meant.
 */
const struct cubin_function *cubin_find(const struct cubin *cubin, const char *symbol,
					uint32_t symbol_index);
/* The function that owns the section of `function`: itself, unless it is an embedded callee. */
const struct cubin_function *cubin_owner(const struct cubin *cubin,
					 const struct cubin_function *function);
/* The smallest function around `offset` in the section of `owner`; `owner` if there is none. */
const struct cubin_function *cubin_function_at(const struct cubin *cubin,
					       const struct cubin_function *owner, uint64_t offset);
/* Its index in `functions`. */
size_t cubin_function_number(const struct cubin *cubin, const struct cubin_function *function);
/* The bytes of one instruction, or NULL. */
const uint8_t *cubin_instruction(const struct cubin *cubin, uint32_t section, uint64_t offset);

/* The size of a code section in bytes; 0 if it lies outside the cubin. */
uint64_t cubin_code_size(const struct cubin *cubin, uint32_t section);
/* The section of exactly that name, or NULL. */
Elf_Scn *cubin_section(const struct cubin *cubin, const char *name);
/* What the compiler has noted about a function, in its .nv.info section. */
struct cursor cubin_attributes(const struct cubin *cubin, const struct cubin_function *owner);
/* Moves past the next attribute of that kind, and gives its value. */
bool cubin_next_attribute(struct cursor *attributes, uint8_t kind, struct cursor *ret);
/* How many barriers a block of the kernel takes. */
unsigned cubin_barriers(const struct cubin *cubin, const struct cubin_function *kernel);
/* Past 65,279 sections, a table of its own says where the symbols are. Otherwise NULL. */
Elf_Data *cubin_section_numbers(const struct cubin *cubin);
uint32_t cubin_symbol_section(Elf_Data *symbols, Elf_Data *numbers, int index);

/* "callee" for "$kernel$callee"; any other symbol as it is. */
const char *cubin_callee_symbol(const char *symbol);
/* Whether the compiler supplied the function, which then has no source line of its own. */
bool cubin_is_compiler_routine(const char *symbol);
