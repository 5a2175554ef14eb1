#include "sampler/gpu/transfers.h"

#include "sampler/store/host_sums.h"

struct early_transfer {
	struct transfer_record record;
	int64_t gpu_id;
	uint64_t seen_at;
};

static const char *const activities[TRANSFER_KINDS] = {
	[TRANSFER_OTHER_COPY] = "[copy]",
	[TRANSFER_TO_DEVICE] = "[copy host to device]",
	[TRANSFER_TO_HOST] = "[copy device to host]",
	[TRANSFER_WITHIN_DEVICE] = "[copy device to device]",
	[TRANSFER_WITHIN_HOST] = "[copy host to host]",
	[TRANSFER_BETWEEN_DEVICES] = "[copy peer to peer]",
	[TRANSFER_SET] = "[memset]",
};

void transfer_tracker_deinit(struct transfer_tracker *tracker)
{
	vec_free(&tracker->early);
	graph_order_deinit(&tracker->order);
}

struct error *transfer_tracker_add(struct transfer_tracker *tracker,
				   const struct transfer_record *record, int64_t gpu_id)
{
	struct launch_tracker *launches = tracker->launches;
	struct early_transfer early = { *record, gpu_id, session_elapsed(launches->session) };
	launches->latest_record_ms = (uint32_t)(early.seen_at / MILLISECOND);
	if (record->numbered_graph)
		TRY(graph_order_find(&tracker->order,
				     (struct graph_record){ (uint32_t)record->numbered_graph,
							    record->graph_node, record->start,
							    record->end },
				     &early.record.correlation));
	return vec_add(&tracker->early, early);
}

static void note_record(struct launch_tracker *launches, struct pending_launch *entry,
			uint64_t duration, uint64_t now)
{
	struct shape_demand *demand = &launches->demands[entry->launch.shape];
	demand->time_ns += (double)duration;
	/* That of a graph is left to its kernels. */
	if (!(entry->launch.flags & LAUNCH_TRANSFER))
		return;
	demand->timed_launches += !entry->has_record;
	entry->has_record = true;
	entry->seen_ms = (uint32_t)(now / MILLISECOND);
}

static struct error *count(struct transfer_tracker *tracker, const struct early_transfer *early,
			   struct pending_launch *entry, uint64_t now)
{
	const struct transfer_record *record = &early->record;
	struct session *session = tracker->launches->session;
	bool is_timed = times_are_sound(record->start, record->end);
	uint64_t duration = is_timed ? record->end - record->start : 0;
	uint64_t start = MIN(session_wall_moment(session, record->start), now);
	if (entry)
		note_record(tracker->launches, entry, duration, now);
	else if (tracker->launches->is_ranged &&
		 !coverage_is_in_range(&tracker->launches->busy.coverage, start))
		return NULL;
	tracker->untimed += !is_timed;
	if (!is_timed)
		return NULL;
	struct cause cause = launch_cause(entry);
	struct host_cell_row cell = {
		.process_id = tracker->process_id,
		.gpu_id = early->gpu_id,
		.activity = activities[record->kind < TRANSFER_KINDS ? record->kind
								     : TRANSFER_OTHER_COPY],
		.duration_class = duration_class(record->bytes)
	};
	int64_t cell_id;
	for (int is_bytes = 0; is_bytes < 2; is_bytes++) {
		cell.metric = is_bytes ? "bytes" : "time";
		TRY(host_cell_find(session, cell, &cell_id));
		host_sum_add(session, cell_id, start, is_bytes ? record->bytes : duration,
			     witness_at_level(cause.stack_id, cause.level));
	}
	TRY(event_ring_add(tracker->launches->events,
			   &(struct stored_event){ start, MIN(duration, now - start),
						   .bytes = record->bytes,
						   .process_id = (uint32_t)tracker->process_id,
						   .subject_id = (uint32_t)cell_id, cause.stack_id,
						   record->correlation, EVENT_TRANSFER }));
	if (record->kind == TRANSFER_WITHIN_HOST)
		return NULL;
	return busy_tracker_add(
		&tracker->launches->busy, early->gpu_id,
		(struct gpu_run){ start, MIN(start + duration, now), cause, false,
				  launch_tracker_graph_launch(tracker->launches, entry) });
}

struct error *transfer_tracker_match(struct transfer_tracker *tracker, bool last_pass)
{
	uint64_t now = session_elapsed(tracker->launches->session);
	size_t kept = 0;
	vec_each(early, &tracker->early) {
		struct pending_launch *entry =
			pending_find(&tracker->launches->pending, early->record.correlation);
		if (entry && !(entry->launch.flags & LAUNCH_VALID))
			entry = NULL;
		if (entry || last_pass || now - early->seen_at > LAUNCH_PATIENCE_MS * MILLISECOND)
			TRY(count(tracker, early, entry, now));
		else
			tracker->early.items[kept++] = *early;
	}
	tracker->early.count = kept;
	return NULL;
}

static struct error *find_wait_cell(const struct transfer_tracker *tracker, int64_t *id_ret)
{
	return host_cell_find(tracker->launches->session,
			      (struct host_cell_row){ .process_id = tracker->process_id,
						      .metric = "sync",
						      .activity = ACTIVITY_SYNCHRONISING },
			      id_ret);
}

struct error *transfer_tracker_add_wait(struct transfer_tracker *tracker,
					const struct message_wait *wait)
{
	struct session *session = tracker->launches->session;
	struct witness witness = { .odds = (double)wait->others_ns /
					   (double)MAX(wait->duration_ns, 1) };
	TRY(launch_tracker_find_stack(tracker->launches, wait->correlation, &witness.stack_id));
	tracker->launches->side_stacks++;
	int64_t cell_id;
	TRY(find_wait_cell(tracker, &cell_id));
	uint64_t end = MIN(session_wall_moment(session, wait->end), session_elapsed(session));
	for (struct time_span span = { .end = end - MIN(end, wait->duration_ns) };
	     coverage_next_running(&tracker->launches->busy.coverage, end, &span);)
		host_sum_spread(session, cell_id, span.start, span.end, witness);
	uint64_t duration = MIN(end, wait->duration_ns);
	return event_ring_add(tracker->launches->events,
			      &(struct stored_event){
				      end - duration, duration,
				      .process_id = (uint32_t)tracker->process_id, wait->thread,
				      .stack_id = (uint32_t)witness.stack_id, .kind = EVENT_WAIT });
}

struct error *transfer_tracker_read_waits(struct transfer_tracker *tracker,
					  uint64_t unsampled_wait_ns)
{
	struct session *session = tracker->launches->session;
	if (unsampled_wait_ns <= tracker->unsampled_wait_ns)
		return NULL;
	int64_t cell_id;
	TRY(find_wait_cell(tracker, &cell_id));
	host_sum_add(session, cell_id, session_elapsed(session),
		     unsampled_wait_ns - tracker->unsampled_wait_ns, (struct witness){ 0 });
	tracker->unsampled_wait_ns = unsampled_wait_ns;
	return NULL;
}
