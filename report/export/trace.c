/* The file is written as it is made: as Jansson's values, the events would not fit into memory. */
#include "report/export/trace.h"

#include <inttypes.h>

#include "base/clock.h"
#include "report/output/json.h"
#include "report/output/tracks.h"
#include "report/stretches/spikes.h"
#include "symbolize/join/kernel_parts.h"
#include "symbolize/join/own_code.h"

enum {
	/* Linux's PID_MAX_LIMIT, so that an id which we make up is no real one. */
	FIRST_MADE_ID = 1 << 22
};

struct track {
	uint32_t pid, tid;
};

/* The tracks of one layer of a lane, or of a process's spikes. */
struct track_group {
	struct rows rows;
	uint32_t tids[MOST_ROWS]; /* 0 until first used */
	uint64_t free_ns;	  /* after its last moment */
};

/* An event, once, however many stretches hold it. */
struct slice {
	const struct event *event;
	const struct path *stack;
	struct slice *launch; /* may be NULL */
	uint64_t start_ns, duration_ns;
	struct track track;
};

typedef VEC(struct slice *) slice_list;

struct trace {
	FILE *out;
	const struct run *run;
	uint64_t base_ns; /* Unix time, from which all times count */
	bool has_events;
	struct short_names names;
	struct spikes spikes;
	struct table slices;		   /* by struct slice_key */
	struct table pids, groups;	   /* by process; by lane or process, and layer */
	struct table used_pids, used_tids; /* only keys */
	uint32_t made_ids;
};

static void trace_deinit(struct trace *trace)
{
	short_names_deinit(&trace->names);
	spikes_deinit(&trace->spikes);
	table_deinit(&trace->slices);
	table_deinit(&trace->pids);
	table_deinit(&trace->groups);
	table_deinit(&trace->used_pids);
	table_deinit(&trace->used_tids);
}

struct slice_key {
	const struct lane *lane;
	const char *name;
	uint64_t time, correlation;
	uint32_t kind;
	uint32_t repeat; /* numbers those of a stretch that are alike in the rest */
};

/* Two stretches may estimate a launch's start differently. Its number holds for a good while. */
static struct slice_key key_of(const struct event *event)
{
	bool is_numbered = event->kind == EVENT_LAUNCH && event->correlation;
	return (struct slice_key){ event->lane, event->name,
				   is_numbered ? event->start_ns / (600 * SECOND) : event->start_ns,
				   event->correlation, event->kind };
}

static struct error *add_slice(struct trace *trace, const struct kept_stretch *stretch,
			       const struct event *event, struct table *repeats, struct slice **ret)
{
	struct slice_key key = key_of(event);
	uint32_t *repeat = table_put(repeats, &key, sizeof(key), sizeof(*repeat), NULL);
	TRY_ALLOC(repeat);
	key.repeat = (*repeat)++;
	struct slice *slice = table_put(&trace->slices, &key, sizeof(key), sizeof(*slice), NULL);
	TRY_ALLOC(*ret = slice);
	if (!slice->event) {
		slice->event = event;
		slice->start_ns = stretch->wall_start_ns - trace->base_ns + event->start_ns;
	}
	slice->stack = slice->stack ?: event_stack(stretch, event);
	/* A later stretch may have seen a thread stay as it was. */
	slice->duration_ns = MAX(slice->duration_ns, event->duration_ns);
	return NULL;
}

static struct error *add_slices(struct trace *trace, const struct kept_stretch *stretch)
{
	AUTO_FREE bool *is_shown = NULL;
	TRY(filter_events(&trace->run->filter, stretch, &is_shown));
	CLEANUP(table_deinit) struct table repeats = { 0 };
	AUTO_FREE struct slice **slices = calloc(stretch->events.count + 1, sizeof(void *));
	TRY_ALLOC(slices);
	const struct event *events = stretch->events.items;
	for (size_t i = 0; i < stretch->events.count; i++) {
		if (is_shown[i])
			TRY(add_slice(trace, stretch, &events[i], &repeats, &slices[i]));
	}
	for (size_t i = 0; i < stretch->events.count; i++) {
		if (slices[i] && events[i].launch != NO_LAUNCH)
			slices[i]->launch = slices[events[i].launch];
	}
	return NULL;
}

/* All but the closing brace. */
static void begin_event(struct trace *trace, char phase, const char *category, struct track track,
			uint64_t ns)
{
	fprintf(trace->out,
		"%s\n{\"ph\":\"%c\",\"cat\":\"%s\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32
		",\"ts\":%" PRIu64 ".%03" PRIu64,
		trace->has_events ? "," : "", phase, category, track.pid, track.tid, ns / 1000,
		ns % 1000);
	trace->has_events = true;
}

/* Takes `arguments` over. */
static struct error *end_event(struct trace *trace, const char *name, json_t *arguments)
{
	AUTO_JSON json_t *owned = arguments;
	fputs(",\"name\":", trace->out);
	TRY(json_embed(json_text(name), trace->out));
	fputs(",\"args\":", trace->out);
	TRY(json_embed(TAKE(owned), trace->out));
	fputc('}', trace->out);
	return NULL;
}

static void begin_span(struct trace *trace, const char *category, struct track track,
		       uint64_t start_ns, uint64_t duration_ns)
{
	begin_event(trace, 'X', category, track, start_ns);
	fprintf(trace->out, ",\"dur\":%" PRIu64 ".%03" PRIu64, duration_ns / 1000,
		duration_ns % 1000);
}

static struct error *write_metadata(struct trace *trace, struct track track, const char *name,
				    const char *key, json_t *value)
{
	begin_event(trace, 'M', "__metadata", track, 0);
	return end_event(trace, name, json_pack("{so}", key, value));
}

/* The real id where that is free: hosts and containers use the same ones. 0 asks for any. */
static struct error *claim_id(struct trace *trace, struct table *used, int64_t wanted,
			      uint32_t *ret)
{
	bool is_free = false;
	if (wanted > 0 && wanted < FIRST_MADE_ID)
		TRY_ALLOC(table_put(used, &wanted, sizeof(wanted), 0, &is_free));
	*ret = is_free ? (uint32_t)wanted : FIRST_MADE_ID + trace->made_ids++;
	return NULL;
}

static struct error *find_pid(struct trace *trace, const struct stretch_process *process,
			      uint32_t *ret)
{
	bool is_new;
	uint32_t *pid = table_put(&trace->pids, &process, sizeof(void *), sizeof(*pid), &is_new);
	TRY_ALLOC(pid);
	if (is_new) {
		TRY(claim_id(trace, &trace->used_pids, process->pid, pid));
		struct track track = { *pid };
		TRY(write_metadata(trace, track, "process_name", "name",
				   json_text(process_name(process).text)));
		TRY(write_metadata(trace, track, "process_labels", "labels",
				   json_text(process->host)));
	}
	*ret = *pid;
	return NULL;
}

struct track_request {
	const struct stretch_process *process;
	const struct lane *lane; /* NULL for a track that marks stretches */
	const char *part;	 /* tells the groups of one lane or process apart */
};

static struct error *name_track(struct trace *trace, struct track_request request, uint32_t row,
				struct track track)
{
	char name[300];
	int length = snprintf(name, sizeof(name), "%s%s",
			      request.lane ? lane_name(request.lane).text : "", request.part);
	if (row)
		snprintf(name + length, sizeof(name) - (size_t)length, ", row %" PRIu32, row + 1);
	TRY(write_metadata(trace, track, "thread_name", "name", json_text(name)));
	int order = !request.lane ? 0 : request.lane->kind == LANE_THREAD ? 2 : 1;
	return write_metadata(trace, track, "thread_sort_index", "sort_index", json_integer(order));
}

/*
 * Viewers drop or misplace slices that overlap in part, so those get further tracks. They bind a
 * flow to a slice by its time, so moments that coincide are set a nanosecond apart.
 */
static struct error *place(struct trace *trace, struct track_request request, uint64_t *start_ns,
			   uint64_t duration_ns, struct track *ret)
{
	struct track_group *group =
		table_put(&trace->groups, &request, sizeof(request), sizeof(*group), NULL);
	TRY_ALLOC(group);
	TRY(find_pid(trace, request.process, &ret->pid));
	uint32_t row = rows_place(&group->rows, *start_ns, duration_ns);
	if (!duration_ns) {
		*start_ns = MAX(*start_ns, group->free_ns);
		group->free_ns = *start_ns + 1;
	}
	ret->tid = group->tids[row];
	if (ret->tid)
		return NULL;
	bool is_thread = request.lane && request.lane->kind == LANE_THREAD;
	TRY(claim_id(trace, &trace->used_tids, is_thread ? request.lane->id : 0, &ret->tid));
	group->tids[row] = ret->tid;
	return name_track(trace, request, row, *ret);
}

static json_t *frame_json(const struct frame *frame)
{
	char text[1024];
	if (!frame->line)
		return json_text(frame->short_name);
	snprintf(text, sizeof(text), "%.700s (%.255s:%" PRIu32 ")", frame->short_name,
		 path_base(frame->file), frame->line);
	return json_text(text);
}

/* Perfetto ignores the format's table of stack frames, so stacks stand among the arguments. */
static json_t *arguments_json(const struct slice *slice)
{
	static const char *const kinds[EVENT_KINDS] = {
		[EVENT_LAUNCH] = "launch", [EVENT_KERNEL] = "kernel", [EVENT_TRANSFER] = "transfer",
		[EVENT_WAIT] = "wait",	   [EVENT_SAMPLE] = "sample", [EVENT_THREAD] = "state",
	};
	const struct event *event = slice->event;
	json_t *arguments = json_pack("{ss}", "kind", kinds[event->kind]);
	if (event_is_estimate(event))
		json_put(&arguments, "estimated", json_true());
	if (event->kind == EVENT_TRANSFER)
		json_put(&arguments, "bytes", json_count(event->bytes));
	if (!slice->stack || !slice->stack->depth)
		return arguments;
	json_put(&arguments, "caller", frame_json(path_caller(slice->stack)));
	/* The hundreds of kernels of a graph would each repeat it. */
	if (slice->launch && slice->launch->stack == slice->stack)
		return arguments;
	json_t *frames = json_array();
	for (size_t i = 0; i < slice->stack->depth; i++)
		json_push(&frames, frame_json(slice->stack->frames[i]));
	json_put(&arguments, "stack", frames);
	return arguments;
}

/* DevTools binds a flow only to slices of its own category. */
#define OF_CUDA "cuda"

static struct error *write_slice(struct trace *trace, struct slice *slice)
{
	static const char *const parts[] = {
		[LAYER_WORK] = "", [LAYER_STATES] = ": state", [LAYER_SAMPLES] = ": CPU samples"
	};
	const struct event *event = slice->event;
	enum layer layer = layer_of(event);
	TRY(place(trace, (struct track_request){ event->lane->process, event->lane, parts[layer] },
		  &slice->start_ns, slice->duration_ns, &slice->track));
	begin_span(trace, layer == LAYER_WORK ? OF_CUDA : "host", slice->track, slice->start_ns,
		   slice->duration_ns);
	char name[1024];
	bool has_caller = layer != LAYER_WORK && slice->stack && slice->stack->depth;
	snprintf(name, sizeof(name), "%s%s%s%s", event->kind == EVENT_LAUNCH ? "launch " : "",
		 has_caller ? path_caller(slice->stack)->short_name : "", has_caller ? " " : "",
		 event->kernel ? short_name(&trace->names, event->kernel->name, 0).text
			       : event->name);
	return end_event(trace, name, arguments_json(slice));
}

/* Each kernel of a graph has a flow of its own, since a flow cannot branch. */
static void write_flow(struct trace *trace, const struct slice *slice)
{
	/* The GPU's clock is mapped to the host's with an error, and a flow cannot go back. */
	if (!slice->launch || slice->launch->start_ns > slice->start_ns)
		return;
	begin_event(trace, 's', OF_CUDA, slice->launch->track, slice->launch->start_ns);
	fprintf(trace->out, ",\"name\":\"launch\",\"id\":%" PRIu32 "}", table_index(slice) + 1);
	begin_event(trace, 'f', OF_CUDA, slice->track, slice->start_ns);
	fprintf(trace->out, ",\"name\":\"launch\",\"id\":%" PRIu32 ",\"bp\":\"e\"}",
		table_index(slice) + 1);
}

static int by_start(const void *a, const void *b)
{
	const struct slice *left = *(struct slice *const *)a, *right = *(struct slice *const *)b;
	return COMPARE(left->start_ns, right->start_ns)
		       ?: COMPARE(table_index(left), table_index(right));
}

/* Overlapping stretches have cut a thread's states at different times. False if nothing is left. */
static bool begin_after(struct slice *state, uint64_t *last_end_ns)
{
	uint64_t end_ns = state->start_ns + state->duration_ns;
	if (state->start_ns < *last_end_ns && end_ns <= *last_end_ns)
		return false;
	state->start_ns = MAX(state->start_ns, *last_end_ns);
	state->duration_ns = end_ns - state->start_ns;
	*last_end_ns = end_ns;
	return true;
}

static struct error *write_slices(struct trace *trace)
{
	AUTO_VEC slice_list sorted = { 0 };
	table_each(struct slice, slice, &trace->slices)
		TRY(vec_add(&sorted, slice));
	vec_sort(&sorted, by_start);
	AUTO_FREE uint64_t *state_ends =
		calloc(table_count(&trace->run->stretches.lanes) + 1, sizeof(uint64_t));
	TRY_ALLOC(state_ends);
	vec_each(slice, &sorted) {
		const struct event *event = (*slice)->event;
		if (event->kind != EVENT_THREAD ||
		    begin_after(*slice, &state_ends[table_index(event->lane)]))
			TRY(write_slice(trace, *slice));
	}
	vec_each(slice, &sorted)
		write_flow(trace, *slice);
	return NULL;
}

static struct error *begin_mark(struct trace *trace, const struct kept_stretch *stretch,
				const char *part, uint64_t from_ns, uint64_t duration_ns)
{
	struct track track;
	uint64_t start_ns = stretch->wall_start_ns - trace->base_ns + from_ns;
	TRY(place(trace, (struct track_request){ stretch->process, NULL, part }, &start_ns,
		  duration_ns, &track));
	begin_span(trace, "gpusample", track, start_ns, duration_ns);
	return NULL;
}

/* Without its bounds, the time between two stretches would look like a gap. */
static struct error *mark_stretch(struct trace *trace, const struct kept_stretch *stretch)
{
	TRY(begin_mark(trace, stretch, "kept stretches", stretch->from_ns,
		       stretch->to_ns - stretch->from_ns));
	TRY(end_event(trace, "kept",
		      json_pack("{so}", "omitted_events", json_count(stretch->omitted_events))));
	vec_each(spike, &trace->spikes.rows) {
		if (spike->stretch != stretch)
			continue;
		char name[sizeof(struct track_name) + 16];
		snprintf(name, sizeof(name), "spike: %s", stretch_name(stretch).text);
		TRY(begin_mark(trace, stretch, "spikes", stretch->at_ns, stretch->duration_ns));
		TRY(end_event(
			trace, name,
			json_pack("{ss so}", "kind", "spike", "cause", json_text(spike->cause))));
	}
	return NULL;
}

struct error *trace_check(const struct run *run)
{
	if (run->stretches.list.count)
		return NULL;
	if (filter_is_set(&run->filter))
		return error_advise(
			error_new("the filters leave no stretch that was kept event by event"),
			"Only spikes and a few ordinary steps are kept so. Leave out the filters; gpusample spikes lists the times of spikes.");
	return error_advise(
		error_new("the recording holds only sums, and no stretch of single events"),
		"Imports, older recordings and those made with --no-agent have none. Record again, for some seconds in which kernels are launched.");
}

struct error *trace_write(const struct run *run, FILE *out)
{
	CLEANUP(trace_deinit) struct trace trace = { out, run, .base_ns = UINT64_MAX };
	TRY(kernel_names_init(&trace.names, &run->profile));
	TRY(spikes_find(&run->stretches, &run->profile, &trace.spikes));
	/* As Unix time in microseconds, a double would be up to 125 ns off. */
	vec_each(stretch, &run->stretches.list)
		trace.base_ns = MIN(trace.base_ns, stretch->wall_start_ns);
	vec_each(stretch, &run->stretches.list)
		TRY(add_slices(&trace, stretch));
	fputs("{\"traceEvents\":[", out);
	vec_each(stretch, &run->stretches.list)
		TRY(mark_stretch(&trace, stretch));
	TRY(write_slices(&trace));
	/* The second is PyTorch's key. */
	fprintf(out, "],\n\"displayTimeUnit\":\"ns\",\"baseTimeNanoseconds\":%" PRIu64 "}\n",
		trace.base_ns);
	return NULL;
}
