#include "sampler/os/rooted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/util.h"

enum {
	MOST_LINKS = 40, /* as in path_resolution(7) */
	DEEPEST = 128,
};

/*
 * The kernel is given one name at a time, and follows neither a link nor "..". The way back is the
 * list of what was opened, so a folder that is moved out of the root meanwhile is no way out.
 */
struct walk {
	int root_fd, opened[DEEPEST];
	size_t depth, links;
	char rest[PATH_MAX];
};

static void go_back_to(struct walk *walk, size_t depth)
{
	while (walk->depth > depth)
		close(walk->opened[--walk->depth]);
}

static void walk_deinit(struct walk *walk)
{
	go_back_to(walk, 0);
}

static int current(const struct walk *walk)
{
	return walk->depth ? walk->opened[walk->depth - 1] : walk->root_fd;
}

/* Puts the text of the link before the rest of the path. */
static bool follow(struct walk *walk, const char *name)
{
	struct statfs file_system;
	if (++walk->links > MOST_LINKS || fstatfs(current(walk), &file_system) < 0 ||
	    file_system.f_type == PROC_SUPER_MAGIC)
		return false;
	char text[PATH_MAX];
	ssize_t length = readlinkat(current(walk), name, text, sizeof(text));
	size_t rest_size = strlen(walk->rest) + 1;
	if (length <= 0 || (size_t)length + rest_size > sizeof(walk->rest))
		return false;
	memmove(walk->rest + length, walk->rest, rest_size);
	memcpy(walk->rest, text, (size_t)length);
	if (*text == '/')
		go_back_to(walk, 0);
	return true;
}

static bool step(struct walk *walk, const char *name)
{
	if (strcmp(name, "..") == 0)
		go_back_to(walk, walk->depth - (walk->depth > 0));
	if (strcmp(name, "..") == 0 || strcmp(name, ".") == 0)
		return true;
	AUTO_CLOSE int fd = openat(current(walk), name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return false;
	if (S_ISLNK(status.st_mode))
		return follow(walk, name);
	if (walk->depth == DEEPEST || (*walk->rest && !S_ISDIR(status.st_mode)))
		return false;
	walk->opened[walk->depth++] = take_descriptor(&fd);
	return true;
}

int path_walk_in_root(int root_fd, const char *path)
{
	CLEANUP(walk_deinit) struct walk walk = { root_fd };
	if (!*path || strlen(path) >= sizeof(walk.rest))
		return -1;
	stpcpy(walk.rest, path);
	for (;;) {
		const char *start = walk.rest + strspn(walk.rest, "/");
		size_t length = strcspn(start, "/");
		if (!length)
			return fcntl(current(&walk), F_DUPFD_CLOEXEC, 0);
		char name[NAME_MAX + 1];
		if (length > NAME_MAX)
			return -1;
		snprintf(name, sizeof(name), "%.*s", (int)length, start);
		memmove(walk.rest, start + length, strlen(start + length) + 1);
		if (!step(&walk, name))
			return -1;
	}
}

int path_open_in_root(int root_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	/* Filters answer EPERM for calls that they do not know. EAGAIN is for a rename anywhere. */
	return fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN)
		       ? path_walk_in_root(root_fd, path)
		       : fd;
}
