#include "profile/origin.h"

#include <limits.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/partial.h"
#include "profile/reader.h"

/* More than the clocks of a working cluster differ by. */
#define LONG_GAP (600 * SECOND)

static uint64_t number_at(const struct recording *recording, const char *key)
{
	uint64_t number;
	return text_parse_uint(recording_meta(recording, key), &number) ? number : 0;
}

/* Earlier versions left only the recorder's start, cut to a second, and FILE.old. */
static void estimate(struct origin *origin, const struct recording *recording)
{
	struct tm parts = { 0 };
	if (!strptime(recording_meta(recording, "started"), "%Y-%m-%dT%H:%M:%SZ", &parts))
		return;
	origin->alive_from_ns = (uint64_t)timegm(&parts) * SECOND;
	origin->alive_until_ns = origin->alive_from_ns + recording->duration_ns;
	char old[PATH_MAX];
	snprintf(old, sizeof(old), "%s" RECORDING_OLD_SUFFIX, origin->path);
	origin->generation = access(old, F_OK) == 0;
}

struct error *origin_init(struct origin *origin, const char *path)
{
	*origin = (struct origin){ path };
	CLEANUP(recording_deinit) struct recording recording;
	struct error *error = recording_load_outline(&recording, path);
	if (error == &error_no_memory)
		return error;
	if (error) {
		/* Whoever loads it whole says why. */
		error_free(error);
		return NULL;
	}
	origin->is_hang = number_at(&recording, META_HANG);
	origin->job = number_at(&recording, META_JOB);
	origin->generation = number_at(&recording, META_GENERATION);
	origin->alive_from_ns = number_at(&recording, META_ALIVE_FROM);
	origin->alive_until_ns = number_at(&recording, META_ALIVE_UNTIL);
	if (!origin->alive_from_ns)
		estimate(origin, &recording);
	origin->recorded_from_ns =
		origin->alive_until_ns - MIN(origin->alive_until_ns, recording.duration_ns);
	vec_each(process, &recording.process) {
		uint64_t rank;
		if (origin->alive_from_ns && text_parse_uint(process->rank, &rank))
			TRY(vec_add(&origin->ranks, rank));
	}
	return NULL;
}

void origin_deinit(struct origin *origin)
{
	vec_free(&origin->ranks);
}

struct error *origin_next_generation(const char *path, uint64_t *ret)
{
	*ret = 0;
	static const char *const suffixes[] = { "", RECORDING_PARTIAL_SUFFIX };
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		CLEANUP(arena_deinit) struct arena arena = { 0 };
		const char *name = arena_format(&arena, "%s%s", path, suffixes[i]);
		TRY_ALLOC(name);
		CLEANUP(origin_deinit) struct origin earlier;
		TRY(origin_init(&earlier, name));
		if (earlier.alive_from_ns)
			*ret = MAX(*ret, earlier.generation + 1);
	}
	return NULL;
}

static bool share_a_rank(const struct origin *a, const struct origin *b)
{
	vec_each(left, &a->ranks) {
		vec_each(right, &b->ranks) {
			if (*left == *right)
				return true;
		}
	}
	return false;
}

/* For two of which `first` ended before `second` began. */
static bool are_of_two_runs(const struct origin *first, const struct origin *second)
{
	if (second->generation > first->generation)
		return true;
	if (first->job || second->job)
		return first->job != second->job || share_a_rank(first, second);
	return second->alive_from_ns - first->alive_until_ns > LONG_GAP;
}

void origins_judge(struct origin *origins, size_t count)
{
	struct origin *end = origins + count;
	for (const struct origin *later = origins; later < end; later++) {
		if (later->is_spare || !later->ranks.count)
			continue;
		uint64_t run_ended_ns = 0;
		for (struct origin *origin = origins; origin < end; origin++) {
			origin->is_repeated |= origin->ranks.count &&
					       origin->generation < later->generation &&
					       origin->alive_until_ns < later->recorded_from_ns;
			if (!origin->ranks.count || origin->alive_until_ns >= later->alive_from_ns)
				continue;
			if (are_of_two_runs(origin, later))
				run_ended_ns = MAX(run_ended_ns, origin->alive_until_ns);
			else
				origin->is_repeated |= share_a_rank(origin, later);
		}
		/* The ranks that ran beside one of an earlier run, or before it, go with it. */
		for (struct origin *origin = origins; run_ended_ns && origin < end; origin++)
			origin->is_earlier |= origin->ranks.count &&
					      origin->alive_from_ns <= run_ended_ns &&
					      origin->alive_until_ns < later->alive_from_ns;
	}
}
