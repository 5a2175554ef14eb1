/* Keeps the source files that a cubin's line table names. */
#pragma once

#include "cubin/lines.h"
#include "sampler/store/session.h"

/* `file` is the absolute path that the cubin came from, or NULL if that is not known. */
struct error *cubin_sources_keep(struct session *session, const struct process *process,
				 const struct cubin_lines *lines, const char *file);
