#include <fcntl.h>
#include <sys/stat.h>

#include "sampler/code/perf_map.h"
#include "tests/support/child.h"

static struct process self;
static struct perf_map map;

static void begin(void)
{
	assert_ok(process_init(&self, getpid()));
	perf_map_init(&map, &self);
	(void)unlink(map.path);
}

static void end(void)
{
	(void)unlink(format("/tmp/perf-%d.map", getpid()));
	perf_map_deinit(&map);
	process_deinit(&self);
}

TestSuite(perf_map, .init = begin, .fini = end);

static void write_map(const char *mode, const char *text)
{
	FILE *file = fopen(map.path, mode);
	cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char *name_at(uint64_t address)
{
	static char name[LONGEST_MAP_LINE];
	bool grew;
	assert_ok(perf_map_update(&map, &self, &grew));
	return perf_map_find(&map, address, name) ? name : "";
}

Test(perf_map, the_last_whole_line_counts)
{
	cr_assert_str_eq(name_at(0x1000), "");
	write_map("w", "1000 2000 void A.wide(int)\n0x2ff0 0x8 narrow\n2ff0 8 unfin");
	cr_assert_str_eq(name_at(0x2fef), "void A.wide(int)");
	cr_assert_str_eq(name_at(0x2ff0), "narrow");
	cr_assert_str_eq(name_at(0x3000), "");
	write_map("a", "ished\n");
	cr_assert_str_eq(name_at(0x2ff0), "unfinished");
}

Test(perf_map, lines_without_sense_are_passed_over)
{
	write_map("w", format("\nrubbish\n1000 10\n1 ffffffffffff huge\nfffffffffffffff0 20 wraps\n"
			      "2000 10 %0200000d 3000 10 inside\n4000 10 good\n",
			      0));
	cr_assert_str_eq(name_at(0x1000), "");
	cr_assert_str_eq(name_at(0x3000), "");
	cr_assert_str_eq(name_at(0xfffffffffffffff8), "");
	cr_assert_str_eq(name_at(0x4000), "good");
}

Test(perf_map, one_that_is_written_anew_gives_no_wrong_name)
{
	write_map("w", "1000 10 first\n");
	cr_assert_str_eq(name_at(0x1000), "first");
	write_map("w", "2000 10 other\n1000 10 again\n2000 10 other\n");
	cr_assert_str_eq(name_at(0x1000), "again");
	write_map("w", "3000 10 third\n4000 10 wrong\n1000 10 moved\n");
	cr_assert_str_eq(name_at(0x1000), "");
	cr_assert_str_eq(name_at(0x1000), "moved");
}

Test(perf_map, that_of_an_earlier_process_or_another_user_is_not_read)
{
	write_map("w", "1000 10 stale\n");
	cr_assert(utimensat(AT_FDCWD, map.path, (struct timespec[2]){ { 1 }, { 1 } }, 0) == 0);
	cr_assert_str_eq(name_at(0x1000), "");
	if (geteuid() != 0)
		return;
	write_map("w", "1000 10 planted\n");
	cr_assert(chown(map.path, 65534, 65534) == 0);
	cr_assert_str_eq(name_at(0x1000), "");
}

Test(perf_map, one_that_would_fill_the_memory_is_given_up)
{
	write_map("w", "1000 10 first\n");
	cr_assert(truncate(map.path, (off_t)2 << 30) == 0);
	bool grew;
	struct error *error = perf_map_update(&map, &self, &grew);
	assert_contains(error ? error->message : "", "larger than 1 GiB");
	error_free(error);
	cr_assert_str_eq(name_at(0x1000), "");
}
