#include "sampler/inject/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "sampler/os/environment.h"
#include "sampler/os/libcuda.h"

#define LARGEST_AGENT ((size_t)64 << 20)
#define RUN_INSIDE "Run gpusample in the target's container."

static bool are_one_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool sees_file(const struct process *process, const char *path)
{
	AUTO_CLOSE int fd = process_open_file(process, path);
	struct stat theirs, ours;
	return fd >= 0 && fstat(fd, &theirs) == 0 && stat(path, &ours) == 0 &&
	       are_one_file(&theirs, &ours);
}

static bool shares_namespace(const struct process *process, const char *name)
{
	char own[32];
	snprintf(own, sizeof(own), "/proc/self/%s", name);
	struct stat theirs, ours;
	return fstatat(process->folder_fd, name, &theirs, 0) < 0 || stat(own, &ours) < 0 ||
	       are_one_file(&theirs, &ours);
}

struct error *delivery_plan(const struct process *process, const char *agent_path,
			    struct stub_data *data, struct listener *listener)
{
	const struct mapping *loaded = process_find_library(process, AGENT_FILE_NAME);
	bool was_delivered = loaded && starts_with(loaded->path, "/memfd:");
	if (!was_delivered && strlen(agent_path) < sizeof(data->agent_path) &&
	    sees_file(process, agent_path))
		stpcpy(data->agent_path, agent_path);
	else if (loaded)
		stpcpy(data->agent_path, AGENT_FILE_NAME); /* dlopen knows it by its soname */
	else
		data->wants |= STUB_WANTS_FILE;
	/* With the slash, its mapping has the usual base name. */
	stpcpy(data->file_name, "/" AGENT_FILE_NAME);
	data->pause = clock_timespec(MILLISECOND);

	/* The names of abstract sockets belong to a network namespace. */
	data->wants |= shares_namespace(process, "ns/net") ? 0 : STUB_WANTS_SOCKET;
	TRY(data->wants & STUB_WANTS_SOCKET ? listener_choose_name(listener)
					    : listener_open(listener));
	snprintf(data->socket_name, sizeof(data->socket_name), "%s", listener->name);
	return NULL;
}

/* Not through /proc/PID/fd, which would open a file of the target's choice with our rights. */
static struct error *take_from(const struct process *process, int32_t fd, int *ret)
{
	if (fd < 0)
		return error_os(fd > -4096 ? -fd : EINVAL, "it cannot make a descriptor");
	AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, process->pid, 0);
	*ret = handle < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, handle, fd, 0);
	return *ret < 0 ? error_os(errno, "pidfd_getfd") : NULL;
}

/* If we were stopped for long, the loader has given up, and its number may be the target's again.
 */
static bool is_loaders_file(int fd)
{
	char link[32], name[64] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	int seals = fcntl(fd, F_GET_SEALS);
	return seals >= 0 && !(seals & F_SEAL_SEAL) && readlink(link, name, sizeof(name) - 1) > 0 &&
	       starts_with(name, "/memfd:/" AGENT_FILE_NAME);
}

static struct error *deliver_file(const struct process *process, const char *agent_path,
				  struct stub_data *data)
{
	AUTO_BYTES struct bytes agent = { 0 };
	AUTO_CLOSE int fd = -1;
	TRY(file_read(agent_path, LARGEST_AGENT, &agent));
	TRY(take_from(process, data->file_fd, &fd));
	if (!is_loaders_file(fd))
		return error_new("it gave something else than its empty file in memory");
	TRY(file_write_fd(fd, agent.data, agent.size));
	/* dlopen remembers names, so this must be one that the target will never use itself. */
	snprintf(data->agent_path, sizeof(data->agent_path), "/proc/self/task/%d/fd/%d",
		 data->ready_tid, data->file_fd);
	return NULL;
}

static struct error *deliver_socket(const struct process *process, const struct stub_data *data,
				    struct listener *listener)
{
	TRY(take_from(process, data->socket_fd, &listener->fd));
	return listener_listen(listener);
}

struct error *delivery_make(const struct process *process, const char *agent_path,
			    struct stub_data *data, int wants, struct listener *listener)
{
	struct error *error =
		wants & STUB_WANTS_FILE ? deliver_file(process, agent_path, data) : NULL;
	if (error)
		return error_advise(
			error_wrap(error, "it cannot read %s, or be given a copy", agent_path),
			"Put gpusample where the target can read it. " RUN_INSIDE);
	error = wants & STUB_WANTS_SOCKET ? deliver_socket(process, data, listener) : NULL;
	return error ? error_advise(error_wrap(error, "its network namespace is out of reach"),
				    RUN_INSIDE)
		     : NULL;
}

/* A new process title, as vLLM sets one, leaves zeroes in place of the first environment. */
static bool may_hold(const struct environment *environment, const char *value)
{
	const struct bytes *text = &environment->text;
	return memmem(text->data, text->size, value, strlen(value) + 1) ||
	       (!environment->is_live && memmem(text->data, text->size, "\0", 2));
}

/* In another user namespace the agent may not know us for root, or for its own user. */
bool delivery_is_needed(pid_t pid, const char *agent_path, const char *socket_name)
{
	CLEANUP(process_deinit) struct process process;
	AUTO_ENVIRONMENT struct environment environment = { 0 };
	struct error *error = process_init(&process, pid);
	if (!error)
		error = environment_read(&process, &environment);
	error_free(error);
	char variable[PATH_MAX + 32];
	snprintf(variable, sizeof(variable), INJECTION_VARIABLE "=%s", agent_path);
	return error || !may_hold(&environment, variable) || !may_hold(&environment, socket_name) ||
	       !sees_file(&process, agent_path) || !shares_namespace(&process, "ns/net") ||
	       !shares_namespace(&process, "ns/user");
}
