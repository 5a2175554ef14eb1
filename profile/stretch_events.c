#include "profile/stretch_events.h"

#include <zstd.h>

#include "base/util.h"

struct error *stored_events_pack(const struct stored_event *events, size_t count, struct blob *ret)
{
	size_t bound = ZSTD_compressBound(count * sizeof(*events));
	AUTO_FREE void *packed = malloc(bound);
	TRY_ALLOC(packed);
	size_t size = ZSTD_compress(packed, bound, events, count * sizeof(*events), 1);
	if (ZSTD_isError(size))
		return error_new("cannot compress events: %s", ZSTD_getErrorName(size));
	*ret = (struct blob){ TAKE(packed), (int64_t)size };
	return NULL;
}

struct error *stored_events_unpack(struct blob packed, stored_events *ret)
{
	ret->count = 0;
	unsigned long long size = ZSTD_getFrameContentSize(packed.data, (size_t)packed.size);
	size_t count = size / sizeof(*ret->items);
	if (count > MOST_STORED_EVENTS || size % sizeof(*ret->items))
		return error_new("its events have an impossible size");
	TRY(vec_reserve(ret, count + 1));
	if (ZSTD_decompress(ret->items, size, packed.data, (size_t)packed.size) != size)
		return error_new("its events cannot be decompressed");
	ret->count = count;
	return NULL;
}
