#include "sampler/cubin_search.h"

#include "base/clock.h"
#include "symbolize/module.h"

#define STEP_TIME (10 * MILLISECOND)

/* Each question holds a whole cubin in memory until the agent has read it. */
enum {
	MOST_OPEN_QUESTIONS = 4
};

struct search_entry {
	struct fatbin_entry fatbin;
	enum {
		UNASKED,
		ASKED,
		ANSWERED
	} state;
};

struct indexed_symbol {
	uint64_t hash;
	size_t entry;
};

struct wanted_symbol {
	uint64_t hash;
	unsigned architecture;
	size_t compared; /* with this many indexed symbols */
};

void cubin_search_deinit(struct cubin_search *search)
{
	table_each(struct host_module, file, &search->files)
		host_module_deinit(file);
	table_deinit(&search->files);
	vec_free(&search->entries);
	vec_free(&search->symbols);
	vec_free(&search->wanted);
}

static bool is_wanted_architecture(const struct cubin_search *search,
				   const struct fatbin_entry *entry)
{
	vec_each(wanted, &search->wanted) {
		if (!wanted->architecture || fatbin_runs_on(entry, wanted->architecture))
			return true;
	}
	return false;
}

struct error *cubin_search_want(struct cubin_search *search, const char *symbol,
				unsigned architecture)
{
	/* The target may have mapped more files since the last look. */
	search->listed_files = false;
	return vec_add(&search->wanted,
		       (struct wanted_symbol){ function_symbol_hash(symbol), architecture, 0 });
}

static struct error *list_entries(struct cubin_search *search, const struct host_module *file)
{
	static const char *const sections[] = { ".nv_fatbin", ".cask_resource" };
	AUTO_VEC fatbin_entries found = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		size_t size;
		uint64_t offset;
		const void *data = host_module_section(file, sections[i], &size, &offset);
		if (data)
			TRY(fatbin_scan(data, size, &found));
	}
	vec_each(entry, &found)
		TRY(vec_add(&search->entries, (struct search_entry){ *entry, UNASKED }));
	return NULL;
}

static struct error *list_files(struct cubin_search *search, struct process *process)
{
	search->listed_files = true;
	TRY(process_refresh_mappings(process));
	vec_each(mapping, &process->mappings) {
		uint64_t key[] = { mapping->device, mapping->inode };
		if (!mapping->executable || !mapping->inode ||
		    table_find(&search->files, key, sizeof(key)))
			continue;
		struct host_module *file =
			table_put(&search->files, key, sizeof(key), sizeof(*file), NULL);
		TRY_ALLOC(file);
		size_t before = search->entries.count;
		/* Kernels whose cubin stays unfound are reported by the join. */
		struct error *unreadable =
			host_module_init(file, process_open_mapping(process, mapping));
		if (!unreadable)
			TRY(list_entries(search, file));
		error_free(unreadable);
		if (search->entries.count == before)
			host_module_deinit(file);
	}
	return NULL;
}

static struct error *index_entry(struct cubin_search *search, size_t index)
{
	const struct fatbin_entry *entry = &search->entries.items[index].fatbin;
	if (!is_wanted_architecture(search, entry))
		return NULL;
	struct bytes image;
	CLEANUP(cubin_deinit) struct cubin cubin = { 0 };
	struct error *damage = fatbin_extract(entry, &image);
	error_free(damage ? damage : cubin_init(&cubin, &image));
	vec_each(function, &cubin.functions)
		TRY(vec_add(
			&search->symbols,
			(struct indexed_symbol){ function_symbol_hash(function->symbol), index }));
	return NULL;
}

static void ask(struct cubin_search *search, size_t index, struct link *link)
{
	struct search_entry *entry = &search->entries.items[index];
	AUTO_BYTES struct bytes image = { 0 };
	struct error *error = fatbin_extract(&entry->fatbin, &image);
	if (!error)
		error = link_request_crc(link, (uint32_t)index, &image);
	entry->state = error ? ANSWERED : ASKED;
	search->open_questions += !error;
	error_free(error);
}

static void ask_about_matches(struct cubin_search *search, struct link *link)
{
	vec_each(wanted, &search->wanted) {
		for (; wanted->compared < search->symbols.count; wanted->compared++) {
			const struct indexed_symbol *symbol =
				&search->symbols.items[wanted->compared];
			if (symbol->hash != wanted->hash ||
			    search->entries.items[symbol->entry].state != UNASKED)
				continue;
			if (search->open_questions == MOST_OPEN_QUESTIONS)
				return;
			ask(search, symbol->entry, link);
		}
	}
}

/* It goes on after a match: a second cubin with the same name and CRC would make that ambiguous. */
struct error *cubin_search_step(struct cubin_search *search, struct process *process,
				struct link *link)
{
	if (!search->wanted.count)
		return NULL;
	if (!search->listed_files)
		TRY(list_files(search, process));
	for (uint64_t end = clock_now() + STEP_TIME;
	     search->indexed_entries < search->entries.count && clock_now() < end;)
		TRY(index_entry(search, search->indexed_entries++));
	ask_about_matches(search, link);
	return NULL;
}

bool cubin_search_has_work(const struct cubin_search *search)
{
	return search->wanted.count &&
	       (!search->listed_files || search->indexed_entries < search->entries.count);
}

bool cubin_search_is_done(const struct cubin_search *search)
{
	vec_each(wanted, &search->wanted) {
		if (wanted->compared < search->symbols.count)
			return false;
	}
	return !cubin_search_has_work(search) && !search->open_questions;
}

struct error *cubin_search_answered(struct cubin_search *search, const struct message_crc *answer,
				    struct bytes *ret)
{
	*ret = (struct bytes){ 0 };
	if (answer->id >= search->entries.count || search->entries.items[answer->id].state != ASKED)
		return NULL;
	struct search_entry *entry = &search->entries.items[answer->id];
	entry->state = ANSWERED;
	search->open_questions--;
	return answer->valid ? fatbin_extract(&entry->fatbin, ret) : NULL;
}
