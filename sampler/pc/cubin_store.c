#include "sampler/pc/cubin_store.h"

#include <inttypes.h>
#include <zstd.h>

#include "base/hash.h"
#include "cubin/fatbin.h"
#include "sampler/pc/cubin_sources.h"

#define STORE_LIMIT ((size_t)512 << 20)

void cubin_store_deinit(struct cubin_store *store)
{
	table_each(struct stored_cubin, cubin, &store->cubins) {
		bytes_deinit(&cubin->zstd);
		vec_free(&cubin->symbol_hashes);
	}
	table_deinit(&store->cubins);
}

uint64_t function_symbol_hash(const char *symbol)
{
	symbol = cubin_callee_symbol(symbol);
	return XXH3_64bits(symbol, strlen(symbol));
}

bool stored_cubin_defines(const struct stored_cubin *cubin, uint64_t symbol_hash)
{
	vec_each(hash, &cubin->symbol_hashes) {
		if (*hash == symbol_hash)
			return true;
	}
	return false;
}

static struct error *fill(struct stored_cubin *stored, const struct cubin *cubin)
{
	vec_each(function, &cubin->functions)
		TRY(vec_add(&stored->symbol_hashes, function_symbol_hash(function->symbol)));
	size_t bound = ZSTD_compressBound(cubin->image.size);
	AUTO_FREE char *packed = malloc(bound);
	TRY_ALLOC(packed);
	size_t size = ZSTD_compress(packed, bound, cubin->image.data, cubin->image.size, 1);
	if (ZSTD_isError(size))
		return &error_no_memory;
	TRY_ALLOC(stored->zstd.data = malloc(size));
	memcpy(stored->zstd.data, packed, size);
	stored->zstd.size = size;
	stored->size = cubin->image.size;
	return NULL;
}

struct error *cubin_store_add(struct cubin_store *store, struct bytes *image,
			      struct stored_cubin **ret)
{
	XXH128_hash_t hash = XXH3_128bits(image->data, image->size);
	CLEANUP(cubin_deinit) struct cubin cubin;
	struct error *damage = cubin_init(&cubin, image);
	*ret = table_find(&store->cubins, &hash, sizeof(hash));
	bool usable = !damage && store->held_bytes < STORE_LIMIT;
	error_free(damage);
	if (*ret)
		return NULL;
	if (!usable)
		return session_count(store->session, "lost_cubins", 1);
	TRY_ALLOC(*ret = table_put(&store->cubins, &hash, sizeof(hash), sizeof(**ret), NULL));
	TRY(fill(*ret, &cubin));
	store->held_bytes += (*ret)->zstd.size;
	return NULL;
}

struct opened_cubin {
	struct cubin cubin;
	struct cubin_lines lines;
};

static void close_cubin(struct opened_cubin *opened)
{
	cubin_lines_deinit(&opened->lines);
	cubin_deinit(&opened->cubin);
}

static struct error *open_cubin(const struct stored_cubin *stored, struct opened_cubin *opened)
{
	struct fatbin_entry packed = { stored->zstd.data, stored->zstd.size, stored->size,
				       FATBIN_ZSTD, 0 };
	struct bytes image;
	TRY(fatbin_extract(&packed, &image));
	TRY(cubin_init(&opened->cubin, &image));
	/* The join reads the table again, and reports damage. */
	error_free(cubin_lines_init(&opened->lines, &opened->cubin));
	return NULL;
}

struct error *stored_cubins_agree(const struct stored_cubin *a, const struct stored_cubin *b,
				  const char *symbol, uint32_t symbol_index, bool *ret)
{
	CLEANUP(close_cubin) struct opened_cubin left = { 0 }, right = { 0 };
	TRY(open_cubin(a, &left));
	TRY(open_cubin(b, &right));
	const struct cubin_function *in_left = cubin_find(&left.cubin, symbol, symbol_index);
	const struct cubin_function *in_right = cubin_find(&right.cubin, symbol, symbol_index);
	*ret = in_left && in_right && in_left->offset == in_right->offset &&
	       cubin_lines_same_code(&left.lines, cubin_owner(&left.cubin, in_left), &right.lines,
				     cubin_owner(&right.cubin, in_right));
	return NULL;
}

static struct error *keep_sources(struct cubin_store *store, const struct stored_cubin *stored,
				  const struct process *process, const char *file)
{
	CLEANUP(close_cubin) struct opened_cubin opened = { 0 };
	if (!store->session->keep_sources)
		return NULL;
	TRY(open_cubin(stored, &opened));
	return cubin_sources_keep(store->session, process, &opened.lines, file);
}

struct error *cubin_store_keep(struct cubin_store *store, struct stored_cubin *cubin,
			       const struct process *process, const char *file)
{
	if (cubin->id)
		return NULL;
	const XXH128_hash_t *hash = table_key(cubin);
	char text[33];
	snprintf(text, sizeof(text), "%016" PRIx64 "%016" PRIx64, hash->high64, hash->low64);
	cubin->id = writer_insert(store->session->writer, cubin, .hash = text,
				  .size = (int64_t)cubin->size,
				  .zstd = { cubin->zstd.data, (int64_t)cubin->zstd.size });
	return keep_sources(store, cubin, process, file);
}
