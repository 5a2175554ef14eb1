/* Kernels that are static in two source files have two symbols, but can have one name. */
#pragma once

#include "profile/reader.h"
#include "symbolize/join/profile.h"

/*
 * Before a recording is joined: gives each such kernel its file, as in "scale(float*) [a.cu]". The
 * file, unlike the hashes in the symbol, stays the same from build to build.
 */
struct error *name_namesakes_apart(struct profile *profile, const struct recording *recording);
/* Whether `name` is the kernel's, but for that file. */
bool kernel_has_name(const struct kernel *kernel, const char *name);
