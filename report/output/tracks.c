#include "report/output/tracks.h"

#include <inttypes.h>

#include "base/text.h"

enum {
	LONGEST_COMMAND = 70
};

enum layer layer_of(const struct event *event)
{
	return event->kind == EVENT_THREAD   ? LAYER_STATES
	       : event->kind == EVENT_SAMPLE ? LAYER_SAMPLES
					     : LAYER_WORK;
}

uint32_t rows_place(struct rows *rows, uint64_t start_ns, uint64_t duration_ns)
{
	uint32_t row = 0;
	while (duration_ns && row < MOST_ROWS - 1 && rows->ends[row] > start_ns)
		row++;
	if (duration_ns)
		rows->ends[row] = MAX(rows->ends[row], start_ns + duration_ns);
	rows->count = MAX(rows->count, row + 1);
	return row;
}

bool event_is_estimate(const struct event *event)
{
	return event->is_estimate || event->kind == EVENT_THREAD;
}

const struct path *event_stack(const struct kept_stretch *stretch, const struct event *event)
{
	if (event->stack || event->launch == NO_LAUNCH)
		return event->stack;
	return stretch->events.items[event->launch].stack;
}

static bool admits(const struct filter *filter, const struct kept_stretch *stretch,
		   const struct event *event)
{
	if (filter->has_time && (event->start_ns >= filter->to_ns ||
				 event->start_ns + MAX(event->duration_ns, 1) <= filter->from_ns))
		return false;
	/* As in the other commands, --kernel matches labels such as [memset] too. */
	const char *name = event->name;
	struct kernel label = { .symbol = name, .name = name, .short_name = name };
	return filter_admits(filter, event->kernel ?: &label,
			     event_stack(stretch, event) ?: &(const struct path){ 0 });
}

struct error *filter_events(const struct filter *filter, const struct kept_stretch *stretch,
			    bool **ret)
{
	bool *is_kept = *ret = calloc(stretch->events.count + 1, sizeof(bool));
	TRY_ALLOC(is_kept);
	vec_each(event, &stretch->events) {
		if (!admits(filter, stretch, event))
			continue;
		is_kept[event - stretch->events.items] = true;
		if (event->launch != NO_LAUNCH)
			is_kept[event->launch] = true;
	}
	return NULL;
}

PRINTF_LIKE(1, 2) static struct track_name named(const char *format, ...)
{
	struct track_name name;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(name.text, sizeof(name.text), format, arguments);
	va_end(arguments);
	return name;
}

struct track_name process_name(const struct stretch_process *process)
{
	const char *command = process->command;
	const char *slash = memrchr(command, '/', strcspn(command, " "));
	command = slash ? slash + 1 : command;
	return named("%s%.20s%spid %" PRId64 ": %.*s%s", *process->rank ? "rank " : "",
		     process->rank, *process->rank ? ", " : "", process->pid, LONGEST_COMMAND,
		     command, strlen(command) > LONGEST_COMMAND ? "..." : "");
}

struct track_name lane_name(const struct lane *lane)
{
	if (lane->kind == LANE_STREAM)
		return named("stream %" PRIu32 " (%.12s)", lane->id, lane->gpu_uuid);
	if (lane->kind == LANE_TRANSFERS)
		return named("transfers (%.12s)", lane->gpu_uuid);
	return *lane->name ? named("thread %" PRIu32 " (%.80s)", lane->id, lane->name)
			   : named("thread %" PRIu32, lane->id);
}

struct track_name stretch_name(const struct kept_stretch *stretch)
{
	const char *kind = stretch->kind == STRETCH_GAP	     ? "gap"
			   : stretch->kind == STRETCH_KERNEL ? "kernel"
							     : "ordinary stretch";
	return named("%s of %s", kind, text_duration((double)stretch->duration_ns).text);
}
