#include "base/table.h"

#include "base/hash.h"

/* In memory: the key, this header, the value. */
struct header {
	const void *key;
	uint64_t hash;
	size_t key_size;
	size_t index;
};

static const struct header *header_of(const void *value)
{
	return (const struct header *)value - 1;
}

const void *table_key(const void *value)
{
	return header_of(value)->key;
}

uint32_t table_index(const void *value)
{
	return (uint32_t)header_of(value)->index;
}

/* The slot that holds the key, or the free one where it belongs. */
static uint32_t *slot_for(const struct table *table, const void *key, size_t key_size,
			  uint64_t hash)
{
	size_t mask = table->slot_count - 1;
	for (size_t at = hash & mask;; at = (at + 1) & mask) {
		uint32_t *slot = &table->slots[at];
		if (!*slot)
			return slot;
		const struct header *header = header_of(table_at(table, *slot - 1));
		if (header->hash == hash && header->key_size == key_size &&
		    (!key_size || memcmp(header->key, key, key_size) == 0))
			return slot;
	}
}

static void *find_hashed(const struct table *table, const void *key, size_t key_size, uint64_t hash)
{
	uint32_t found = table->slots ? *slot_for(table, key, key_size, hash) : 0;
	return found ? table_at(table, found - 1) : NULL;
}

void *table_find(const struct table *table, const void *key, size_t key_size)
{
	return find_hashed(table, key, key_size, XXH3_64bits(key, key_size));
}

static bool make_room(struct table *table)
{
	if (table->slots && table_count(table) * 2 < table->slot_count)
		return true;
	size_t slot_count = MAX(table->slot_count * 2, 16);
	uint32_t *slots = calloc(slot_count, sizeof(*slots));
	if (!slots)
		return false;
	free(table->slots);
	table->slots = slots;
	table->slot_count = slot_count;
	for (size_t i = 0; i < table_count(table); i++) {
		const struct header *header = header_of(table_at(table, i));
		*slot_for(table, header->key, header->key_size, header->hash) = (uint32_t)i + 1;
	}
	return true;
}

void *table_put(struct table *table, const void *key, size_t key_size, size_t value_size,
		bool *added_ret)
{
	uint64_t hash = XXH3_64bits(key, key_size);
	void *value = find_hashed(table, key, key_size, hash);
	if (added_ret)
		*added_ret = !value;
	if (value)
		return value;

	const void *key_copy = arena_copy(&table->arena, key, key_size);
	struct header *header = arena_alloc(&table->arena, sizeof(*header) + value_size);
	if (!key_copy || !header || !make_room(table))
		return NULL;
	*header = (struct header){ key_copy, hash, key_size, table_count(table) };
	if (vec_add(&table->values, header + 1))
		return NULL;
	*slot_for(table, key, key_size, hash) = (uint32_t)table_count(table);
	return header + 1;
}

const char *table_intern(struct table *table, const char *text)
{
	void *value = table_put(table, text, strlen(text), 0, NULL);
	return value ? table_key(value) : NULL;
}

void table_deinit(struct table *table)
{
	vec_free(&table->values);
	free(table->slots);
	arena_deinit(&table->arena);
	*table = (struct table){ 0 };
}
