#include "sampler/os/process.h"

#include <errno.h>
#include <fcntl.h>

#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "sampler/os/rooted_path.h"

#define LARGEST_PROC_FILE ((size_t)256 << 20)

struct error *process_read(const struct process *process, struct bytes *ret, const char *format,
			   ...)
{
	char name[64];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	AUTO_CLOSE int fd = openat(process->folder_fd, name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "cannot open /proc/%d/%s", process->pid, name);
	return file_read_fd(fd, LARGEST_PROC_FILE, ret);
}

const char *status_field(const struct bytes *status, const char *name)
{
	char key[64];
	snprintf(key, sizeof(key), "\n%s:", name);
	const char *found = status->data ? strstr(status->data, key) : NULL;
	return found ? found + strlen(key) + strspn(found + strlen(key), " \t") : "";
}

/* The fourth number is the one that counts for files. */
static unsigned long file_system_id(const char *ids)
{
	char *next = (char *)ids;
	unsigned long id = 0;
	for (int i = 0; i < 4; i++)
		id = strtoul(next, &next, 10);
	return id;
}

/* Those that it has in another user namespace say nothing about ours. */
static uint64_t capabilities_here(const struct process *process, const struct bytes *status)
{
	struct stat its, ours;
	bool is_elsewhere = process->pid != getpid() &&
			    fstatat(process->folder_fd, "ns/user", &its, 0) == 0 &&
			    stat("/proc/self/ns/user", &ours) == 0 && its.st_ino != ours.st_ino;
	return is_elsewhere ? 0 : strtoull(status_field(status, "CapEff"), NULL, 16);
}

static struct error *read_identity(struct process *process)
{
	AUTO_BYTES struct bytes status = { 0 };
	TRY(process_read(process, &status, "status"));
	long leader = strtol(status_field(&status, "Tgid"), NULL, 10);
	if (leader != process->pid)
		return error_advise(error_new("%d is a thread, not a process", process->pid),
				    "Use the id of its process: -p %ld.", leader);
	process->user = (uid_t)file_system_id(status_field(&status, "Uid"));
	process->group = (gid_t)file_system_id(status_field(&status, "Gid"));
	process->capabilities = capabilities_here(process, &status);
	for (char *at = (char *)status_field(&status, "Groups"); *at >= '0' && *at <= '9';) {
		TRY(vec_add(&process->groups, (gid_t)strtoul(at, &at, 10)));
		at += strspn(at, " ");
	}
	return process_read(process, &process->arguments, "cmdline");
}

/* Empty if it cannot be read. */
static void read_link(const struct process *process, const char *name, char ret[PATH_MAX])
{
	ssize_t length = readlinkat(process->folder_fd, name, ret, PATH_MAX - 1);
	ret[MAX(length, 0)] = '\0';
}

/* After a chroot, the kernel names files from our root and not from the process's own. */
static const char *within_root(const char *root, const char *path)
{
	size_t length = strlen(root);
	return length > 1 && starts_with(path, root) && path[length] == '/' ? path + length : path;
}

static struct error *read_working_folder(struct process *process)
{
	char root[PATH_MAX], folder[PATH_MAX];
	read_link(process, "root", root);
	read_link(process, "cwd", folder);
	if (*folder)
		TRY_ALLOC(process->working_folder = strdup(within_root(root, folder)));
	return NULL;
}

struct error *process_init(struct process *process, pid_t pid)
{
	char folder[32];
	snprintf(folder, sizeof(folder), "/proc/%d", pid);
	*process = NO_PROCESS;
	process->pid = pid;
	process->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (process->folder_fd < 0)
		return error_advise(error_new("there is no process %d", pid),
				    "Find the id of the CUDA program with nvidia-smi or ps.");
	TRY(read_identity(process));
	process->root_fd = openat(process->folder_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (process->root_fd < 0 && errno == ENOENT)
		return error_advise(error_new("process %d, or its main thread, has ended", pid),
				    "Choose a process that is running.");
	if (process->root_fd < 0)
		return error_advise(error_os(errno, "cannot look into process %d", pid),
				    "Run gpusample record as root, with sudo.");
	TRY(read_working_folder(process));
	process->maps_fd = openat(process->folder_fd, "maps", O_RDONLY | O_CLOEXEC);
	return process_refresh_mappings(process);
}

void process_deinit(struct process *process)
{
	close_descriptor(&process->folder_fd);
	close_descriptor(&process->root_fd);
	close_descriptor(&process->maps_fd);
	free(TAKE(process->working_folder));
	vec_free(&process->groups);
	vec_free(&process->mappings);
	bytes_deinit(&process->maps_text);
	bytes_deinit(&process->arguments);
}

struct error *process_copy_rights(const struct process *process, struct process *ret)
{
	*ret = NO_PROCESS;
	ret->pid = process->pid;
	ret->user = process->user;
	ret->group = process->group;
	ret->capabilities = process->capabilities;
	ret->root_fd = fcntl(process->root_fd, F_DUPFD_CLOEXEC, 0);
	if (process->working_folder)
		TRY_ALLOC(ret->working_folder = strdup(process->working_folder));
	vec_each(group, &process->groups)
		TRY(vec_add(&ret->groups, *group));
	return NULL;
}

/* "start-end perms offset major:minor inode path", which only the kernel writes. */
static struct mapping parse_mapping(char *at)
{
	struct mapping mapping = { .start = strtoull(at, &at, 16) };
	mapping.end = strtoull(at + 1, &at, 16);
	mapping.executable = at[3] == 'x';
	mapping.offset = strtoull(at + 5, &at, 16);
	unsigned major_number = (unsigned)strtoul(at, &at, 16);
	mapping.device = makedev(major_number, (unsigned)strtoul(at + 1, &at, 16));
	mapping.inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	if (ends_with(at, " (deleted)"))
		*strrchr(at, ' ') = '\0';
	mapping.path = at;
	return mapping;
}

bool process_runs_same_program(const struct process *process)
{
	char first;
	return pread(process->maps_fd, &first, 1, 0) == 1;
}

static void shorten_paths(struct process *process)
{
	char root[PATH_MAX];
	read_link(process, "root", root);
	vec_each(mapping, &process->mappings)
		mapping->path = within_root(root, mapping->path);
}

struct error *process_refresh_mappings(struct process *process)
{
	struct bytes text = { 0 };
	(void)lseek(process->maps_fd, 0, SEEK_SET);
	struct error *error = file_read_fd(process->maps_fd, LARGEST_PROC_FILE, &text);
	if (error == &error_no_memory)
		return error;
	error_free(error);
	/* An end in the middle of the reading leaves a part of the list. */
	if (!text.size || (process->mappings.count && !process_runs_same_program(process))) {
		bytes_deinit(&text);
		return NULL;
	}
	bytes_deinit(&process->maps_text);
	process->maps_text = text;
	process->mappings.count = 0;
	char *rest;
	for (char *line = strtok_r(text.data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		TRY(vec_add(&process->mappings, parse_mapping(line)));
	shorten_paths(process);
	return NULL;
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address)
{
	const struct mapping *mapping = vec_floor(&process->mappings, start, address);
	return mapping && address < mapping->end ? mapping : NULL;
}

const struct mapping *process_find_library(const struct process *process, const char *prefix)
{
	vec_each(mapping, &process->mappings) {
		if (mapping->executable && starts_with(path_base(mapping->path), prefix))
			return mapping;
	}
	return NULL;
}

/*
 * Opening a FIFO would hang, and opening a device may do anything, so look first. The files of
 * /proc have no size; they would bring environments into a recording, and /proc/self is ours.
 */
static int reopen_if_regular(int path_fd)
{
	struct stat status;
	if (path_fd < 0 || fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    !status.st_size)
		return -1;
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_in_root(const struct process *process, const char *path, bool is_folder)
{
	AUTO_CLOSE int path_fd = path_open_in_root(process->root_fd, path);
	if (is_folder)
		return openat(path_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return reopen_if_regular(path_fd);
}

/* Root, too, may have given up its right to read other users' files. This changes one thread. */
static int open_with_its_capabilities(const struct process *process, const char *path,
				      bool is_folder)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct own[_LINUX_CAPABILITY_U32S_3], lowered[ARRAY_SIZE(own)];
	if (syscall(SYS_capget, &header, own) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
		lowered[i] = own[i];
		lowered[i].effective &= (uint32_t)(process->capabilities >> 32 * i);
	}
	if (memcmp(own, lowered, sizeof(own)) == 0)
		return open_in_root(process, path, is_folder);
	if (syscall(SYS_capset, &header, lowered) < 0)
		return -1;
	int fd = open_in_root(process, path, is_folder);
	(void)syscall(SYS_capset, &header, own);
	return fd;
}

/* The C library's setgroups would change those of our other threads too. */
static long set_thread_groups(size_t count, const gid_t *groups)
{
	return syscall(SYS_setgroups, count, groups);
}

static int open_with_its_rights(const struct process *process, const char *path, bool is_folder)
{
	if (geteuid() != 0 || process->user == 0)
		return open_with_its_capabilities(process, path, is_folder);
	int own_count = getgroups(0, NULL);
	AUTO_FREE gid_t *own = calloc((size_t)MAX(own_count, 1), sizeof(*own));
	if (!own || getgroups(own_count, own) < 0 ||
	    set_thread_groups(process->groups.count, process->groups.items) < 0)
		return -1;
	setfsgid(process->group);
	setfsuid(process->user);
	/* These calls report no failure; asking again shows whether they worked. */
	bool lowered = (uid_t)setfsuid(process->user) == process->user &&
		       (gid_t)setfsgid(process->group) == process->group;
	int fd = lowered ? open_with_its_capabilities(process, path, is_folder) : -1;
	setfsuid(0);
	setfsgid(getegid());
	(void)set_thread_groups((size_t)own_count, own);
	return fd;
}

int process_open_file(const struct process *process, const char *path)
{
	return open_with_its_rights(process, path, false);
}

int process_open_folder(const struct process *process, const char *path)
{
	return open_with_its_rights(process, path, true);
}

int process_open_mapping(const struct process *process, const struct mapping *mapping)
{
	if (!mapping->inode)
		return -1;
	/* This is the very file, even if it was deleted or replaced, but only root may open it. */
	char name[64];
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	AUTO_CLOSE int path_fd = openat(process->folder_fd, name, O_PATH | O_CLOEXEC);
	if (path_fd >= 0)
		return reopen_if_regular(path_fd);
	AUTO_CLOSE int fd = process_open_file(process, mapping->path);
	struct stat status;
	return fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == mapping->inode
		       ? take_descriptor(&fd)
		       : -1;
}

void read_process_status(pid_t pid, struct bytes *ret)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	error_free(file_read(path, LARGEST_PROC_FILE, ret));
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
	while (pid > 1 && pid != ancestor) {
		AUTO_BYTES struct bytes status = { 0 };
		read_process_status(pid, &status);
		pid = (pid_t)strtol(status_field(&status, "PPid"), NULL, 10);
	}
	return pid == ancestor;
}

bool process_is_as_opened(const struct process *process)
{
	AUTO_BYTES struct bytes status = { 0 };
	error_free(process_read(process, &status, "status"));
	return file_system_id(status_field(&status, "Uid")) == process->user &&
	       process_runs_same_program(process);
}
