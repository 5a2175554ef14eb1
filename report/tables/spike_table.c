#include "report/tables/spike_table.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/output/json.h"

enum {
	LEAST_CAUSE_WIDTH = 30,
	SHOWN_OTHERS = 3
};

static const char *const verdict_keys[SPIKE_VERDICTS] = { [SPIKE_NO_CPU] = "no-cpu",
							  [SPIKE_CHECKPOINT] = "checkpoint",
							  [SPIKE_UNSEEN] = "unseen",
							  [SPIKE_GPU_WAIT] = "gpu-wait" };

static const char *kind_of(const struct kept_stretch *stretch)
{
	return stretch->kind == STRETCH_KERNEL ? "kernel" : "gap";
}

/* In UTC, since a recording is often read in another time zone than its logs were written in. */
static struct short_text wall_text(const struct kept_stretch *stretch)
{
	uint64_t ns = stretch->wall_start_ns + stretch->at_ns;
	struct short_text text = { "" };
	struct tm parts;
	size_t length =
		gmtime_r(&(time_t){ (time_t)(ns / SECOND) }, &parts)
			? strftime(text.text, sizeof(text.text), "%Y-%m-%dT%H:%M:%S", &parts)
			: 0;
	snprintf(text.text + length, sizeof(text.text) - length, ".%03uZ",
		 (unsigned)(ns % SECOND / MILLISECOND));
	return text;
}

static struct error *print_row(const struct spike *spike, FILE *out)
{
	const struct kept_stretch *stretch = spike->stretch;
	char duration[sizeof(struct short_text) + 1], others[64] = "";
	snprintf(duration, sizeof(duration), "%s%s", stretch->is_timed ? "" : "~",
		 text_duration((double)stretch->duration_ns).text);
	if (spike->other_gpus)
		snprintf(others, sizeof(others), " It held up %zu more GPU%s.", spike->other_gpus,
			 spike->other_gpus > 1 ? "s" : "");
	AUTO_FREE char *cause = text_format("%s%s", spike->cause, others);
	TRY_ALLOC(cause);
	int used = fprintf(out, "%9.3f s  %s %9s  ", (double)stretch->at_ns / SECOND,
			   wall_text(stretch).text, duration);
	size_t columns = text_terminal_width(out);
	if (columns) {
		text_print_wrapped(out, cause,
				   MAX(columns - MIN(columns, (size_t)used), LEAST_CAUSE_WIDTH),
				   used);
	} else {
		text_print(out, cause, 0);
		fputc('\n', out);
	}
	return NULL;
}

static bool was_watched(const struct run *run)
{
	vec_each(recording, &run->recordings) {
		if (*recording_meta(recording, META_FLIGHT_RECORDER))
			return true;
	}
	return false;
}

static struct error *check_watched(const struct run *run)
{
	return was_watched(run)
		       ? NULL
		       : error_advise(
				 error_new("the recording was made without the flight recorder"),
				 "It is imported, older than this gpusample, or made without the agent. Record again.");
}

struct error *spikes_print(const struct spikes *spikes, const struct run *run, size_t limit,
			   FILE *out)
{
	TRY(check_watched(run));
	size_t count = limit ? MIN(limit, spikes->rows.count) : spikes->rows.count,
	       others = limit ? MIN(SHOWN_OTHERS, spikes->others.count) : spikes->others.count;
	if (count)
		fprintf(out, "%11s  %-24s %9s  CAUSE\n", "AT", "WALL CLOCK", "DURATION");
	else
		fputs("There was no spike.\n", out);
	for (size_t i = 0; i < count; i++)
		TRY(print_row(&spikes->rows.items[i], out));
	if (others)
		fputs("\nLong gaps that are not counted as spikes:\n", out);
	for (size_t i = 0; i < others; i++)
		TRY(print_row(&spikes->others.items[i], out));
	size_t more = spikes->rows.count - count + spikes->others.count - others;
	if (more)
		fprintf(out, "... and %zu more; gpusample spikes -n 0 shows all.\n", more);
	return NULL;
}

static json_t *frame_json(const struct frame *frame)
{
	return frame ? json_pack("{so so so}", "function", json_text(frame->name), "file",
				 *frame->file ? json_text(frame->file) : json_null(), "line",
				 json_known(frame->line))
		     : json_null();
}

static json_t *thread_json(const struct spike_thread *thread)
{
	static const char *const states[HOST_STATES] = {
		[HOST_UNKNOWN] = "unknown",	[HOST_RUNNING] = "running",
		[HOST_PREEMPTED] = "preempted", [HOST_BLOCKED] = "blocked",
		[HOST_SLEEPING] = "sleeping",	[HOST_AWAITING] = "waiting",
		[HOST_STOPPED] = "stopped",
	};
	json_t *frames = json_array();
	for (size_t i = 0; i < thread->stack.depth; i++) {
		if (thread->stack.frames[i]->kind != FRAME_THREAD)
			json_push(&frames, frame_json(thread->stack.frames[i]));
	}
	const struct lane *lane = thread->lane;
	return json_pack("{sI sI so ss so}", "pid", (json_int_t)lane->process->pid, "tid",
			 (json_int_t)lane->id, "name", json_text(lane->name), "state",
			 states[thread->state], "frames", frames);
}

static json_t *spike_json(const struct spike *spike)
{
	const struct kept_stretch *stretch = spike->stretch;
	json_t *row = json_object(), *threads = json_array();
	vec_each(thread, &spike->threads)
		json_push(&threads, thread_json(thread));
	json_put(&row, "kind", json_string(kind_of(stretch)));
	if (spike->verdict)
		json_put(&row, "reason", json_string(verdict_keys[spike->verdict]));
	json_put(&row, "at_ns", json_count(stretch->at_ns));
	json_put(&row, "wall_time", json_string(wall_text(stretch).text));
	json_put(&row, "wall_ns", json_count(stretch->wall_start_ns + stretch->at_ns));
	json_put(&row, "duration_ns", json_count(stretch->duration_ns));
	json_put(&row, "estimated", json_boolean(!stretch->is_timed));
	json_put(&row, "cause", json_text(spike->cause));
	json_put(&row, "source", frame_json(spike->site));
	json_put(&row, "kernel", stretch->kernel ? json_text(stretch->kernel->name) : json_null());
	json_put(&row, "pid", json_integer(stretch->process->pid));
	json_put(&row, "rank", json_rank(stretch->process->rank));
	json_put(&row, "other_gpus", json_count(spike->other_gpus));
	json_put(&row, "alike", json_count(stretch->alike));
	json_put(&row, "period_ns",
		 stretch->period_ns ? json_count(stretch->period_ns) : json_null());
	json_put(&row, "threads", threads);
	return row;
}

static json_t *list_json(const struct spike *spikes, size_t count, size_t limit)
{
	json_t *rows = json_array();
	for (size_t i = 0; i < (limit ? MIN(limit, count) : count); i++)
		json_push(&rows, spike_json(&spikes[i]));
	return rows;
}

struct error *spikes_print_json(const struct spikes *spikes, const struct run *run, size_t limit,
				FILE *out)
{
	TRY(check_watched(run));
	return json_print(json_pack("{so so so}", "rows",
				    list_json(spikes->rows.items, spikes->rows.count, limit),
				    "others",
				    list_json(spikes->others.items, spikes->others.count, limit),
				    "warnings", json_warnings(&run->profile)),
			  out);
}
