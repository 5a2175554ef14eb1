#include "report/analysis/advice/places.h"

#include <inttypes.h>

#include "symbolize/join/own_code.h"

/* A finding's places cover at least this part of it each, but for the first. */
#define LEAST_PLACE_SHARE 0.05

struct tally {
	enum topic topic;
	struct advice_place place;
	uint64_t site_samples; /* of the place's site */
	bool is_awaited;       /* that site is, in this topic */
	const char *routine;   /* that is called there, or NULL */
	uint64_t routine_samples;
};

struct routine_sum {
	enum topic topic;
	const struct site *example;
	uint64_t samples;
};

static const struct frame *own_line(const struct site *site)
{
	const struct frame *frame = path_own_frame(site->waited.path);
	return frame->line ? frame : NULL;
}

static const struct frame *function_of(const struct site *site)
{
	return site->waited.path->frames[site->waited.path->depth - 1];
}

static struct error *tally(struct places *places, enum topic topic, const struct site *site,
			   struct site_part part, bool estimated, const char *routine)
{
	uint64_t samples = part.samples;
	const struct frame *frame = own_line(site);
	uintptr_t key[] = { topic, frame ? (uintptr_t)frame->file : (uintptr_t)site,
			    frame ? frame->line : 0 };
	struct tally *sum = table_put(&places->tallies, key, sizeof(key), sizeof(*sum), NULL);
	TRY_ALLOC(sum);
	sum->topic = topic;
	sum->place.frame = frame;
	sum->place.samples += samples;
	sum->place.estimated |= estimated;
	sum->routine_samples += routine ? samples : 0;
	if (samples >= sum->site_samples) {
		sum->place.site = site;
		sum->site_samples = samples;
		sum->is_awaited = part.has_waits;
		sum->routine = routine;
	}
	return NULL;
}

struct error *places_add(struct places *places, enum topic topic, const struct site *site,
			 struct site_part part)
{
	const char *function = function_of(site)->name;
	if (!site->routine && topic_of_routine(function) == TOPIC_NONE)
		return tally(places, topic, site, part,
			     part.has_waits ? site_blame_is_estimate(site) : site->waited.estimated,
			     NULL);
	uintptr_t key[] = { topic, (uintptr_t)function, (uintptr_t)site->section };
	struct routine_sum *sum =
		table_put(&places->routines, key, sizeof(key), sizeof(*sum), NULL);
	TRY_ALLOC(sum);
	*sum = (struct routine_sum){ topic, sum->example ?: site, sum->samples + part.samples };
	return NULL;
}

static struct error *place_routine(struct places *places, const struct routine_sum *sum)
{
	const struct routine *routine = sum->example->routine;
	const char *name = function_of(sum->example)->name;
	bool estimated = sum->example->waited.estimated;
	if (!routine)
		return tally(places, sum->topic, sum->example, (struct site_part){ sum->samples },
			     estimated, name);
	AUTO_FREE uint64_t *parts = routine_split(routine, sum->samples);
	TRY_ALLOC(parts);
	for (size_t i = 0; i < routine->calls.count; i++) {
		if (parts[i])
			TRY(tally(places, sum->topic, routine->calls.items[i],
				  (struct site_part){ parts[i] }, estimated || routine->is_shared,
				  name));
	}
	return NULL;
}

struct error *places_finish(struct places *places)
{
	table_each(struct routine_sum, sum, &places->routines)
		TRY(place_routine(places, sum));
	return NULL;
}

/* These give NULL without memory. */
static const char *label_of(struct arena *arena, const struct site *site)
{
	const struct frame *frame = own_line(site);
	if (frame)
		return arena_format(arena, "%s:%" PRIu32, path_base(frame->file), frame->line);
	bool is_called = site->waited.path->depth > 1;
	return arena_format(arena, "0x%04" PRIx64 "%s%s", site->waited.offset,
			    is_called ? " in " : "",
			    is_called ? function_of(site)->short_name : "");
}

static const char *what_happens(struct arena *arena, const struct tally *sum)
{
	const struct site *site = sum->place.site, *waiter = site->main_waiter.site;
	if (sum->routine)
		return arena_format(arena, "%sin %s",
				    sum->routine_samples < sum->place.samples ? "partly " : "",
				    sum->routine);
	const char *text = site_text(site);
	if (site->is_untraced &&
	    (sum->topic == TOPIC_MEMORY_LATENCY || sum->topic == TOPIC_SHORT_WAITS))
		return arena_format(arena, "%s%swaits here; %s", text, *text ? " " : "",
				    site->waited.code ? "no cause was found in its code"
						      : "finding the cause needs the cubin");
	if (sum->topic == TOPIC_DIVISION)
		return arena_format(arena, "%s%spart of a division", text, *text ? ", " : "");
	/* Where warps wait after a barrier says nothing. */
	if (!waiter || !sum->is_awaited || sum->topic == TOPIC_BARRIER ||
	    sum->topic == TOPIC_FENCES)
		return text;
	const struct frame *line = own_line(site), *other = own_line(waiter);
	if (line && other && line->file == other->file && line->line == other->line)
		return text;
	const char *where = label_of(arena, waiter);
	return where ? arena_format(arena, "%s%sawaited at %s", text, *text ? ", " : "", where)
		     : NULL;
}

/* A library's line stands for many places in the user's code, so there the offset tells more. */
static const char *evidence_of(struct arena *arena, const struct tally *sum)
{
	const struct advice_place *place = &sum->place;
	const char *text = what_happens(arena, sum);
	if (!text || (place->frame && place->frame->owner == OWNER_USER))
		return text;
	if (place->frame)
		text = arena_format(arena, "most at 0x%04" PRIx64 "%s%s",
				    place->site->waited.offset, *text ? ": " : "", text);
	return !text || !place->loop
		       ? text
		       : arena_format(arena, "%s%sin loop %u (%s)", text, *text ? ", " : "",
				      place->loop->number, place->loop->label);
}

static int by_samples(const void *a, const void *b)
{
	const struct advice_place *left = &((const struct tally *)a)->place,
				  *right = &((const struct tally *)b)->place;
	return COMPARE(right->samples, left->samples)
		       ?: COMPARE(table_index(left->site), table_index(right->site));
}

struct error *places_choose(const struct places *places, const struct kernel_loops *loops,
			    enum topic topic, struct arena *arena,
			    struct advice_place ret[ADVICE_PLACES], size_t *count_ret)
{
	AUTO_VEC VEC(struct tally) ranked = { 0 };
	uint64_t samples = 0;
	table_each(struct tally, sum, &places->tallies) {
		if (sum->topic != topic)
			continue;
		samples += sum->place.samples;
		TRY(vec_add(&ranked, *sum));
	}
	vec_sort(&ranked, by_samples);
	*count_ret = 0;
	vec_each(sum, &ranked) {
		struct advice_place *place = &sum->place;
		if (*count_ret == ADVICE_PLACES ||
		    (*count_ret && (double)place->samples < LEAST_PLACE_SHARE * (double)samples))
			break;
		place->loop = kernel_loop_at(loops, &place->site->waited);
		bool is_routine_itself =
			!place->frame && function_of(place->site)->name == sum->routine;
		TRY_ALLOC(place->label =
				  is_routine_itself ? sum->routine : label_of(arena, place->site));
		TRY_ALLOC(place->evidence = is_routine_itself ? "" : evidence_of(arena, sum));
		ret[(*count_ret)++] = *place;
	}
	return NULL;
}

struct error *places_main_loop(const struct places *places, const struct kernel_loops *loops,
			       enum topic topic, const struct kernel_loop **ret)
{
	/* By a loop's number, and 0 for none. */
	AUTO_FREE uint64_t *samples = calloc(loops->list.count + 1, sizeof(*samples));
	TRY_ALLOC(samples);
	unsigned most = 0;
	table_each(struct tally, sum, &places->tallies) {
		if (sum->topic != topic)
			continue;
		const struct kernel_loop *loop = kernel_loop_at(loops, &sum->place.site->waited);
		unsigned number = loop ? loop->number : 0;
		samples[number] += sum->place.samples;
		most = samples[number] > samples[most] ? number : most;
	}
	*ret = most ? loops->list.items[most - 1] : NULL;
	return NULL;
}

void places_deinit(struct places *places)
{
	table_deinit(&places->tallies);
	table_deinit(&places->routines);
}
