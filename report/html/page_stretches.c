#include "report/html/page_stretches.h"

#include "base/clock.h"
#include "report/output/tracks.h"
#include "report/stretches/spikes.h"
#include "symbolize/join/own_code.h"

enum {
	/* These get their room before the spikes do, so that there is something to compare with. */
	FIRST_ORDINARY = 2,
	/* Those of hundreds of ranks are much alike. */
	FURTHER_ORDINARY = 14
};

struct choice {
	const struct kept_stretch *stretch;
	const struct spike *spike; /* NULL for an ordinary one */
};

struct stretch_writer {
	struct page_frames *frames;
	const struct run *run;
	struct spikes spikes;
	VEC(struct choice) chosen;
	size_t chosen_events;
	/* These number what the page has of them. The keys are pointers. */
	struct table lanes, names, stacks;
};

static void stretch_writer_deinit(struct stretch_writer *writer)
{
	spikes_deinit(&writer->spikes);
	vec_free(&writer->chosen);
	table_deinit(&writer->lanes);
	table_deinit(&writer->names);
	table_deinit(&writer->stacks);
}

static struct error *offer(struct stretch_writer *writer, struct choice choice)
{
	size_t events = writer->chosen_events + choice.stretch->events.count;
	if (choice.stretch->is_trimmed || writer->chosen.count == MOST_PAGE_STRETCHES ||
	    (writer->chosen.count && events > MOST_PAGE_EVENTS))
		return NULL;
	vec_each(earlier, &writer->chosen) {
		if (earlier->stretch == choice.stretch)
			return NULL;
	}
	writer->chosen_events = events;
	return vec_add(&writer->chosen, choice);
}

/* `process` may be NULL for any. It stops when `most` stretches of all kinds have been chosen. */
static struct error *offer_ordinary(struct stretch_writer *writer,
				    const struct stretch_process *process, size_t most)
{
	vec_each(stretch, &writer->run->stretches.list) {
		if (stretch->kind == STRETCH_ORDINARY && writer->chosen.count < most &&
		    (!process || stretch->process == process))
			TRY(offer(writer, (struct choice){ stretch }));
	}
	return NULL;
}

static struct error *choose(struct stretch_writer *writer)
{
	if (writer->spikes.rows.count) {
		const struct spike *worst = writer->spikes.rows.items;
		TRY(offer(writer, (struct choice){ worst->stretch, worst }));
		TRY(offer_ordinary(writer, worst->stretch->process, 1 + FIRST_ORDINARY));
		TRY(offer_ordinary(writer, NULL, 1 + FIRST_ORDINARY));
	}
	vec_each(spike, &writer->spikes.rows)
		TRY(offer(writer, (struct choice){ spike->stretch, spike }));
	vec_each(pause, &writer->spikes.others)
		TRY(offer(writer, (struct choice){ pause->stretch, pause }));
	return offer_ordinary(writer, NULL, writer->chosen.count + FURTHER_ORDINARY);
}

static struct error *number(struct table *table, const void *pointer, struct column *column)
{
	const void *value = table_put(table, &pointer, sizeof(pointer), 0, NULL);
	TRY_ALLOC(value);
	column_add(column, table_index(value));
	return NULL;
}

static struct error *add_stack(struct stretch_writer *writer, const struct path *stack)
{
	struct page_columns *columns = writer->frames->columns;
	bool is_new = false;
	const void *value = NULL;
	if (stack && stack->depth)
		TRY_ALLOC(value = table_put(&writer->stacks, &stack, sizeof(void *), 0, &is_new));
	column_add(&columns->stretch_events, value ? table_index(value) + 1 : 0);
	if (!is_new)
		return NULL;
	column_add(&columns->stretch_stacks, stack->depth);
	column_add(&columns->stretch_stacks, path_caller_index(stack));
	for (size_t i = 0; i < stack->depth; i++)
		TRY(page_frames_add(writer->frames, stack->frames[i], &columns->stretch_stacks));
	return NULL;
}

static struct error *add_event(struct stretch_writer *writer, const struct kept_stretch *stretch,
			       const struct event *event, struct table *rows_by_layer)
{
	struct page_columns *columns = writer->frames->columns;
	struct column *column = &columns->stretch_events;
	uintptr_t key[] = { (uintptr_t)event->lane, layer_of(event) };
	struct rows *rows = table_put(rows_by_layer, key, sizeof(key), sizeof(*rows), NULL);
	TRY_ALLOC(rows);
	column_add(column, event->kind * 4 + event_is_estimate(event) * 2 + !!event->kernel);
	TRY(number(&writer->lanes, event->lane, column));
	column_add(column, layer_of(event) * MOST_ROWS +
				   rows_place(rows, event->start_ns, event->duration_ns));
	if (event->kernel)
		column_add(column, table_index(event->kernel));
	else
		TRY(number(&writer->names, event->name, column));
	column_add(column, event->duration_ns);
	if (event->kind == EVENT_TRANSFER)
		column_add(column, event->bytes);
	return add_stack(writer, event_stack(stretch, event));
}

static struct error *add_events(struct stretch_writer *writer, const struct kept_stretch *stretch,
				uint32_t *count_ret)
{
	AUTO_FREE bool *is_shown = NULL;
	TRY(filter_events(&writer->run->filter, stretch, &is_shown));
	AUTO_FREE uint32_t *numbers = calloc(stretch->events.count + 1, sizeof(*numbers));
	TRY_ALLOC(numbers);
	for (size_t i = 0; i < stretch->events.count; i++)
		numbers[i + 1] = numbers[i] + is_shown[i];
	*count_ret = numbers[stretch->events.count];

	CLEANUP(table_deinit) struct table rows = { 0 };
	struct column *column = &writer->frames->columns->stretch_events;
	uint64_t last_ns = 0;
	for (size_t i = 0; i < stretch->events.count; i++) {
		const struct event *event = &stretch->events.items[i];
		if (!is_shown[i])
			continue;
		column_add(column, event->start_ns - last_ns);
		last_ns = event->start_ns;
		TRY(add_event(writer, stretch, event, &rows));
		column_add_difference(column,
				      event->launch == NO_LAUNCH
					      ? 0
					      : (int64_t)numbers[i] - numbers[event->launch]);
	}
	return NULL;
}

/* -1 if no event of the page has it. */
static json_t *lane_number(const struct stretch_writer *writer, const struct lane *lane)
{
	const void *value = table_find(&writer->lanes, &lane, sizeof(void *));
	return json_integer(value ? (json_int_t)table_index(value) : -1);
}

static struct error *add_stretch(struct stretch_writer *writer, struct choice choice, json_t **list)
{
	const struct kept_stretch *stretch = choice.stretch;
	const struct stretch_process *process = stretch->process;
	size_t offset = writer->frames->columns->stretch_events.bytes.count;
	uint32_t count;
	TRY(add_events(writer, stretch, &count));
	const char *role = !choice.spike ? "ordinary" : choice.spike->verdict ? "pause" : "spike";
	json_t *object = json_pack(
		"{ss so so so so so so so so so so so sb si s{so so so so}}", "role", role, "name",
		json_text(stretch_name(stretch).text), "cause",
		json_text(choice.spike ? choice.spike->cause : ""), "wallMs",
		json_count((stretch->wall_start_ns + stretch->at_ns) / MILLISECOND), "fromNs",
		json_count(stretch->from_ns), "toNs", json_count(stretch->to_ns), "atNs",
		json_count(stretch->at_ns), "durationNs", json_count(stretch->duration_ns),
		"omitted", json_count(stretch->omitted_events), "offset", json_count(offset),
		"count", json_count(count), "thread", lane_number(writer, stretch->thread),
		"isOfKernel", stretch->kind == STRETCH_KERNEL, "process", (int)table_index(process),
		"place", "pid", json_integer(process->pid), "rank", json_text(process->rank),
		"host", json_text(process->host), "uuid", json_text(stretch->gpu_uuid));
	json_put(&object, "id", json_integer(page_stretch_id(writer->run, stretch)));
	json_push(list, object);
	return NULL;
}

static json_t *lanes_json(const struct table *lanes)
{
	json_t *list = json_array();
	table_each(void, value, lanes) {
		const struct lane *lane;
		memcpy(&lane, table_key(value), sizeof(void *));
		json_push(&list, json_pack("{so so si sb}", "name", json_text(lane_name(lane).text),
					   "owner", json_text(process_name(lane->process).text),
					   "process", (int)table_index(lane->process), "isThread",
					   lane->kind == LANE_THREAD));
	}
	return list;
}

static json_t *names_json(const struct table *names)
{
	json_t *list = json_array();
	table_each(void, value, names) {
		const char *name;
		memcpy(&name, table_key(value), sizeof(name));
		json_push(&list, json_text(name));
	}
	return list;
}

static struct error *write_index(const struct stretch_writer *writer, json_t *list)
{
	size_t ordinary = 0;
	vec_each(stretch, &writer->run->stretches.list)
		ordinary += stretch->kind == STRETCH_ORDINARY;
	AUTO_JSON json_t *index = json_pack(
		"{sO so so s{so so so}}", "list", list, "lanes", lanes_json(&writer->lanes),
		"names", names_json(&writer->names), "totals", "spike",
		json_count(writer->spikes.rows.count), "pause",
		json_count(writer->spikes.others.count), "ordinary", json_count(ordinary));
	AUTO_FREE char *text = json_dumps(index, JSON_COMPACT);
	TRY_ALLOC(text);
	column_add_bytes(&writer->frames->columns->stretches, text, strlen(text));
	return NULL;
}

struct error *page_add_stretches(struct page_frames *frames, const struct run *run)
{
	CLEANUP(stretch_writer_deinit) struct stretch_writer writer = { frames, run };
	TRY(spikes_find(&run->stretches, &run->profile, &writer.spikes));
	TRY(choose(&writer));
	AUTO_JSON json_t *list = json_array();
	vec_each(choice, &writer.chosen)
		TRY(add_stretch(&writer, *choice, &list));
	return write_index(&writer, list);
}
