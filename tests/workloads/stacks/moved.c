/* The plugin, which maps anonymous memory over its code, as libraries for huge pages do. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "plugin.c" /* NOLINT: all of it */

static __attribute__((constructor)) void move_code(void)
{
	enum {
		PAGE = 4096
	};
	char *page = (char *)plugin - (uintptr_t)plugin % PAGE;
	char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED || mprotect(memcpy(copy, page, PAGE), PAGE, PROT_READ | PROT_EXEC) ||
	    mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) != page)
		abort();
}
