#include "sampler/agent/cupti/function_names.h"

#include <pthread.h>
#include <search.h>

#include "base/util.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

static int by_address(const void *a, const void *b)
{
	return COMPARE((uintptr_t)a, (uintptr_t)b);
}

void function_names_keep(const char *name)
{
	if (!name)
		return;
	pthread_mutex_lock(&lock);
	/* Without memory for a node, a leak checker reports the name, and that is all. */
	(void)tsearch(name, &tree, by_address);
	pthread_mutex_unlock(&lock);
}
