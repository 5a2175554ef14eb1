#include "sampler/store/processes.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profile/origin.h"
#include "profile/secrets.h"
#include "sampler/os/rank.h"

#define LONGEST_PAUSE (500 * MILLISECOND)

enum {
	/* A process mostly says who it is early on, and may not live long. */
	AGE_PER_PAUSE = 8
};

static struct error *intern_command(struct session *session, const struct bytes *arguments,
				    const char **ret)
{
	AUTO_BYTES struct bytes line = { 0 };
	if (session->keep_secrets) {
		TRY_ALLOC(line.data = malloc(arguments->size + 1));
		memcpy(line.data, arguments->data, arguments->size + 1);
		line.size = arguments->size;
	} else {
		TRY(secrets_mask(arguments->data, arguments->size, &line));
	}
	/* A title is padded with zeroes. */
	while (line.size > 1 && !line.data[line.size - 2])
		line.size--;
	for (size_t i = 0; i + 1 < line.size; i++) {
		if (!line.data[i])
			line.data[i] = ' ';
	}
	TRY_ALLOC(*ret = table_intern(&session->commands, line.data));
	return NULL;
}

static void note_job(struct session *session, const struct recorded_process *recorded, uint64_t job)
{
	if (!job || job == session->job ||
	    (session->job && session->job_process_id != recorded->row.id))
		return;
	session->job = job;
	session->job_process_id = recorded->row.id;
	writer_set_meta(session->writer, META_JOB, "%" PRIu64, job);
}

/* Says whether the rank has changed. What cannot be read leaves all as it was. */
static bool take_environment(struct session *session, struct recorded_process *recorded,
			     const struct process *process)
{
	AUTO_ENVIRONMENT struct environment environment;
	error_free(environment_read_at(process, recorded->environment_location, &environment));
	if ((recorded->has_live_environment && !environment.is_live) ||
	    !process_runs_same_program(process))
		return false;
	recorded->has_live_environment = environment.is_live;
	if (recorded->has_gpu)
		note_job(session, recorded, job_in(&environment));
	struct short_text rank = rank_in(&environment);
	if (!*rank.text || strcmp(rank.text, recorded->rank.text) == 0)
		return false;
	recorded->rank = rank;
	return true;
}

struct error *processes_enter(struct session *session, const struct process *process, bool for_gpu,
			      struct recorded_process **ret)
{
	/* An exec moves the stack. The command line would not do: programs rewrite theirs. */
	uint64_t key[] = { (uint64_t)process->pid, 0 };
	vec_each(mapping, &process->mappings) {
		if (strcmp(mapping->path, "[stack]") == 0)
			key[1] = mapping->end;
	}
	struct recorded_process **known =
		table_put(&session->programs, key, sizeof(key), sizeof(void *), NULL);
	TRY_ALLOC(known);
	if ((*ret = *known) && !for_gpu)
		return NULL;
	if (!*known || (*known)->has_gpu) {
		int64_t id = writer_insert(session->writer, process, .pid = process->pid);
		TRY_ALLOC(*known = table_put(&session->processes, &id, sizeof(id), sizeof(**known),
					     NULL));
		(*known)->row =
			(struct process_row){ id, process->pid, .rank = (*known)->rank.text };
	}
	struct recorded_process *recorded = *ret = *known;
	recorded->has_gpu = for_gpu;
	recorded->entered_at = clock_now();
	recorded->environment_location = environment_locate(process);
	(void)take_environment(session, recorded, process);
	TRY(intern_command(session, &process->arguments, &recorded->row.command));
	writer_put(session->writer, process, &recorded->row);
	return NULL;
}

struct recorded_process *processes_find(const struct session *session, int64_t id)
{
	return table_find(&session->processes, &id, sizeof(id));
}

/* Arguments that were overwritten in part may have lost the flag by which a secret is known. */
static bool is_title(const struct bytes *arguments)
{
	size_t length = arguments->size ? strlen(arguments->data) : 0;
	for (size_t i = length; i < arguments->size; i++) {
		if (arguments->data[i])
			return false;
	}
	return length;
}

static struct error *look(struct session *session, struct recorded_process *recorded,
			  const struct process *process, uint64_t launches)
{
	bool has_new_rank = take_environment(session, recorded, process);
	const char *command = recorded->row.command;
	/* The title that counts is the one under which it works: Ray's say IDLE between tasks. */
	AUTO_BYTES struct bytes arguments = { 0 };
	if (launches != recorded->launches)
		error_free(process_read(process, &arguments, "cmdline"));
	recorded->launches = launches;
	if (is_title(&arguments) && process_runs_same_program(process))
		TRY(intern_command(session, &arguments, &recorded->row.command));
	if (has_new_rank || command != recorded->row.command)
		writer_put(session->writer, process, &recorded->row);
	return NULL;
}

struct error *processes_follow(struct session *session, struct recorded_process *recorded,
			       const struct process *process, uint64_t launches)
{
	uint64_t now = clock_now();
	if (now < recorded->next_look_at)
		return NULL;
	recorded->next_look_at =
		now + MIN((now - recorded->entered_at) / AGE_PER_PAUSE, LONGEST_PAUSE);
	return look(session, recorded, process, launches);
}

struct error *processes_leave(struct session *session, struct recorded_process *recorded,
			      const struct process *process, uint64_t launches,
			      uint64_t recorded_ns)
{
	if (launches) {
		session->shortest_ns = MIN(session->shortest_ns ?: recorded_ns, recorded_ns);
		session->longest_ns = MAX(session->longest_ns, recorded_ns);
		writer_set_meta(session->writer, META_SHORTEST, "%" PRIu64, session->shortest_ns);
		writer_set_meta(session->writer, META_LONGEST, "%" PRIu64, session->longest_ns);
	}
	return look(session, recorded, process, launches);
}
