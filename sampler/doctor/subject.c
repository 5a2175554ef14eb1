#include "sampler/doctor/subject.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "profile/secrets.h"
#include "sampler/os/counter_rights.h"
#include "sampler/os/environment.h"

uint64_t auxiliary_value(const struct process *process, uint64_t type)
{
	AUTO_BYTES struct bytes vector = { 0 };
	error_free(process_read(process, &vector, "auxv"));
	const Elf64_auxv_t *entries = (const Elf64_auxv_t *)vector.data;
	for (size_t i = 0; i < vector.size / sizeof(*entries); i++) {
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	}
	return 0;
}

/* The others could hold secrets, which the examiner's arguments would show to all. */
static bool steers_cuda(const char *assignment)
{
	static const char *const prefixes[] = { "LD_LIBRARY_PATH=", "VIRTUAL_ENV=", "CONDA_PREFIX=",
						"NVHPC_ROOT=", "CUDA_" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (starts_with(assignment, prefixes[i]))
			return true;
	}
	return false;
}

static struct error *read_variables(struct subject *subject)
{
	/* A program that gained rights at its start ignores them, and so does the agent in it. */
	if (auxiliary_value(&subject->process, AT_SECURE))
		return NULL;
	AUTO_ENVIRONMENT struct environment environment;
	TRY(environment_read(&subject->process, &environment));
	environment_each(at, &environment) {
		if (!steers_cuda(at))
			continue;
		const char *copy = arena_string(&subject->arena, at);
		TRY_ALLOC(copy);
		TRY(vec_add(&subject->variables, copy));
	}
	return NULL;
}

static bool differs_from_ours(const struct process *process, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/%s", name);
	struct stat ours, theirs;
	/* gVisor numbers a namespace anew for each look. */
	return process->pid != getpid() && stat(path, &ours) == 0 &&
	       (fstatat(process->folder_fd, name, &theirs, 0) < 0 || ours.st_dev != theirs.st_dev ||
		ours.st_ino != theirs.st_ino);
}

static bool has_other_security_label(const struct process *process)
{
	AUTO_BYTES struct bytes ours = { 0 }, theirs = { 0 };
	/* Without a security module neither can be read. */
	error_free(file_read("/proc/self/attr/current", PATH_MAX, &ours));
	error_free(process_read(process, &theirs, "attr/current"));
	return theirs.size && (!ours.size || strcmp(ours.data, theirs.data) != 0);
}

static const char *find_confinement(const struct subject *subject, const struct bytes *status)
{
	static const char *const namespaces[] = { "ns/user", "ns/pid", "ns/net", "ns/ipc" };
	if (subject->has_other_root)
		return "has its own view of the files";
	for (size_t i = 0; i < ARRAY_SIZE(namespaces); i++) {
		if (differs_from_ours(&subject->process, namespaces[i]))
			return "has namespaces of its own";
	}
	AUTO_BYTES struct bytes own = { 0 };
	read_process_status(getpid(), &own);
	static const char *const fields[] = { "Seccomp", "Seccomp_filters" };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (strtol(status_field(status, fields[i]), NULL, 10) >
		    strtol(status_field(&own, fields[i]), NULL, 10))
			return "has a seccomp filter";
	}
	return has_other_security_label(&subject->process) ? "has another security label" : NULL;
}

static struct error *read_rights(struct subject *subject)
{
	const struct process *process = &subject->process;
	AUTO_BYTES struct bytes status = { 0 };
	TRY(process_read(process, &status, "status"));
	subject->is_in_user_namespace = process_is_in_user_namespace(process);
	subject->rights =
		(struct rights){ process->user, process->group, (uint32_t)process->groups.count,
				 strtoull(status_field(&status, "CapEff"), NULL, 16) };
	if (differs_from_ours(process, "ns/user"))
		subject->rights.capabilities = 0;
	subject->has_other_root =
		differs_from_ours(process, "ns/mnt") || differs_from_ours(process, "root");
	subject->confinement = find_confinement(subject, &status);
	return NULL;
}

static bool is_program(const char *path)
{
	struct stat status;
	return path && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       access(path, X_OK) == 0;
}

const char *find_on_path(struct arena *arena, const char *name)
{
	if (strchr(name, '/'))
		return is_program(name) ? name : NULL;
	for (const char *at = getenv("PATH") ?: "/bin:/usr/bin";; at++) {
		int length = (int)strcspn(at, ":");
		const char *path =
			arena_format(arena, "%.*s/%s", MAX(length, 1), length ? at : ".", name);
		if (is_program(path))
			return path;
		at += length;
		if (!*at)
			return NULL;
	}
}

struct error *subject_init(struct subject *subject, pid_t pid, const char *command)
{
	*subject = (struct subject){ .kind = pid       ? SUBJECT_PROCESS
					     : command ? SUBJECT_COMMAND
						       : SUBJECT_MACHINE };
	struct error *error = process_init(&subject->process, pid ?: getpid());
	if (error && error->os_code == EACCES) {
		free(TAKE(error->remedy));
		return error_advise(error,
				    "Run gpusample doctor as the process's user, or with sudo.");
	}
	TRY(error);
	TRY(read_rights(subject));
	if (pid)
		return read_variables(subject);
	for (char **variable = environ; *variable; variable++) {
		if (steers_cuda(*variable))
			TRY(vec_add(&subject->variables, *variable));
	}
	if (!command)
		return NULL;
	subject->program = find_on_path(&subject->arena, command);
	if (subject->program)
		return NULL;
	/* It is NAME=X where the user took us for a shell. */
	AUTO_FREE char *name = secrets_mask_line(command);
	TRY_ALLOC(name);
	return error_advise(error_new("there is no program %s that you may execute", name),
			    "Check its name. A program in this folder is ./NAME.");
}

void subject_deinit(struct subject *subject)
{
	process_deinit(&subject->process);
	vec_free(&subject->libraries);
	vec_free(&subject->variables);
	arena_deinit(&subject->arena);
}

const char *subject_variable(const struct subject *subject, const char *name)
{
	size_t length = strlen(name);
	vec_each(variable, &subject->variables) {
		if (starts_with(*variable, name) && (*variable)[length] == '=')
			return *variable + length + 1;
	}
	return NULL;
}

const char *subject_library(const struct subject *subject, const char *prefix)
{
	vec_each(library, &subject->libraries) {
		if (starts_with(path_base(*library), prefix))
			return *library;
	}
	return NULL;
}
