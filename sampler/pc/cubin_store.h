/* The cubins seen so far, compressed. Only those with samples go into the recording. */
#pragma once

#include "cubin/cubin.h"
#include "sampler/store/session.h"

struct stored_cubin {
	int64_t id; /* 0 until it is in the recording */
	size_t size;
	struct bytes zstd;
	VEC(uint64_t) symbol_hashes;
};

/* All zeroes but the session is ready. */
struct cubin_store {
	struct session *session;
	struct table cubins; /* by content hash: CUPTI's CRC reads only a few bytes */
	size_t held_bytes;
};

void cubin_store_deinit(struct cubin_store *store);

/* Takes `image` over. Gives NULL, and counts a loss, for a damaged cubin or a full store. */
struct error *cubin_store_add(struct cubin_store *store, struct bytes *image,
			      struct stored_cubin **ret);
/*
 * Puts the cubin into the recording, with the source files that it names, if it is not there.
 * `file` is the absolute path that it came from, or NULL for any of the process's.
 */
struct error *cubin_store_keep(struct cubin_store *store, struct stored_cubin *cubin,
			       const struct process *process, const char *file);

/* The same for "$kernel$callee" and for "callee", since CUPTI may use either. */
uint64_t function_symbol_hash(const char *symbol);
bool stored_cubin_defines(const struct stored_cubin *cubin, uint64_t symbol_hash);
/* Whether a function has the same instructions and lines in both, so that either cubin will do. */
struct error *stored_cubins_agree(const struct stored_cubin *a, const struct stored_cubin *b,
				  const char *symbol, uint32_t symbol_index, bool *ret);
