#include "report/hang/hang_output.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/output/json.h"
#include "symbolize/join/own_code.h"

enum {
	BRIEF_GROUPS = 6,
	LISTED_NUMBERS = 8,
	LONGEST_COMMAND = 100,
	LONGEST_FRAME = 240
};

static const char *const states[HOST_STATES] = {
	[HOST_UNKNOWN] = "unknown", [HOST_RUNNING] = "running",	  [HOST_PREEMPTED] = "running",
	[HOST_BLOCKED] = "blocked", [HOST_SLEEPING] = "sleeping", [HOST_AWAITING] = "waiting",
	[HOST_STOPPED] = "stopped",
};

/* For the caller to free; NULL without memory. */
static char *frame_text(const struct frame *frame, bool is_whole)
{
	const char *name = is_whole ? frame->name : frame->short_name;
	const char *library = path_base(frame->module);
	if (frame->line)
		return text_format("%s (%s:%" PRIu32 ")", name,
				   is_whole ? frame->file : path_base(frame->file), frame->line);
	return frame->kind == FRAME_HOST && *library && !starts_with(name, library)
		       ? text_format("%s (%s)", name, library)
		       : strdup(name);
}

static struct error *print_frame(const struct frame *frame, FILE *out)
{
	AUTO_FREE char *text = frame_text(frame, false);
	TRY_ALLOC(text);
	text_print(out, text, LONGEST_FRAME);
	return NULL;
}

/* The ranks, where all have one that is their own, or else the pids. */
static bool is_known_by_rank(const struct process_group *group)
{
	vec_each(member, &group->members) {
		if (!*(*member)->rank)
			return false;
	}
	return group->role == PROCESS_WORKER;
}

static void print_numbers(const struct process_group *group, bool as_ranks, FILE *out)
{
	size_t count = group->members.count;
	for (size_t i = 0; i < MIN(count, LISTED_NUMBERS); i++) {
		fputs(i ? ", " : " ", out);
		if (as_ranks)
			text_print(out, group->members.items[i]->rank, 0);
		else
			fprintf(out, "%" PRId64, group->members.items[i]->pid);
	}
	if (count > LISTED_NUMBERS)
		fprintf(out, " and %zu more", count - LISTED_NUMBERS);
}

static void print_members(const struct process_group *group, FILE *out)
{
	bool is_one = group->members.count == 1, as_ranks = is_known_by_rank(group);
	fputs(as_ranks ? is_one ? "Rank" : "Ranks" : is_one ? "Process" : "Processes", out);
	print_numbers(group, as_ranks, out);
}

static bool are_the_same(const struct standing_thread *a, const struct standing_thread *b)
{
	return a->state == b->state && a->stack.frames == b->stack.frames;
}

/* Threads of one name with the same stack are printed once. */
static struct error *print_thread(const struct standing_process *process,
				  const struct standing_thread *thread, FILE *out)
{
	size_t others = 0;
	vec_each(other, &process->threads) {
		if (other < thread && are_the_same(other, thread))
			return NULL;
		others += other > thread && are_the_same(other, thread);
	}
	fprintf(out, "  Thread %" PRId64 " \"", thread->id);
	text_print(out, thread->name, 0);
	fprintf(out, others ? "\" and %zu like it" : "\"", others);
	fprintf(out, ", %s\n", states[thread->state]);
	for (size_t i = thread->stack.depth; i--;) {
		fputs("    ", out);
		TRY(print_frame(thread->stack.frames[i], out));
		fputc('\n', out);
	}
	return NULL;
}

static struct error *print_place(const struct process_group *group, FILE *out)
{
	const struct standing_thread *thread = group->members.items[0]->threads.items;
	print_members(group, out);
	fprintf(out, ": %s", states[thread->state]);
	if (thread->stack.depth) {
		fputs(" in ", out);
		TRY(print_frame(path_caller(&thread->stack), out));
	}
	fputc('\n', out);
	return NULL;
}

struct error *hang_print_briefly(const struct process_groups *groups, FILE *out)
{
	size_t count = groups->groups.count;
	for (size_t i = 0; i < MIN(count, BRIEF_GROUPS); i++)
		TRY(print_place(&groups->groups.items[i], out));
	if (count > BRIEF_GROUPS)
		fprintf(out, "... and %zu more.\n", count - BRIEF_GROUPS);
	return NULL;
}

struct error *hang_print(const struct process_groups *groups, FILE *out)
{
	TRY(hang_print_briefly(groups, out));
	vec_each(group, &groups->groups) {
		const struct standing_process *first = group->members.items[0];
		fputc('\n', out);
		print_members(group, out);
		if (is_known_by_rank(group)) {
			fputs(group->members.count == 1 ? " (pid" : " (pids", out);
			print_numbers(group, false, out);
			fputc(')', out);
		}
		fputs(": ", out);
		text_print(out, first->command, LONGEST_COMMAND);
		fputc('\n', out);
		vec_each(thread, &first->threads)
			TRY(print_thread(first, thread, out));
	}
	return NULL;
}

static json_t *thread_json(const struct standing_thread *thread)
{
	json_t *frames = json_array();
	for (size_t i = thread->stack.depth; i--;) {
		AUTO_FREE char *text = frame_text(thread->stack.frames[i], true);
		json_push(&frames, text ? json_text(text) : NULL);
	}
	return json_pack("{sI so ss so}", "id", (json_int_t)thread->id, "name",
			 json_text(thread->name), "state", states[thread->state], "frames", frames);
}

static json_t *group_json(const struct process_group *group)
{
	json_t *pids = json_array(), *ranks = json_array(), *threads = json_array();
	vec_each(member, &group->members) {
		json_push(&pids, json_integer((*member)->pid));
		if (is_known_by_rank(group))
			json_push(&ranks, json_rank((*member)->rank));
	}
	const struct standing_process *first = group->members.items[0];
	vec_each(thread, &first->threads)
		json_push(&threads, thread_json(thread));
	return json_pack("{so so so so}", "pids", pids, "ranks", ranks, "command",
			 json_text(first->command), "threads", threads);
}

struct error *hang_print_json(const struct process_groups *groups, FILE *out)
{
	json_t *list = json_array();
	vec_each(group, &groups->groups)
		json_push(&list, group_json(group));
	return json_print(
		json_pack("{so so}", "groups", list, "warnings", json_warnings(&groups->profile)),
		out);
}
