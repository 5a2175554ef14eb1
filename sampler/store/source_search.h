/*
 * Finds the sources of reproducible builds, whose paths are relative to a folder that they do not
 * name. It is looked for around the code and around the working folders.
 */
#pragma once

#include "sampler/os/process.h"
#include "symbolize/host/source_clues.h"

enum {
	LARGEST_SOURCE = 4 << 20
};

/* NULL is not. */
bool source_path_is_relative(const char *path);
/* Whether code from this program or library may have sources on the machine. */
bool source_may_lie_near(const char *module);

struct found_source {
	char *path; /* absolute, or NULL */
	struct bytes text;
	struct error *warning; /* why it was not found; NULL for what the user would not miss */
};

void found_source_deinit(struct found_source *found);
/*
 * `module` is the path of the code, "" if it has none, or NULL for all that the process has mapped.
 * Any thread may call this. Deinit `ret` after a failure too.
 */
struct error *source_search(const struct process *process, const char *module, const char *path,
			    const struct source_clues *clues, struct found_source *ret);
