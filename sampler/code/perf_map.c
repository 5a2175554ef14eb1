#include "sampler/code/perf_map.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "sampler/os/proc_fields.h"

enum {
	PAGE_BITS = 12,
	LARGEST_CODE = 64 << 20,
	LARGEST_MAP = 1 << 30,
	MOST_ENTRIES = 1 << 22,
	MOST_PAGES = 1 << 19,
	/* The start is known in ticks since the boot, and file times lag. */
	START_TOLERANCE = 2
};

struct map_entry {
	uint64_t start;
	uint32_t size, line_offset;
};

typedef VEC(struct map_entry) map_entries;

static int64_t start_of(const struct process *process)
{
	long ticks;
	(void)process_stat_number(process, STAT_START_TIME, &ticks);
	uint64_t booted = clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME);
	return (int64_t)(booted / SECOND) + ticks / sysconf(_SC_CLK_TCK);
}

void perf_map_init(struct perf_map *map, const struct process *process)
{
	*map = (struct perf_map){ .process_start = start_of(process), .fd = -1 };
	AUTO_BYTES struct bytes status = { 0 };
	error_free(process_read(process, &status, "status"));
	snprintf(map->path, sizeof(map->path), "/tmp/perf-%u.map",
		 status_own_id(&status) ?: (uint32_t)process->pid);
}

static void forget_lines(struct perf_map *map)
{
	table_each(map_entries, entries, &map->pages)
		vec_free(entries);
	table_deinit(&map->pages);
	map->read_up_to = map->entries = 0;
}

void perf_map_deinit(struct perf_map *map)
{
	forget_lines(map);
	close_descriptor(&map->fd);
}

/* Gives the name, or NULL for a line that makes no sense. */
static const char *parse_line(char *line, struct map_entry *ret)
{
	ret->start = strtoull(line, &line, 16);
	uint64_t size = *line == ' ' ? strtoull(line, &line, 16) : 0;
	ret->size = (uint32_t)size;
	return size && size <= LARGEST_CODE && ret->start + size > size && *line == ' ' && line[1]
		       ? line + 1
		       : NULL;
}

static struct error *add_line(struct perf_map *map, char *line, uint64_t offset)
{
	struct map_entry entry = { .line_offset = (uint32_t)offset };
	if (!parse_line(line, &entry))
		return NULL;
	for (uint64_t page = entry.start >> PAGE_BITS;
	     page <= (entry.start + entry.size - 1) >> PAGE_BITS; page++, map->entries++) {
		map_entries *entries =
			table_put(&map->pages, &page, sizeof(page), sizeof(*entries), NULL);
		TRY_ALLOC(entries);
		TRY(vec_add(entries, entry));
	}
	return NULL;
}

/* A last line without its end is still being written. */
static struct error *read_lines(struct perf_map *map, uint64_t size)
{
	char text[16 * LONGEST_MAP_LINE];
	for (bool is_in_long_line = false; map->read_up_to < size;) {
		ssize_t length = pread(map->fd, text, sizeof(text), (off_t)map->read_up_to);
		char *line = text, *end;
		for (; length > 0 && (end = memchr(line, '\n', (size_t)(text + length - line)));
		     line = end + 1, is_in_long_line = false) {
			if (map->entries > MOST_ENTRIES || table_count(&map->pages) > MOST_PAGES)
				return error_new("it has too many lines");
			*end = '\0';
			if (!is_in_long_line)
				TRY(add_line(map, line, map->read_up_to + (uint64_t)(line - text)));
		}
		if (line == text && length < (ssize_t)sizeof(text))
			break;
		is_in_long_line = line == text;
		map->read_up_to += is_in_long_line ? sizeof(text) : (size_t)(line - text);
	}
	return NULL;
}

struct error *perf_map_update(struct perf_map *map, const struct process *process, bool *grew_ret)
{
	*grew_ret = false;
	AUTO_CLOSE int fd = process_open_file(process, map->path);
	struct stat status;
	/* Anyone may write to /tmp, and an earlier process with this id may have left a map. */
	if (fd < 0 || fstat(fd, &status) < 0 || (status.st_uid && status.st_uid != process->user) ||
	    status.st_mtime + START_TOLERANCE < map->process_start)
		return NULL;
	if (status.st_ino != map->inode || (uint64_t)status.st_size < map->read_up_to)
		forget_lines(map);
	close_descriptor(&map->fd);
	map->fd = take_descriptor(&fd);
	map->inode = status.st_ino;
	uint64_t before = map->read_up_to;
	struct error *error = status.st_size > LARGEST_MAP
				      ? error_new("it is larger than 1 GiB")
				      : read_lines(map, (uint64_t)status.st_size);
	*grew_ret = map->read_up_to != before;
	if (!error)
		return NULL;
	/* A later line might have overruled any of these. */
	forget_lines(map);
	error = error_wrap(error, "Generated code has no names from %s", map->path);
	*map->path = '\0';
	return error;
}

bool perf_map_find(struct perf_map *map, uint64_t address, char name_ret[LONGEST_MAP_LINE])
{
	uint64_t page = address >> PAGE_BITS;
	const map_entries *entries = table_find(&map->pages, &page, sizeof(page));
	for (size_t i = entries ? entries->count : 0; i--;) {
		struct map_entry entry = entries->items[i], again;
		if (address - entry.start >= entry.size)
			continue;
		char line[LONGEST_MAP_LINE] = "";
		(void)!pread(map->fd, line, sizeof(line) - 1, entry.line_offset);
		line[strcspn(line, "\r\n")] = '\0';
		const char *name = parse_line(line, &again);
		if (name && again.start == entry.start && again.size == entry.size) {
			snprintf(name_ret, LONGEST_MAP_LINE, "%s", name);
			return true;
		}
		/* The file was written anew, as a JVM does each time it is asked. */
		forget_lines(map);
		break;
	}
	return false;
}
