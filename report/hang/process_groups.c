#include "report/hang/process_groups.h"

#include "base/util.h"
#include "symbolize/join/join.h"

void process_groups_deinit(struct process_groups *groups)
{
	vec_each(group, &groups->groups)
		vec_free(&group->members);
	vec_free(&groups->groups);
	vec_each(process, &groups->processes)
		vec_free(&process->threads);
	vec_free(&groups->processes);
	profile_deinit(&groups->profile);
}

static struct error *add_process(struct process_groups *groups, const struct process_row *row,
				 const struct thread_stack_row *first, size_t file)
{
	struct standing_process process = { row->pid,
					    first->parent_pid,
					    table_intern(&groups->profile.strings, row->command),
					    table_intern(&groups->profile.strings, row->rank),
					    file,
					    first->uses_cuda };
	TRY_ALLOC(process.command);
	TRY_ALLOC(process.rank);
	return vec_add(&groups->processes, process);
}

static struct error *add_threads(struct process_groups *groups, const struct recording *recording,
				 struct stack_namer *namer, size_t file)
{
	static const struct kernel waiting = { .symbol = "", .name = "", .kind = WORK_HOST };
	vec_each(row, &recording->thread_stack) {
		if (row->state < 0 || row->state >= HOST_STATES)
			return error_new("%s is damaged: a thread has an unknown state",
					 recording->path);
		if (row == recording->thread_stack.items || row->process_id != row[-1].process_id)
			TRY(add_process(groups, recording_row(recording, process, row->process_id),
					row, file));
		const struct path *stack;
		TRY(stack_namer_name(namer, row->stack_id, &waiting, &stack));
		struct standing_process *process =
			&groups->processes.items[groups->processes.count - 1];
		TRY(vec_add(&process->threads,
			    standing_thread_of(row->thread, (enum host_state)row->state, stack)));
	}
	return NULL;
}

static struct error *add_file(struct process_groups *groups, const char *path, size_t file)
{
	CLEANUP(recording_deinit) struct recording recording;
	TRY(recording_load(&recording, path));
	if (!recording.thread_stack.count)
		return error_advise(
			error_new("%s holds no stacks of a hang", path),
			"Only a recording in which nothing was launched has them. For a running process, use -p PID.");
	vec_each(warning, &recording.warning) {
		if (recording_warning_bearing(&recording, warning) & IN_STACKS)
			TRY(profile_warn(&groups->profile, warning->message, warning->remedy));
	}
	struct stack_namer *namer = stack_namer_open(&groups->profile, &recording);
	TRY_ALLOC(namer);
	struct error *error = add_threads(groups, &recording, namer, file);
	stack_namer_close(namer);
	return error;
}

static bool is_child(const struct standing_process *child, const struct standing_process *parent)
{
	return child->file == parent->file && child->parent_pid == parent->pid;
}

/* A rank's helpers inherit its number, and a launcher may have one from the batch system. */
static void find_roles(struct process_groups *groups)
{
	vec_each(process, &groups->processes) {
		bool has_child = false, starts_workers = false;
		vec_each(child, &groups->processes) {
			has_child |= is_child(child, process);
			starts_workers |= is_child(child, process) &&
					  (child->uses_cuda || child->rank != process->rank);
		}
		process->role = process->uses_cuda || (*process->rank && !starts_workers)
					? PROCESS_WORKER
				: has_child ? PROCESS_LAUNCHER
					    : PROCESS_HELPER;
	}
	vec_each(process, &groups->processes) {
		vec_each(parent, &groups->processes) {
			if (is_child(process, parent) && parent->role != PROCESS_LAUNCHER &&
			    !process->uses_cuda && process->rank == parent->rank)
				process->role = PROCESS_HELPER;
		}
	}
}

static bool has_threads_like(const struct standing_process *process,
			     const struct standing_process *other)
{
	vec_each(wanted, &other->threads) {
		bool is_found = wanted->is_of_driver;
		for (size_t i = 0; !is_found && i < process->threads.count; i++)
			is_found = helper_threads_stand_alike(wanted, &process->threads.items[i]);
		if (!is_found)
			return false;
	}
	return true;
}

static bool have_like_main_threads(const struct standing_process *a,
				   const struct standing_process *b)
{
	return threads_stand_alike(a->threads.items, b->threads.items);
}

static struct error *join_group(struct process_groups *groups,
				const struct standing_process *process)
{
	vec_each(group, &groups->groups) {
		const struct standing_process *first = group->members.items[0];
		if (have_like_main_threads(first, process) && has_threads_like(first, process) &&
		    has_threads_like(process, first))
			return vec_add(&group->members, process);
	}
	TRY(vec_add(&groups->groups, (struct process_group){ 0 }));
	return vec_add(&groups->groups.items[groups->groups.count - 1].members, process);
}

static int by_rank(const void *a, const void *b)
{
	const struct standing_process *left = a, *right = b;
	return strverscmp(left->rank, right->rank)
		       ?: COMPARE(left->file, right->file)
		       ?: COMPARE(left->pid, right->pid);
}

/* Rank 0 mostly has further threads, which must not make it the odd one. */
static int by_oddness(const void *a, const void *b)
{
	const struct process_group *left = a, *right = b;
	return COMPARE(left->role, right->role)
		       ?: COMPARE(left->like_main_threads, right->like_main_threads)
		       ?: COMPARE(right->shared_frames, left->shared_frames)
		       ?: COMPARE(left->members.count, right->members.count)
		       ?: by_rank(right->members.items[0], left->members.items[0]);
}

static void order_groups(struct process_groups *groups)
{
	const struct process_group *largest = groups->groups.items;
	vec_each(group, &groups->groups)
		largest = group->members.count > largest->members.count ? group : largest;
	vec_each(group, &groups->groups) {
		const struct standing_process *first = group->members.items[0];
		group->role = first->role;
		vec_each(member, &group->members)
			group->role = MIN(group->role, (*member)->role);
		vec_each(other, &groups->groups)
			group->like_main_threads +=
				have_like_main_threads(first, other->members.items[0])
					? other->members.count
					: 0;
		group->shared_frames = threads_shared_frames(
			first->threads.items, largest->members.items[0]->threads.items);
	}
	vec_sort(&groups->groups, by_oddness);
}

struct error *process_groups_load(struct process_groups *groups, const char *const *paths)
{
	for (size_t i = 0; paths[i]; i++)
		TRY(add_file(groups, paths[i], i));
	find_roles(groups);
	vec_sort(&groups->processes, by_rank);
	vec_each(process, &groups->processes)
		TRY(join_group(groups, process));
	order_groups(groups);
	return NULL;
}
