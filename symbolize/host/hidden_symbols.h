/* Names for code that a module's own symbol tables leave out. */
#pragma once

#include "symbolize/host/module.h"

/*
 * Fedora, RHEL and their kin keep the symbols of a stripped module in .gnu_debugdata, as an ELF
 * file compressed with xz. Fills `ret` with that, or leaves its `elf` NULL and nothing to deinit.
 */
struct error *host_module_open_debugdata(const struct host_module *module, struct host_module *ret);
/* The function to which the entry of the PLT at `address` leads, or NULL. */
const char *host_module_plt_target(const struct host_module *module, uint64_t address);
