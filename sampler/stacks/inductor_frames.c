#include "sampler/stacks/inductor_frames.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stddef.h>

#include "base/clock.h"
#include "symbolize/python/inductor_wrapper.h"

enum {
	LARGEST_FILE = 32 << 20,
	KEY_WITHIN = 2048, /* bytes of an entry's start */
	DEEPEST_TRACEBACK = 32,
	/* So many names are looked at however long it takes, so that a busy machine changes
	 * nothing. */
	ASSURED_VISITS = 1024,
};

/* A cache can have years of entries on a network's disk, and the recorder must get back to work. */
#define LONGEST_SEARCH (100 * MILLISECOND)
#define ALL_SEARCHES (2 * SECOND)

struct known_wrapper {
	struct inductor_wrapper wrapper;
	bool is_mapped;
};

struct search {
	struct inductor_store *store;
	const struct process *process;
	uint64_t deadline;
};

void inductor_store_deinit(struct inductor_store *store)
{
	table_each(struct known_wrapper, known, &store->wrappers)
		inductor_wrapper_deinit(&known->wrapper);
	table_deinit(&store->wrappers);
	table_deinit(&store->entries);
	table_deinit(&store->seen_entries);
}

/* A file that cannot be read has no bytes, and its frame then stays as it is. */
static struct bytes read_file(const struct process *process, const char *path)
{
	struct bytes bytes = { 0 };
	AUTO_CLOSE int fd = process_open_file(process, path);
	if (fd >= 0)
		error_free(file_read_fd(fd, LARGEST_FILE, &bytes));
	return bytes;
}

static struct error *note_entry(const struct search *search, const char *path)
{
	bool added;
	const void *seen = table_put(&search->store->seen_entries, path, strlen(path), 0, &added);
	TRY_ALLOC(seen);
	char start[KEY_WITHIN];
	AUTO_CLOSE int fd = added ? process_open_file(search->process, path) : -1;
	ssize_t size = fd < 0 ? 0 : pread(fd, start, sizeof(start), 0);
	struct cursor key = inductor_entry_key(cursor_over(start, (size_t)MAX(size, 0)));
	if (!key.size)
		return NULL;
	const char **entry =
		table_put(&search->store->entries, key.data, key.size, sizeof(*entry), NULL);
	TRY_ALLOC(entry);
	*entry = table_key(seen);
	return NULL;
}

static void close_listing(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

/* Entries lie in CACHE/fxgraph/XX/KEY/HASH, and no part of that follows from a wrapper's name. */
static struct error *search_folder(const struct search *search, const char *path, int levels)
{
	AUTO_CLOSE int fd = process_open_folder(search->process, path);
	CLEANUP(close_listing) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	if (listing)
		take_descriptor(&fd);
	for (const struct dirent *item; listing && (item = readdir(listing));) {
		char below[PATH_MAX];
		if (search->store->visits++ > ASSURED_VISITS && clock_now() > search->deadline)
			break;
		if (*item->d_name != '.' && snprintf(below, sizeof(below), "%s/%s", path,
						     item->d_name) < (int)sizeof(below))
			TRY(levels ? search_folder(search, below, levels - 1)
				   : note_entry(search, below));
	}
	return NULL;
}

/* `file` is CACHE/XX/KEY.py. Gives NULL if there is no entry, as when the cache is switched off. */
static struct error *find_entry(struct inductor_store *store, const struct process *process,
				const char *file, const char **ret)
{
	const char *key = path_base(file);
	size_t key_size = strlen(key) - strlen(".py");
	if (!table_find(&store->entries, key, key_size)) {
		char folder[PATH_MAX];
		snprintf(folder, sizeof(folder), "%.*sfxgraph", (int)(key - strlen("XX/") - file),
			 file);
		uint64_t start = clock_now();
		uint64_t allowed = store->search_ns < ALL_SEARCHES ? LONGEST_SEARCH : 0;
		TRY(search_folder(&(struct search){ store, process, start + allowed }, folder, 2));
		store->search_ns += clock_now() - start;
	}
	const char **entry = table_find(&store->entries, key, key_size);
	*ret = entry ? *entry : NULL;
	return NULL;
}

static struct error *map_lines(struct inductor_store *store, const struct process *process,
			       const char *file, struct inductor_wrapper *wrapper)
{
	const char *entry;
	TRY(find_entry(store, process, file, &entry));
	AUTO_BYTES struct bytes pickle = entry ? read_file(process, entry) : (struct bytes){ 0 };
	return pickle.data ? inductor_read_entry(wrapper, cursor_over(pickle.data, pickle.size))
			   : NULL;
}

struct error *inductor_add_frames(struct inductor_store *store, struct session *session,
				  const struct process *process, int64_t location_id,
				  const char *file, uint32_t line)
{
	const char *name = path_base(file);
	if (name - file < (ptrdiff_t)strlen("/XX/") ||
	    fnmatch("/?\?/c*.py", name - strlen("/XX/"), FNM_PATHNAME) != 0)
		return NULL;
	bool added;
	struct known_wrapper *known =
		table_put(&store->wrappers, file, strlen(file), sizeof(*known), &added);
	TRY_ALLOC(known);
	if (added) {
		AUTO_BYTES struct bytes text = read_file(process, file);
		TRY(inductor_read_wrapper(&known->wrapper, text.data ?: ""));
	}
	const struct inductor_call *call = inductor_call_at(&known->wrapper, line);
	if (!call)
		return NULL;
	/* No sooner: a wrapper is on a stack while it is imported, before its entry is written. */
	if (!known->is_mapped)
		TRY(map_lines(store, process, file, &known->wrapper));
	known->is_mapped = true;
	struct traceback_frame frame;
	const char *traceback = call->traceback;
	for (int i = 0; i < DEEPEST_TRACEBACK && traceback_next(&traceback, &frame); i++) {
		(void)writer_insert(session->writer, frame, .location_id = location_id,
				    .function = frame.function, .file = frame.file,
				    .line = frame.line, .role = ROLE_PYTHON);
		TRY(session_keep_source(session, process, frame.file, 0));
	}
	if (*call->operators)
		(void)writer_insert(session->writer, frame, .location_id = location_id,
				    .function = call->operators, .role = ROLE_OPERATOR);
	return NULL;
}
