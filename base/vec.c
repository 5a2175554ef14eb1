#include "base/vec.h"

struct error *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	if (needed <= *capacity)
		return NULL;
	size_t grown = MAX(needed, *capacity * 2 + 8);
	void *pointer;
	memcpy(&pointer, items, sizeof(pointer));
	pointer = reallocarray(pointer, grown, item_size);
	TRY_ALLOC(pointer);
	memcpy(items, &pointer, sizeof(pointer));
	*capacity = grown;
	return NULL;
}
