#include "symbolize/join/join.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"
#include "symbolize/join/join_state.h"
#include "symbolize/join/namesakes.h"

static struct kernel *kernel_of_shape(struct join *join, const struct shape_row *shape)
{
	return profile_kernel(join->profile,
			      recording_row(join->recording, kernel, shape->kernel_id)->symbol);
}

static struct error *count_timed_launches(struct join *join)
{
	vec_each(row, &join->recording->duration) {
		const struct shape_row *shape =
			recording_row(join->recording, shape, row->shape_id);
		struct kernel *kernel = kernel_of_shape(join, shape);
		TRY_ALLOC(kernel);
		kernel->timed_launches += (uint64_t)row->launches;
		kernel->registers = MAX(kernel->registers, (uint32_t)shape->registers);
	}
	return NULL;
}

static struct error *add_durations(struct join *join)
{
	AUTO_VEC weighted_durations durations = { 0 };
	TRY(time_weights_durations(&join->weights, join->recording, &durations));
	vec_each(duration, &durations) {
		const struct duration_row *row = duration->row;
		struct kernel *kernel =
			kernel_of_shape(join, recording_row(join->recording, shape, row->shape_id));
		TRY_ALLOC(kernel);
		TRY(kernel_add_durations(kernel,
					 (struct duration_bucket){ row->bucket, duration->launches,
								   duration->time_ns }));
	}
	return NULL;
}

/* So that a kernel's mean fits its total. */
static struct error *add_stand_ins(struct join *join)
{
	const struct recording *recording = join->recording;
	vec_each(sum, &recording->cell_sum) {
		double each_ns = fmin(join->weights.cells[sum->cell_id].stand_in_ns, 0x1p62);
		if (each_ns <= 0)
			continue;
		int64_t shape_id = recording_row(recording, cell, sum->cell_id)->shape_id;
		struct kernel *kernel =
			kernel_of_shape(join, recording_row(recording, shape, shape_id));
		TRY_ALLOC(kernel);
		TRY(kernel_add_durations(
			kernel, (struct duration_bucket){ duration_bucket((uint64_t)each_ns),
							  (double)sum->launches,
							  each_ns * (double)sum->launches }));
	}
	return NULL;
}

static int by_bucket(const void *a, const void *b)
{
	return COMPARE(((const struct duration_bucket *)a)->bucket,
		       ((const struct duration_bucket *)b)->bucket);
}

static struct error *summarise_durations(struct kernel *kernel)
{
	AUTO_VEC VEC(struct duration_bucket) buckets = { 0 };
	double launches = 0, time_ns = 0;
	table_each(struct duration_bucket, bucket, &kernel->durations) {
		if (bucket->launches > 0)
			TRY(vec_add(&buckets, *bucket));
		launches += bucket->launches;
		time_ns += bucket->time_ns;
	}
	if (launches <= 0)
		return NULL;
	kernel->mean_ns = time_ns / launches;
	kernel->median_ns = 0;
	vec_sort(&buckets, by_bucket);
	/* With an even count there are two middle launches, perhaps in different buckets. */
	double middles[] = { launches / 2 - 0.25, launches / 2 + 0.25 }, before = 0;
	vec_each(bucket, &buckets) {
		for (size_t i = 0; i < ARRAY_SIZE(middles); i++) {
			if (middles[i] >= before && middles[i] - before < bucket->launches)
				kernel->median_ns += bucket->time_ns / bucket->launches / 2;
		}
		kernel->max_ns = bucket->time_ns / bucket->launches;
		if (before < 0.99 * launches)
			kernel->p99_ns = kernel->max_ns;
		before += bucket->launches;
	}
	return NULL;
}

static struct error *add_sources(struct profile *profile, const struct recording *recording)
{
	vec_each(row, &recording->source) {
		bool added;
		struct source_file *file = table_put(&profile->sources, row->path,
						     strlen(row->path), sizeof(*file), &added);
		TRY_ALLOC(file);
		size_t size = (size_t)row->text.size;
		if (added) {
			file->size = size;
			TRY_ALLOC(file->text = arena_copy(&profile->sources.arena, row->text.data,
							  size));
		}
		/* Lines of another recording's version would point at the wrong text. */
		file->changed |= row->changed || size != file->size ||
				 memcmp(file->text, row->text.data, size) != 0;
	}
	return NULL;
}

static struct error *add_run_metadata(struct profile *profile, const struct recording *recording)
{
	vec_each(gpu, &recording->gpu) {
		uint64_t interval = (uint64_t)gpu->pc_interval;
		if (interval && profile->pc_interval && interval != profile->pc_interval)
			return error_advise(
				error_new(
					"samples taken every %s and every %s cycles cannot be summed",
					text_count(profile->pc_interval).text,
					text_count(interval).text),
				"Read the recordings one at a time, choose GPUs with --pid or --gpu, or record with one --pc-interval.");
		profile->pc_interval = MAX(profile->pc_interval, interval);
	}
	profile->recordings++;
	profile->imports += *recording_meta(recording, "imported") != '\0';
	if (!recording->finished) {
		char message[PATH_MAX + 192], lack[128] = "";
		uint64_t awaited;
		if (text_parse_uint(recording_meta(recording, "awaited_launches"), &awaited) &&
		    awaited)
			snprintf(lack, sizeof(lack),
				 " It lacks %s launches whose times CUPTI had not handed over.",
				 text_count(awaited).text);
		snprintf(message, sizeof(message), "%s was not finished: it holds the first %s.%s",
			 recording->path, text_duration((double)recording->duration_ns).text, lack);
		TRY(profile_warn(profile, message,
				 "End a recording with Ctrl-C or -d, and let it finish."));
	}
	vec_each(warning, &recording->warning)
		TRY(profile_warn_on(profile, recording_warning_bearing(recording, warning),
				    warning->message, warning->remedy));
	vec_each(counter, &recording->counter)
		TRY(profile_count(profile, counter->name, (uint64_t)counter->value));
	return NULL;
}

static struct error *add_timing(struct join *join)
{
	const struct recording *recording = join->recording;
	TRY_ALLOC(join->timing = calloc(recording->gpu.count + 1, sizeof(*join->timing)));
	vec_each(row, &recording->timing) {
		join->timing[row->gpu_id] |= row->flags;
		join->profile->time_scaled |= (row->flags & TIMING_SCALED) != 0;
	}
	vec_each(row, &recording->usage) {
		if (recording_keeps_slice(recording, row->slice))
			join->profile->untimed_launches += (uint64_t)row->time.untimed_launches;
	}
	return NULL;
}

static struct error *run_join(struct join *join)
{
	struct profile *profile = join->profile;
	TRY(name_namesakes_apart(profile, join->recording));
	if (profile->observer && profile->observer->begin)
		TRY(profile->observer->begin(profile->observer->context, join->recording));
	TRY(add_run_metadata(profile, join->recording));
	TRY(add_sources(profile, join->recording));
	TRY(time_weights_init(&join->weights, join->recording));
	TRY(add_timing(join));
	TRY(count_timed_launches(join));
	/* The histogram is that of the whole recording. A range gets its mean from its slices. */
	if (!join_is_of_range(join)) {
		TRY(add_durations(join));
		TRY(add_stand_ins(join));
	}
	TRY(join_instructions(join));
	TRY(join_cells(join));
	TRY(join_host(join));
	uint64_t totals[METRIC_COUNT] = { 0 };
	table_each(struct kernel, kernel, &profile->kernels) {
		TRY(summarise_durations(kernel));
		for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
			totals[metric] += kernel->totals[metric];
	}
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		profile->recordings_with[metric] += totals[metric] > profile->totals[metric];
		profile->totals[metric] = totals[metric];
	}
	return NULL;
}

static void forget_names(struct join *join)
{
	free(join->locations);
	free(join->stacks);
	vec_free(&join->named_frames);
}

struct error *join_recording(struct profile *profile, const struct recording *recording)
{
	struct join join = { .profile = profile, .recording = recording };
	struct error *error = run_join(&join);
	table_each(struct sample_pool, pool, &join.pools) {
		vec_free(&pool->cells);
		vec_free(&pool->ties);
	}
	table_deinit(&join.pools);
	time_weights_deinit(&join.weights);
	free(join.timing);
	forget_names(&join);
	return error ? error_wrap(error, "%s", recording->path) : NULL;
}

struct stack_namer {
	struct join join;
};

struct stack_namer *stack_namer_open(struct profile *profile, const struct recording *recording)
{
	struct stack_namer *namer = malloc(sizeof(*namer));
	if (namer)
		namer->join = (struct join){ .profile = profile, .recording = recording };
	return namer;
}

struct error *stack_namer_name(struct stack_namer *namer, int64_t stack_id,
			       const struct kernel *kernel, const struct path **ret)
{
	return join_stack(&namer->join, stack_id, kernel, ret);
}

void stack_namer_close(struct stack_namer *namer)
{
	forget_names(&namer->join);
	free(namer);
}
