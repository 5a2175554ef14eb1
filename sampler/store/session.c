#include "sampler/store/session.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "profile/origin.h"
#include "sampler/store/source_search.h"
#include "symbolize/host/demangle.h"

#define CLOCK_TOLERANCE (20 * MICROSECOND)

enum {
	ALL_SOURCES = 64 << 20,
	MOST_WARNINGS = 100
};

struct kept_source {
	int64_t id;
	uint64_t size;
	bool changed;
	uint64_t hash; /* of a text without an absolute path */
};

void session_deinit(struct session *session)
{
	writer_close(TAKE(session->writer));
	error_free(TAKE(session->obstacle));
	table_deinit(&session->kernels);
	table_deinit(&session->stalls);
	table_deinit(&session->warnings);
	table_deinit(&session->counters);
	table_deinit(&session->sources);
	table_deinit(&session->processes);
	table_deinit(&session->programs);
	table_deinit(&session->host_cells);
	table_deinit(&session->commands);
}

void session_start_clock(struct session *session, uint64_t ago_ns)
{
	session->start_ns = clock_now() - ago_ns;
	session->start_realtime_ns = clock_read(CLOCK_REALTIME) - ago_ns;
}

bool session_has_begun(const struct session *session)
{
	return session->start_ns;
}

uint64_t session_elapsed(const struct session *session)
{
	return session_has_begun(session) ? clock_now() - session->start_ns : 0;
}

void session_check_clock(struct session *session)
{
	uint64_t before = session_elapsed(session);
	uint64_t start = clock_read(CLOCK_REALTIME) - before;
	/* Only a step counts: jitter would make gaps between kernels that have none. */
	bool has_stepped = (uint64_t)llabs((int64_t)(start - session->start_realtime_ns)) >
			   2 * CLOCK_TOLERANCE;
	bool was_preempted = session_elapsed(session) - before > CLOCK_TOLERANCE;
	if (before && has_stepped && !was_preempted)
		session->start_realtime_ns = start;
}

uint64_t session_moment(const struct session *session, uint64_t monotonic_ns)
{
	return session_has_begun(session) ? monotonic_ns - MIN(monotonic_ns, session->start_ns) : 0;
}

uint64_t session_wall_moment(const struct session *session, uint64_t realtime_ns)
{
	return session_has_begun(session)
		       ? realtime_ns - MIN(realtime_ns, session->start_realtime_ns)
		       : 0;
}

int64_t session_slice_now(const struct session *session)
{
	return writer_slice(session->writer, session_elapsed(session));
}

struct error *session_commit(struct session *session, uint64_t elapsed_ns)
{
	table_each(int64_t, value, &session->counters)
		writer_put(session->writer, counter,
			   (&(struct counter_row){ table_key(value), *value }));
	writer_set_meta(session->writer, "awaited_launches", "%" PRIu64, session->awaited_launches);
	session->awaited_launches = 0;
	writer_set_meta(session->writer, META_ALIVE_UNTIL, "%" PRIu64, clock_read(CLOCK_REALTIME));
	return writer_commit(session->writer, elapsed_ns);
}

static int64_t *number_for(struct table *table, const char *name)
{
	return table_put(table, name, strlen(name), sizeof(int64_t), NULL);
}

struct error *session_kernel(struct session *session, const char *symbol, int64_t *id_ret)
{
	int64_t *id = number_for(&session->kernels, symbol);
	TRY_ALLOC(id);
	if (!*id) {
		AUTO_FREE char *name = demangle(symbol);
		TRY_ALLOC(name);
		*id = writer_insert(session->writer, kernel, .symbol = symbol, .name = name);
	}
	*id_ret = *id;
	return NULL;
}

struct error *session_stall(struct session *session, const char *name, int64_t *id_ret)
{
	int64_t *id = number_for(&session->stalls, name);
	TRY_ALLOC(id);
	if (!*id)
		*id = writer_insert(session->writer, stall, .name = name);
	*id_ret = *id;
	return NULL;
}

struct error *session_count(struct session *session, const char *counter, uint64_t amount)
{
	int64_t *value = number_for(&session->counters, counter);
	TRY_ALLOC(value);
	if (__builtin_add_overflow(*value, amount, value))
		*value = INT64_MAX;
	return NULL;
}

struct error *session_move_count(struct session *session, const char *counter, uint64_t *amount)
{
	uint64_t moved = *amount;
	*amount = 0;
	return session_count(session, counter, moved);
}

static struct error *keep_warning(struct session *session, enum bearing bearing,
				  const struct error *warning)
{
	if (table_find(&session->warnings, warning->message, strlen(warning->message)))
		return NULL;
	debug_log_note(session->log, "warning: %s", warning->message);
	if (table_count(&session->warnings) >= MOST_WARNINGS)
		return session_count(session, DROPPED_WARNINGS, 1);
	TRY_ALLOC(table_intern(&session->warnings, warning->message));
	int64_t id = writer_insert(session->writer, warning, .message = warning->message,
				   .remedy = warning->remedy);
	char key[64];
	snprintf(key, sizeof(key), META_WARNING_BEARING, (long long)id);
	writer_set_meta(session->writer, key, "%u", bearing);
	return NULL;
}

struct error *session_warn(struct session *session, enum bearing bearing, struct error *warning)
{
	if (warning == &error_no_memory)
		return warning;
	struct error *error = keep_warning(session, bearing, warning);
	error_free(warning);
	return error;
}

struct error *session_keep_source(struct session *session, const struct process *process,
				  const char *path, uint64_t compiled_size)
{
	if (!session->keep_sources || !path || path[0] != '/' || source_path_is_relative(path))
		return NULL;
	bool added;
	struct kept_source *kept =
		table_put(&session->sources, path, strlen(path), sizeof(*kept), &added);
	TRY_ALLOC(kept);
	bool newly_changed =
		kept->id && !kept->changed && compiled_size && compiled_size != kept->size;
	if (!newly_changed && (!added || session->source_bytes > ALL_SOURCES))
		return NULL;

	/* The report says which files have no text. */
	AUTO_CLOSE int fd = process_open_file(process, path);
	AUTO_BYTES struct bytes text = { 0 };
	if (fd >= 0)
		error_free(file_read_fd(fd, LARGEST_SOURCE, &text));
	if (!text.data)
		return NULL;
	struct source_row row = { kept->id,
				  path,
				  { text.data, (int64_t)text.size },
				  compiled_size && compiled_size != text.size };
	writer_put(session->writer, source, &row);
	*kept = (struct kept_source){ row.id, text.size, row.changed };
	session->source_bytes += text.size;
	return NULL;
}

struct error *session_keep_text(struct session *session, const char *name, const struct bytes *text)
{
	if (!session->keep_sources || session->source_bytes > ALL_SOURCES)
		return NULL;
	struct kept_source *kept =
		table_put(&session->sources, name, strlen(name), sizeof(*kept), NULL);
	TRY_ALLOC(kept);
	uint64_t hash = XXH3_64bits(text->data, text->size);
	if (kept->id && (kept->changed || kept->hash == hash))
		return NULL;
	struct source_row row = {
		kept->id, name, { text->data, (int64_t)text->size }, kept->id != 0
	};
	writer_put(session->writer, source, &row);
	*kept = (struct kept_source){ row.id, text->size, row.changed, hash };
	session->source_bytes += text->size;
	return NULL;
}

struct error *session_keep_relative_source(struct session *session, const char *path,
					   const struct bytes *text)
{
	bool added;
	struct kept_source *kept =
		table_put(&session->sources, path, strlen(path), sizeof(*kept), &added);
	TRY_ALLOC(kept);
	uint64_t hash = XXH3_64bits(text->data, text->size);
	if (added && text->size && session->source_bytes <= ALL_SOURCES) {
		kept->id = writer_insert(session->writer, source, .path = path,
					 .text = { text->data, (int64_t)text->size });
		session->source_bytes += text->size;
	}
	if (added)
		kept->hash = hash;
	if (hash == kept->hash || kept->changed)
		return NULL;
	kept->changed = true;
	if (kept->id)
		(void)writer_insert(session->writer, source, kept->id, path, { "", 0 }, true);
	return session_warn(
		session, ON_SAMPLES | IN_LINES,
		error_advise(
			error_new(
				"There is no source text for %.500s, because several files were compiled under that relative path.",
				path),
			"Build them from one folder, or with absolute paths."));
}
