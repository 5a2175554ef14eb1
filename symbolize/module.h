/* A host executable or library. Addresses are the file's own, before it was relocated. */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "base/table.h"

struct host_module {
	int fd;
	Elf *elf;
	char build_id[2 * 32 + 1]; /* hexadecimal; may be empty */
	bool symbols_loaded;
	VEC(struct host_symbol) symbols;
};

/* Takes `fd` over. Deinit after a failure too. */
struct error *host_module_init(struct host_module *module, int fd);
void host_module_deinit(struct host_module *module);

bool host_module_address(const struct host_module *module, uint64_t file_offset, uint64_t *ret);
/* Gives NULL unless a function's symbol covers the address: the nearest one would be a guess. */
struct error *host_module_symbol_at(struct host_module *module, uint64_t address, const char **ret);
/* The file offset of an exported function. */
bool host_module_find_export(const struct host_module *module, const char *name, uint64_t *ret);
/* A section's bytes, which live as long as the module, or NULL. */
const void *host_module_section(const struct host_module *module, const char *name,
				size_t *size_ret, uint64_t *file_offset_ret);
