/* xxHash, compiled in: the agent may link nothing but libc. */
#pragma once

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>
