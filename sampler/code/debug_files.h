/* Finds the files that hold a module's debug information, where debuggers look for them. */
#pragma once

#include "sampler/os/process.h"
#include "symbolize/host/module.h"

/*
 * Each fills `ret` and gives true, or leaves nothing to deinit. `path` is where the module lies for
 * the process. A file that does not belong to the module, by build id or checksum, is passed over.
 */
bool debug_file_find(const struct process *process, const struct host_module *module,
		     const char *path, struct host_module *ret);
/* The file that `file`, a module or its debug file, names in .gnu_debugaltlink. */
bool debug_file_find_supplement(const struct process *process, const struct host_module *file,
				const char *path, struct host_module *ret);
/* Takes `fd` over, which may be -1. */
bool debug_file_accept(int fd, const char *build_id, struct host_module *ret);

/* Writes the supplement's build id, and gives its path; or NULL if `file` needs none. */
const char *debug_file_supplement_name(const struct host_module *file,
				       char build_id_ret[BUILD_ID_SIZE]);
