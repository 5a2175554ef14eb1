/*
 * Recordings, through the commands that read them. Random bytes would mostly test SQLite, so an
 * input is a command, a sound recording, and a list of changes to its rows and its bytes.
 */
#include <fcntl.h>
#include <sqlite3.h>

#include "base/cursor.h"
#include "tests/fuzz/fuzz.h"
#include "tools/tools.h"

#define SOUND_RECORDING "sound.data"

enum change_kind {
	SET_SMALL,
	SET_NUMBER,
	SET_TEXT,
	ALTER_BLOB,
	DELETE_ROWS,
	SET_BYTE,
	CUT_FILE,
	CHANGE_KINDS
};

/* It goes to the rows whose number leaves `first` when it is divided by `stride`. */
struct change {
	uint8_t kind, table, column, first, stride, unused[3];
	int64_t value;
};

enum {
	MOST_CHANGES = 32,
	MOST_WORDS = 12
};

static const struct command {
	int (*main)(int argc, char **argv);
	const char *words;
} commands[] = {
	{ report_main, "report -o - --sass-limit 0" },
	{ annotate_main, "annotate --sass-limit 0" },
	{ annotate_main, "annotate --json --all --sass-limit 0 --time 0.3..2" },
	{ export_main, "export --format folded" },
	{ export_main, "export --format folded --metric time --under main" },
	{ export_main, "export --format pprof -o -" },
	{ export_main, "export --format speedscope -o -" },
	{ diff_main, "diff " SOUND_RECORDING },
	{ diff_main, "diff -o - " SOUND_RECORDING },
	{ trend_main, "trend --json " SOUND_RECORDING },
	{ info_main, "info" },
	{ info_main, "info --json" },
	{ stats_main, "stats" },
	{ stats_main, "stats --csv --kernel a --time 0.1..0.6" },
	{ stats_main, "stats --by shape --json" },
	{ stats_main, "stats --by line" },
	{ stats_main, "stats --by instruction --json" },
	{ stats_main, "stats --by stall" },
	{ stats_main, "stats --by caller --metric launches" },
	{ stats_main, "stats --by process" },
	{ stats_main, "stats --by rank --json" },
	{ stats_main, "stats --by gpu --pid 1-9999999" },
	{ summary_main, "summary" },
	{ spikes_main, "spikes --json" },
	{ summary_main, "summary --json --step ." },
};

static struct bytes originals[2];
static size_t original_count;

/* A recording that was just made differs from run to run, so only libFuzzer gets one. */
static void make_seeds(void)
{
	originals[original_count++] = fuzz_read("FIXTURES", "format-1.data");
	if (getenv("FUZZ_CORPUS"))
		originals[original_count++] = fuzz_read("BUILD", "tests/fuzz/seed.data");
	for (size_t i = 0; i < ARRAY_SIZE(commands) * original_count; i++) {
		/* Format 1 has no spikes to list. */
		if (commands[i / original_count].main == spikes_main && i % original_count == 0)
			continue;
		struct {
			uint8_t command, original;
			struct change change;
		} __attribute__((packed))
		seed = { (uint8_t)(i / original_count),
			 (uint8_t)(i % original_count),
			 { SET_SMALL, TABLE_shape, 9, 0, 1, .value = 32 } };
		fuzz_seed(&seed, sizeof(seed));
	}
}

static void count_rows(sqlite3_context *context, int argc, sqlite3_value **argv)
{
	sqlite3_result_int(context, (*(int *)sqlite3_user_data(context))++);
}

static char *describe_change(const struct change *change, const char *table, const char *column)
{
	long long value = change->value;
	switch (change->kind % CHANGE_KINDS) {
	case SET_SMALL:
		return sqlite3_mprintf("UPDATE OR REPLACE %s SET %s = %d", table, column,
				       (int8_t)value);
	case SET_NUMBER:
		return sqlite3_mprintf("UPDATE OR REPLACE %s SET %s = %lld", table, column, value);
	case SET_TEXT:
		return sqlite3_mprintf("UPDATE OR REPLACE %s SET %s = '%.8q'", table, column,
				       (const char *)(int64_t[]){ value, 0 });
	case ALTER_BLOB:
		return sqlite3_mprintf("UPDATE OR REPLACE %s SET %s = substr(%s, %d, %d)", table,
				       column, column, (int8_t)value, (int16_t)(value >> 8));
	case DELETE_ROWS:
		return sqlite3_mprintf("DELETE FROM %s", table);
	default:
		return NULL;
	}
}

/* A change that SQLite refuses is simply not made. */
static void change_rows(sqlite3 *db, const struct change *change)
{
	const char *table = recording_layouts[change->table % RECORDING_TABLE_COUNT].name;
	char select[64];
	snprintf(select, sizeof(select), "SELECT * FROM %s", table);
	sqlite3_stmt *columns;
	if (sqlite3_prepare_v2(db, select, -1, &columns, NULL) != SQLITE_OK)
		return;
	char *start = describe_change(
		change, table,
		sqlite3_column_name(columns, change->column % sqlite3_column_count(columns)));
	sqlite3_finalize(columns);
	if (!start)
		return;
	int row = 0, stride = change->stride ?: INT32_MAX;
	sqlite3_create_function(db, "row", 0, SQLITE_UTF8, &row, count_rows, NULL, NULL);
	char *sql =
		sqlite3_mprintf("%z WHERE row() %% %d = %d", start, stride, change->first % stride);
	sqlite3_exec(db, sql, NULL, NULL, NULL);
	sqlite3_free(sql);
}

static int write_copy(const struct bytes *original, const char *path)
{
	unlink(path);
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE_OK(file_write_fd(fd, original->data, original->size));
	return fd;
}

static void write_changed(const struct bytes *original, const struct change *changes, size_t count)
{
	close(write_copy(original, SOUND_RECORDING));
	AUTO_CLOSE int fd = write_copy(original, fuzz_fresh_recording());
	sqlite3 *db;
	REQUIRE(sqlite3_open(FUZZ_RECORDING, &db) == SQLITE_OK);
	sqlite3_exec(db, "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY", NULL, NULL,
		     NULL);
	for (size_t i = 0; i < count; i++)
		change_rows(db, &changes[i]);
	sqlite3_close(db);
	for (const struct change *change = changes; change < changes + count; change++) {
		off_t offset = (off_t)((uint64_t)change->value % original->size);
		if (change->kind % CHANGE_KINDS == SET_BYTE)
			REQUIRE(pwrite(fd, &change->first, 1, offset) == 1);
		else if (change->kind % CHANGE_KINDS == CUT_FILE)
			REQUIRE(ftruncate(fd, offset) == 0);
	}
}

static int run_command(const struct command *command)
{
	AUTO_FREE char *words = strdup(command->words);
	char *argv[MOST_WORDS] = { 0 };
	int argc = 0;
	for (char *rest = words; rest;)
		argv[argc++] = strsep(&rest, " ");
	argv[argc++] = FUZZ_RECORDING;
	FILE *output = stdout, *errors = stderr;
	stdout = stderr = fuzz_sink();
	optind = 0;
	int status = command->main(argc, argv);
	stdout = output;
	stderr = errors;
	return status;
}

static bool feed(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	size_t command = cursor_uint_at(&input, 0, 1), original = cursor_uint_at(&input, 1, 1);
	struct change changes[MOST_CHANGES];
	size_t count = 0;
	while (count < MOST_CHANGES && cursor_read(&input, &changes[count], sizeof(*changes)))
		count++;
	write_changed(&originals[original % original_count], changes, count);
	int status = run_command(&commands[command % ARRAY_SIZE(commands)]);
	REQUIRE(status == EXIT_SUCCESS || status == EXIT_FAILURE);
	return status == EXIT_SUCCESS;
}

const struct fuzz_target fuzz_recording = { make_seeds, feed };
