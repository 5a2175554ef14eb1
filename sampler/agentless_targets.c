#include "sampler/agentless_targets.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "sampler/agentless_program.h"
#include "sampler/os/libcuda.h"

struct probed_file {
	dev_t device;
	ino_t inode;
	struct probe_link *link;
};

/* Its probes outlast an exec, and its program does not. */
struct watched {
	struct probed_origin origin;
	int handle; /* a pidfd */
	bool has_ended;
	uint64_t lost, announced_program;
	VEC(struct probed_file) files;
	struct agentless_program *program; /* may be NULL */
};

struct agentless_targets {
	struct target_context *context;
	struct launch_probe *probe;
	struct stack_store *store, own_store;
	/* The index is the process's number, so one that was let go leaves NULL. */
	VEC(struct watched *) processes;
	bool is_stopped;
};

static struct watched *by_number(const struct agentless_targets *watch, uint64_t number)
{
	return number < watch->processes.count ? watch->processes.items[number] : NULL;
}

static struct watched **by_pid(const struct agentless_targets *watch, pid_t pid)
{
	vec_each(slot, &watch->processes) {
		if (*slot && (*slot)->origin.pid == pid)
			return slot;
	}
	return NULL;
}

static struct error *settle(struct watched *process, bool last_pass)
{
	if (!process->program)
		return NULL;
	uint64_t lost = launch_probe_lost(process->origin.probe, process->origin.number);
	TRY(agentless_program_add_lost(process->program, lost - process->lost));
	process->lost = lost;
	return agentless_program_settle(process->program, last_pass);
}

static struct error *begin_program(struct watched *process)
{
	if (process->program) {
		TRY(settle(process, true));
		agentless_program_close(TAKE(process->program));
		process->origin.process_id = 0;
	}
	return agentless_program_open(&process->origin, &process->program);
}

static bool has_ended(const struct watched *process)
{
	return poll(&(struct pollfd){ .fd = process->handle, .events = POLLIN }, 1, 0) > 0;
}

/* We may have looked into the process before its first launch, and it may have ended since. */
static struct error *note_first_launch(struct watched *process, uint64_t program)
{
	/* Each of the threads that launch at the same instant takes itself for the first. */
	if (process->announced_program == program)
		return NULL;
	process->announced_program = program;
	if (!process->program || agentless_program_has_launched(process->program))
		return begin_program(process);
	struct process *seen = agentless_program_process(process->program);
	if (process_runs_same_program(seen))
		return process_refresh_mappings(seen);
	return has_ended(process) ? NULL : begin_program(process);
}

static struct error *take_event(void *watch, const struct launch_event *event)
{
	struct watched *process = by_number(watch, event->shape.process);
	if (!process)
		return NULL;
	if (event->begins_program)
		return note_first_launch(process, event->shape.handle);
	if (!process->program)
		TRY(begin_program(process));
	return agentless_program_add_launch(process->program, event);
}

static struct error *take_snapshot(void *watch, const struct snapshot *snapshot)
{
	struct watched *process = by_number(watch, snapshot->cookie);
	return process && process->program ? agentless_program_add_stack(process->program, snapshot)
					   : NULL;
}

struct error *agentless_targets_open(struct target_context *context, struct agentless_targets **ret)
{
	AUTO_FREE struct agentless_targets *watch = calloc(1, sizeof(*watch));
	TRY_ALLOC(watch);
	watch->context = context;
	struct launch_probe_setup setup = { .seed = context->settings.seed,
					    .takes_stacks = context->settings.stacks != STACKS_OFF,
					    .takes_all_stacks =
						    context->settings.stacks == STACKS_ALL,
					    .take_event = take_event,
					    .take_snapshot = take_snapshot,
					    .context = watch,
					    .log = debug_log_file(context->tree.session->log) };
	TRY(launch_probe_open(&setup, &watch->probe));
	launch_probe_pause(watch->probe, context->is_delayed);
	stack_store_init(&watch->own_store, &context->tree);
	watch->store = context->stacks ? stack_service_store(context->stacks) : &watch->own_store;
	*ret = TAKE(watch);
	return NULL;
}

static void *detach(void *link)
{
	uprobe_detach(link);
	return NULL;
}

/* Classic uprobes take a second to remove, in which nothing would be collected and no end be seen.
 */
static void detach_aside(struct probe_link *link)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, detach, link) == 0)
		pthread_detach(thread);
	else
		uprobe_detach(link);
}

static void let_go(struct watched *process)
{
	if (!process)
		return;
	launch_probe_remove_process(process->origin.probe, process->origin.number);
	vec_each(file, &process->files)
		detach_aside(file->link);
	vec_free(&process->files);
	agentless_program_close(process->program);
	close_descriptor(&process->handle);
	free(process);
}

void agentless_targets_close(struct agentless_targets *watch)
{
	if (!watch)
		return;
	vec_each(slot, &watch->processes)
		let_go(*slot);
	vec_free(&watch->processes);
	stack_store_deinit(&watch->own_store);
	launch_probe_close(watch->probe);
	free(watch);
}

int agentless_targets_fd(const struct agentless_targets *watch)
{
	return launch_probe_fd(watch->probe);
}

static struct error *probe_file(struct watched *process, int fd, bool *is_new_ret)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_advise(
			error_new("cannot open its libcuda"),
			geteuid()
				? "Run gpusample record as root, with sudo."
				: "Root needs CAP_SYS_PTRACE for that, and CAP_SYS_ADMIN if the file has been replaced.");
	vec_each(file, &process->files) {
		if (file->device == status.st_dev && file->inode == status.st_ino)
			return NULL;
	}
	struct launch_sites sites;
	TRY(driver_find_launch_sites(fd, &sites));
	uint64_t cookies[LAUNCH_FUNCTIONS];
	for (size_t i = 0; i < sites.count; i++)
		cookies[i] = (uint64_t)sites.forms[i] << 32 | process->origin.number;
	struct probed_file file = { status.st_dev, status.st_ino };
	TRY(vec_reserve(&process->files, process->files.count + 1));
	TRY(uprobe_attach(launch_probe_programs(process->origin.probe), process->origin.pid,
			  (struct uprobe_sites){ fd, sites.offsets, cookies, sites.count },
			  &file.link));
	*is_new_ret = true;
	return vec_add(&process->files, file);
}

static struct error *admit(struct agentless_targets *watch, pid_t pid, int64_t process_id)
{
	TRY(vec_reserve(&watch->processes, watch->processes.count + 1));
	struct watched *process = calloc(1, sizeof(*process));
	TRY_ALLOC(process);
	process->origin = (struct probed_origin){
		watch->context, watch->probe, watch->store, pid, (uint32_t)watch->processes.count,
		process_id
	};
	watch->processes.items[watch->processes.count++] = process;
	if ((process->handle = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
		return error_os(errno, "pidfd_open");
	return launch_probe_add_process(watch->probe, process->origin.number);
}

static struct error *retire(struct watched **slot)
{
	struct error *error = settle(*slot, true);
	let_go(TAKE(*slot));
	return error;
}

/* A ring that is filled as fast as it is emptied must not hold us for ever. */
static struct error *drain(struct agentless_targets *watch)
{
	bool is_drained = false;
	for (int round = 0; !is_drained && (watch->is_stopped || round < 10); round++)
		TRY(launch_probe_consume(watch->probe, &is_drained));
	return NULL;
}

struct error *agentless_targets_drop(struct agentless_targets *watch, pid_t pid)
{
	struct watched **slot = by_pid(watch, pid);
	if (!slot)
		return NULL;
	TRY(drain(watch));
	return retire(slot);
}

static struct error *probe_loaded_driver(struct agentless_targets *watch, pid_t pid,
					 int64_t process_id, bool *is_new_ret)
{
	CLEANUP(process_deinit) struct process now;
	TRY(process_init(&now, pid));
	const struct mapping *driver = process_find_library(&now, DRIVER_LIBRARY);
	AUTO_CLOSE int fd = driver ? process_open_mapping(&now, driver) : -1;
	if (by_pid(watch, pid))
		TRY(drain(watch));
	else
		TRY(admit(watch, pid, process_id));
	struct watched *process = *by_pid(watch, pid);
	/* First, so that the first stack has Python's frames. */
	if (!process->program ||
	    !process_runs_same_program(agentless_program_process(process->program)))
		TRY(begin_program(process));
	return probe_file(process, fd, is_new_ret);
}

/* A process that had probes already keeps them. */
static struct error *forget_if_bare(struct agentless_targets *watch, pid_t pid, struct error *error)
{
	struct watched **slot = by_pid(watch, pid);
	if (slot && !(*slot)->files.count)
		let_go(TAKE(*slot));
	return error;
}

struct error *agentless_targets_add(struct agentless_targets *watch, pid_t pid, int64_t process_id,
				    bool *is_new_ret)
{
	*is_new_ret = false;
	struct error *error = probe_loaded_driver(watch, pid, process_id, is_new_ret);
	/* With probes from before its start, it may well have come and gone by now. */
	struct watched **slot = by_pid(watch, pid);
	if (error && slot && (*slot)->files.count && (*slot)->program &&
	    !process_runs_same_program(agentless_program_process((*slot)->program)))
		error_free(TAKE(error));
	return forget_if_bare(watch, pid, error);
}

struct error *agentless_targets_expect(struct agentless_targets *watch, pid_t pid)
{
	AUTO_CLOSE int fd = driver_open_likely();
	if (fd < 0)
		return NULL;
	bool is_new;
	struct error *error = admit(watch, pid, 0);
	return forget_if_bare(watch, pid,
			      error ? error : probe_file(*by_pid(watch, pid), fd, &is_new));
}

bool agentless_targets_is_empty(const struct agentless_targets *watch)
{
	vec_each(slot, &watch->processes) {
		if (*slot)
			return false;
	}
	return true;
}

struct error *agentless_targets_collect(struct agentless_targets *watch)
{
	launch_probe_pause(watch->probe, watch->is_stopped || watch->context->is_delayed);
	/* Ends first: all that such a process sent is then in the ring. */
	vec_each(slot, &watch->processes) {
		if (*slot)
			(*slot)->has_ended = has_ended(*slot);
	}
	bool is_drained;
	TRY(launch_probe_consume(watch->probe, &is_drained));
	vec_each(slot, &watch->processes) {
		if (*slot && (*slot)->has_ended && is_drained)
			TRY(retire(slot));
		else if (*slot && (*slot)->program)
			TRY(agentless_program_end_round((*slot)->program, is_drained));
	}
	return code_names_write(&watch->own_store.names);
}

struct error *agentless_targets_settle(struct agentless_targets *watch)
{
	vec_each(slot, &watch->processes) {
		if (*slot)
			TRY(settle(*slot, false));
	}
	return NULL;
}

void agentless_targets_stop(struct agentless_targets *watch)
{
	watch->is_stopped = true;
	launch_probe_pause(watch->probe, true);
}

struct error *agentless_targets_finish(struct agentless_targets *watch)
{
	TRY(drain(watch));
	vec_each(slot, &watch->processes) {
		if (*slot)
			TRY(settle(*slot, true));
	}
	return code_names_finish(&watch->own_store.names);
}
