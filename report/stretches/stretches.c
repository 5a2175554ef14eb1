#include "report/stretches/stretches.h"

#include "base/util.h"
#include "symbolize/join/join.h"

/* 146 years, so that sums of a few times cannot overflow. */
#define LATEST_TIME (UINT64_C(1) << 62)

struct loader {
	struct run_stretches *stretches;
	const struct recording *recording;
	size_t index;
	struct profile *profile;
	struct stack_namer *namer;
	const struct stretch_choice *choice;
	stored_events stored;
};

const char *host_state_label(enum host_state state)
{
	static const char *const labels[HOST_STATES] = {
		[HOST_UNKNOWN] = "[unknown]",	       [HOST_RUNNING] = ACTIVITY_RUNNING,
		[HOST_PREEMPTED] = ACTIVITY_PREEMPTED, [HOST_BLOCKED] = ACTIVITY_BLOCKED,
		[HOST_SLEEPING] = "[sleeping]",	       [HOST_AWAITING] = "[waiting]",
		[HOST_STOPPED] = "[stopped]",
	};
	return labels[state];
}

static const char *intern(struct loader *loader, const char *text)
{
	return table_intern(&loader->profile->strings, text);
}

static struct error *find_process(struct loader *loader, int64_t id,
				  const struct stretch_process **ret)
{
	uint64_t key[] = { loader->index, (uint64_t)id };
	bool is_new;
	struct stretch_process *process = table_put(&loader->stretches->processes, key, sizeof(key),
						    sizeof(*process), &is_new);
	TRY_ALLOC(*ret = process);
	if (!is_new)
		return NULL;
	const struct process_row *row = recording_row(loader->recording, process, id);
	process->pid = row->pid;
	vec_each(gpu, &loader->recording->gpu)
		process->has_gpu |= gpu->process_id == id;
	TRY_ALLOC(process->command = intern(loader, row->command));
	TRY_ALLOC(process->rank = intern(loader, row->rank));
	TRY_ALLOC(process->host = intern(loader, recording_meta(loader->recording, "host")));
	return NULL;
}

struct lane_key {
	int64_t recording, process_id, kind, id, gpu_id;
};

/* `stack` may be NULL. The first that a thread shows gives it its name. */
static struct error *find_lane(struct loader *loader, struct lane_key key, const struct path *stack,
			       const struct lane **ret)
{
	key.recording = (int64_t)loader->index;
	bool is_new;
	struct lane *lane =
		table_put(&loader->stretches->lanes, &key, sizeof(key), sizeof(*lane), &is_new);
	TRY_ALLOC(*ret = lane);
	if (is_new) {
		const struct gpu_row *gpu =
			key.gpu_id ? recording_row(loader->recording, gpu, key.gpu_id) : NULL;
		*lane = (struct lane){ .kind = key.kind, .id = (uint32_t)key.id };
		TRY(find_process(loader, key.process_id, &lane->process));
		TRY_ALLOC(lane->name = intern(loader, gpu ? gpu->name : ""));
		TRY_ALLOC(lane->gpu_uuid = intern(loader, gpu ? gpu->uuid : ""));
	}
	if (!*lane->name && key.kind == LANE_THREAD && stack &&
	    stack->frames[0]->kind == FRAME_THREAD)
		lane->name = stack->frames[0]->name;
	return NULL;
}

static struct error *find_kernel(struct loader *loader, int64_t shape_id, const struct kernel **ret)
{
	int64_t id = recording_row(loader->recording, shape, shape_id)->kernel_id;
	TRY_ALLOC(*ret = profile_kernel(loader->profile,
					recording_row(loader->recording, kernel, id)->symbol));
	return NULL;
}

static struct error *find_stack(struct loader *loader, int64_t id, const struct kernel *kernel,
				const struct path **ret)
{
	static const struct kernel host = { .kind = WORK_HOST };
	*ret = NULL;
	return id ? stack_namer_name(loader->namer, id, kernel ?: &host, ret) : NULL;
}

static bool is_sound(const struct recording *recording, const struct stored_event *event)
{
	size_t subjects =
		event->kind == EVENT_TRANSFER ? recording->host_cell.count : recording->shape.count;
	bool needs_subject = event->kind == EVENT_TRANSFER || event->kind == EVENT_KERNEL;
	return event->kind < EVENT_KINDS && event->state < HOST_STATES && event->process_id &&
	       event->process_id <= recording->process.count &&
	       event->stack_id <= recording->stack.count && event->subject_id <= subjects &&
	       (event->subject_id || !needs_subject) && event->start_ns < LATEST_TIME &&
	       event->duration_ns < LATEST_TIME;
}

static struct error *name_event(struct loader *loader, const struct stored_event *stored,
				struct event *event, struct lane_key *lane)
{
	const struct recording *recording = loader->recording;
	if (stored->kind == EVENT_TRANSFER) {
		const struct host_cell_row *cell =
			recording_row(recording, host_cell, stored->subject_id);
		lane->kind = LANE_TRANSFERS;
		lane->gpu_id = cell->gpu_id;
		TRY_ALLOC(event->name = intern(loader, cell->activity));
	} else if (stored->kind <= EVENT_KERNEL && stored->subject_id) {
		TRY(find_kernel(loader, stored->subject_id, &event->kernel));
		event->name = event->kernel->short_name;
	} else {
		event->name = stored->kind == EVENT_LAUNCH ? "[transfer]"
			      : stored->kind == EVENT_WAIT ? ACTIVITY_SYNCHRONISING
							   : host_state_label(stored->state);
	}
	if (stored->kind == EVENT_KERNEL) {
		lane->kind = LANE_STREAM;
		lane->gpu_id = recording_row(recording, shape, stored->subject_id)->gpu_id;
	}
	return NULL;
}

static struct error *add_event(struct loader *loader, const struct stored_event *stored,
			       struct kept_stretch *stretch)
{
	bool is_launch = stored->kind == EVENT_LAUNCH;
	struct event event = { .kind = stored->kind,
			       .state = stored->state,
			       .start_ns = stored->start_ns,
			       .duration_ns = is_launch ? 0 : stored->duration_ns,
			       .is_estimate = is_launch && stored->duration_ns,
			       .bytes = stored->kind == EVENT_TRANSFER ? stored->bytes : 0,
			       .cpu_ns = stored->kind == EVENT_THREAD
						 ? MIN(stored->cpu_ns, stored->duration_ns)
						 : 0,
			       .launch = NO_LAUNCH,
			       .correlation = stored->correlation };
	struct lane_key lane = { .process_id = stored->process_id, .id = stored->lane };
	TRY(name_event(loader, stored, &event, &lane));
	TRY(find_stack(loader, stored->stack_id, event.kernel, &event.stack));
	TRY(find_lane(loader, lane, event.stack, &event.lane));
	return vec_add(&stretch->events, event);
}

/* The events stand in the order of the stored ones. */
static struct error *link_launches(const stored_events *stored, struct kept_stretch *stretch)
{
	CLEANUP(table_deinit) struct table launches = { 0 };
	for (size_t i = 0; i < stored->count; i++) {
		const struct stored_event *event = &stored->items[i];
		if (event->kind != EVENT_LAUNCH)
			continue;
		uint32_t key[] = { event->process_id, event->correlation };
		uint32_t *index = table_put(&launches, key, sizeof(key), sizeof(*index), NULL);
		TRY_ALLOC(index);
		*index = (uint32_t)i;
	}
	for (size_t i = 0; i < stored->count; i++) {
		const struct stored_event *event = &stored->items[i];
		uint32_t key[] = { event->process_id, event->correlation };
		const uint32_t *index = table_find(&launches, key, sizeof(key));
		if (index && (event->kind == EVENT_KERNEL || event->kind == EVENT_TRANSFER))
			stretch->events.items[i].launch = *index;
	}
	return NULL;
}

static int by_start(const void *a, const void *b)
{
	const struct stored_event *left = a, *right = b;
	return COMPARE(left->start_ns, right->start_ns)
		       ?: COMPARE(left->kind, right->kind)
		       ?: COMPARE(left->correlation, right->correlation);
}

/*
 * Launches are logged by a clock that moves in ticks. Those of one tick are spread over it in their
 * order, each no later than the work that it queued. The events are sorted.
 */
static struct error *spread_launches(stored_events *events)
{
	CLEANUP(table_deinit) struct table work_starts = { 0 };
	vec_each(event, events) {
		uint32_t key[] = { event->process_id, event->correlation };
		if (event->kind != EVENT_KERNEL && event->kind != EVENT_TRANSFER)
			continue;
		uint64_t *start = table_put(&work_starts, key, sizeof(key), sizeof(*start), NULL);
		TRY_ALLOC(start);
		*start = *start ?: event->start_ns;
	}
	for (size_t first = 0, end; first < events->count; first = end) {
		uint64_t tick = events->items[first].start_ns, latest = UINT64_MAX;
		for (end = first; end < events->count && events->items[end].start_ns == tick &&
				  events->items[end].kind == EVENT_LAUNCH;)
			end++;
		for (size_t i = end; i-- > first;) {
			struct stored_event *launch = &events->items[i];
			uint32_t key[] = { launch->process_id, launch->correlation };
			const uint64_t *work = table_find(&work_starts, key, sizeof(key));
			latest = MIN(latest,
				     tick + launch->duration_ns / (end - first) * (i - first));
			launch->start_ns = latest = work ? MIN(latest, *work) : latest;
		}
		end = MAX(end, first + 1);
	}
	return NULL;
}

static struct error *add_events(struct loader *loader, const struct stretch_row *row,
				struct kept_stretch *stretch)
{
	TRY(stored_events_unpack(row->events, &loader->stored));
	vec_each(stored, &loader->stored) {
		if (!is_sound(loader->recording, stored))
			return error_new("an event refers to something that is missing");
	}
	vec_keep(stored, &loader->stored,
		 loader->choice->has_all_events || stored->kind >= EVENT_SAMPLE);
	vec_sort(&loader->stored, by_start);
	TRY(spread_launches(&loader->stored));
	vec_sort(&loader->stored, by_start);
	vec_each(stored, &loader->stored)
		TRY(add_event(loader, stored, stretch));
	return link_launches(&loader->stored, stretch);
}

static struct error *describe(struct loader *loader, const struct stretch_row *row,
			      struct kept_stretch *ret)
{
	if (row->kind >= STRETCH_KINDS || row->state >= HOST_STATES || row->from_ns > row->to_ns ||
	    (uint64_t)(row->wall_start_ns | row->to_ns | row->at_ns | row->duration_ns) >=
		    LATEST_TIME ||
	    (row->kind == STRETCH_KERNEL && !row->shape_id))
		return error_new("it is of no known kind, or has impossible times");
	*ret = (struct kept_stretch){ .kind = row->kind,
				      .recording = loader->index,
				      .wall_start_ns = (uint64_t)row->wall_start_ns,
				      .from_ns = (uint64_t)row->from_ns,
				      .to_ns = (uint64_t)row->to_ns,
				      .omitted_events = (uint64_t)row->omitted_events,
				      .at_ns = (uint64_t)row->at_ns,
				      .duration_ns = (uint64_t)row->duration_ns,
				      .usual_ns = (uint64_t)row->usual_ns,
				      .alike = (uint64_t)row->alike,
				      .period_ns = (uint64_t)row->period_ns,
				      .is_timed = row->is_timed,
				      .state = row->state };
	const struct gpu_row *gpu = recording_row(loader->recording, gpu, row->gpu_id);
	TRY(find_process(loader, gpu->process_id, &ret->process));
	TRY_ALLOC(ret->gpu_uuid = intern(loader, gpu->uuid));
	if (row->shape_id)
		TRY(find_kernel(loader, row->shape_id, &ret->kernel));
	TRY(find_stack(loader, row->stack_id, ret->kernel, &ret->stack));
	struct lane_key thread = { .process_id = row->process_id, .id = row->thread };
	return row->process_id ? find_lane(loader, thread, ret->stack, &ret->thread) : NULL;
}

static struct error *add_stretch(struct loader *loader, const struct stretch_row *row)
{
	struct kept_stretch stretch;
	TRY(describe(loader, row, &stretch));
	if (!loader->choice->keeps(loader->choice->context, &stretch))
		return NULL;
	TRY(vec_add(&loader->stretches->list, stretch));
	return add_events(loader, row,
			  &loader->stretches->list.items[loader->stretches->list.count - 1]);
}

static int by_time(const void *a, const void *b)
{
	const struct kept_stretch *left = a, *right = b;
	return COMPARE(left->recording, right->recording) ?: COMPARE(left->at_ns, right->at_ns);
}

struct error *run_stretches_add(struct run_stretches *stretches, const struct recording *recording,
				size_t index, const struct stretch_choice *choice,
				struct profile *profile)
{
	struct loader loader = { stretches, recording, index, profile, .choice = choice };
	TRY_ALLOC(loader.namer = stack_namer_open(profile, recording));
	struct error *error = NULL;
	vec_each(row, &recording->stretch) {
		if (!error && row->kind != STRETCH_WITHDRAWN)
			error = add_stretch(&loader, row);
	}
	stack_namer_close(loader.namer);
	vec_free(&loader.stored);
	vec_sort(&stretches->list, by_time);
	return error ? error_advise(error_wrap(error, "%s has a damaged stretch", recording->path),
				    "Copy it again from where it was made, or record again.")
		     : NULL;
}

void run_stretches_deinit(struct run_stretches *stretches)
{
	vec_each(stretch, &stretches->list)
		vec_free(&stretch->events);
	vec_free(&stretches->list);
	table_deinit(&stretches->processes);
	table_deinit(&stretches->lanes);
}
