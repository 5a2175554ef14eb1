#include "sampler/os/rooted_path.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "tests/support/child.h"

TestSuite(rooted_path, .init = enter_scratch_folder, .fini = leave_scratch_folder);

/* 0 for what cannot be opened. */
static ino_t inode_of(int fd)
{
	AUTO_CLOSE int closed = fd;
	struct stat status;
	return fstat(closed, &status) == 0 ? status.st_ino : 0;
}

Test(rooted_path, the_walk_stays_inside_the_root_as_openat2_does)
{
	output_of("mkdir -p root/a/b");
	write_text("secret", "outside");
	write_text("root/secret", "inside");
	write_text("root/a/file", "inside");
	char *outside = realpath("secret", NULL);
	const char *const links[][2] = {
		{ "../../../../secret", "root/a/up" },
		{ "/secret", "root/a/absolute" },
		{ outside, "root/a/out" },
		{ "a/b", "root/deep" },
		{ "loop", "root/loop" },
		{ "/", "root/a/b/top" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		cr_assert(symlink(links[i][0], links[i][1]) == 0);
	free(outside);
	static const char *const cases[][2] = {
		{ "/a/file", "root/a/file" },
		{ "a/.//file", "root/a/file" },
		{ "/", "root" },
		{ "../secret", "root/secret" },
		{ "/a/up", "root/secret" },
		{ "/a/absolute", "root/secret" },
		{ "/deep/../file", "root/a/file" },
		{ "/deep/top/../secret", "root/secret" },
		{ "/deep/", "root/a/b" },
		{ "/a/out" },
		{ "/loop" },
		{ "/a/file/" },
		{ "/a/file/../file" },
		{ "/none/../secret" },
		{ "" },
	};
	int root = open("root", O_PATH);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ino_t expected = cases[i][1] ? inode_of(open(cases[i][1], O_PATH)) : 0;
		cr_expect(inode_of(path_walk_in_root(root, cases[i][0])) == expected, "%s",
			  cases[i][0]);
		cr_expect(inode_of(path_open_in_root(root, cases[i][0])) == expected, "%s",
			  cases[i][0]);
	}
}

Test(rooted_path, nor_does_it_follow_the_links_of_proc)
{
	write_text("file", "ours");
	int root = open("/", O_PATH);
	cr_assert(path_walk_in_root(root, format("/proc/%d/status", getpid())) >= 0);
	cr_assert(path_walk_in_root(root, format("/proc/%d/cwd/file", getpid())) < 0);
	cr_assert(path_walk_in_root(root, "/proc/self/cwd/file") < 0);
}
