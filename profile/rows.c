#include "profile/rows.h"

#define LAYOUT(name, columns, keys) { #name, columns, keys, sizeof(struct name##_row) },
const struct table_layout recording_layouts[RECORDING_TABLE_COUNT] = { RECORDING_TABLES(LAYOUT) };

enum {
	BUCKET_BITS = 5
};

static int octave(uint64_t ns)
{
	return 63 - __builtin_clzll(ns | 1);
}

int duration_class(uint64_t ns)
{
	return octave(ns) / 2;
}

int duration_bucket(uint64_t ns)
{
	int shift = octave(ns) > BUCKET_BITS ? octave(ns) - BUCKET_BITS : 0;
	return (shift << BUCKET_BITS) + (int)(ns >> shift);
}
