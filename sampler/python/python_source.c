#include "sampler/python/python_source.h"

enum {
	MOST_LINES = 1 << 16,
	LONGEST_LINE = 1 << 16,
	MOST_INTERACTIVE_ENTRIES = 1 << 14,
	/* An entry is (size, time, lines, name), or just (loader,) until somebody asks for it. */
	ENTRY_LINES = 2,
};

/* From 3.13 the prompt's inputs are kept apart, by (file, qualified name, first line). */
static uint64_t find_interactive_entry(struct python_heap *heap, uint64_t cache, const char *file)
{
	AUTO_VEC python_items entries = { 0 }, key = { 0 };
	(void)python_dict(heap, cache, MOST_INTERACTIVE_ENTRIES, &entries);
	vec_each(entry, &entries) {
		if (python_sequence(heap, entry->key, 1, &key) && key.count &&
		    python_string_equals(heap, key.items[0].value, file))
			return entry->value;
	}
	return 0;
}

struct error *python_cached_source(struct python_heap *heap, const char *file, size_t limit,
				   struct bytes *ret)
{
	/* Whatever is under these names, other code has them too. */
	if (strcmp(file, "<string>") == 0 || strcmp(file, "<stdin>") == 0)
		return NULL;
	uint64_t linecache = python_module_globals(heap, "linecache");
	uint64_t entry =
		python_dict_get(heap, python_dict_get(heap, linecache, "cache"), file)
			?: find_interactive_entry(
				   heap, python_dict_get(heap, linecache, "_interactive_cache"),
				   file);
	AUTO_VEC python_items parts = { 0 }, lines = { 0 };
	if (!python_sequence(heap, entry, ENTRY_LINES + 1, &parts) || parts.count <= ENTRY_LINES ||
	    !python_sequence(heap, parts.items[ENTRY_LINES].value, MOST_LINES, &lines) ||
	    lines.count == MOST_LINES)
		return NULL;
	AUTO_VEC VEC(char) text = { 0 };
	vec_each(line, &lines) {
		TRY(vec_reserve(&text, text.count + LONGEST_LINE + 1));
		char *start = text.items + text.count;
		if (text.count > limit || !python_string(heap, line->value, start, LONGEST_LINE))
			return NULL;
		text.count = (size_t)(stpcpy(start + strcspn(start, "\n"), "\n") - text.items);
	}
	ret->size = text.count;
	ret->data = TAKE(text.items);
	return NULL;
}
