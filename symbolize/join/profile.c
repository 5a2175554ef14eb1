#include "symbolize/join/profile.h"

#include "profile/rows.h"
#include "symbolize/host/demangle.h"
#include "symbolize/join/device_code.h"

void profile_deinit(struct profile *profile)
{
	table_each(struct kernel, kernel, &profile->kernels) {
		table_each(struct instruction, instruction, &kernel->instructions)
			vec_free(&instruction->stalls);
		table_deinit(&kernel->instructions);
		table_deinit(&kernel->shares);
		table_deinit(&kernel->durations);
	}
	table_each(struct device_code, code, &profile->cubins)
		device_code_deinit(code);
	vec_free(&profile->helpers);
	struct table *tables[] = { &profile->counters, &profile->kernels,  &profile->stalls,
				   &profile->sources,  &profile->warnings, &profile->frames,
				   &profile->paths,    &profile->strings,  &profile->cubins,
				   &profile->owners };
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		table_deinit(tables[i]);
}

static const char *intern_short_name(struct profile *profile, const char *name)
{
	AUTO_FREE char *short_name = shorten_name(name);
	return short_name ? table_intern(&profile->strings, short_name) : NULL;
}

static enum code_owner owner_of_device_file(const char *file)
{
	return file_is_library(file) ? OWNER_PACKAGE : OWNER_USER;
}

/* Many frames have one path, and matching it is slow. Says whether there was memory. */
static bool raise_owner(struct profile *profile, struct frame *frame,
			enum code_owner (*owner_of)(const char *), const char *path)
{
	bool added;
	uintptr_t key[] = { (uintptr_t)owner_of, (uintptr_t)table_intern(&profile->strings, path) };
	enum code_owner *owner =
		key[1] ? table_put(&profile->owners, key, sizeof(key), sizeof(*owner), &added)
		       : NULL;
	if (!owner)
		return false;
	if (added)
		*owner = owner_of(path);
	frame->owner = MAX(frame->owner, (uint8_t)*owner);
	return true;
}

static bool find_owner(struct profile *profile, struct frame *frame, const char *module)
{
	if (frame->kind == FRAME_DEVICE)
		return raise_owner(profile, frame, owner_of_device_file, frame->file);
	if (frame->kind == FRAME_PYTHON)
		return raise_owner(profile, frame, owner_of_host_file, frame->file);
	if (frame->kind != FRAME_HOST)
		return true;
	if (function_is_cudas(frame->name, frame->short_name) || strcmp(frame->name, "_start") == 0)
		frame->owner = OWNER_FRAMEWORK;
	/* Without -g, a program is still the user's, but a shared library seldom is. */
	else if (!*frame->file && strstr(frame->module, ".so"))
		frame->owner = OWNER_PACKAGE;
	return raise_owner(profile, frame, owner_of_module, module) &&
	       raise_owner(profile, frame, owner_of_host_file, frame->file);
}

const struct frame *profile_frame(struct profile *profile, enum frame_kind kind, const char *name,
				  const char *module, const char *file, uint32_t line, bool inlined)
{
	struct frame key = {
		.name = table_intern(&profile->strings, name),
		.module = table_intern(&profile->strings, path_base(module)),
		.file = table_intern(&profile->strings, file ? file : ""),
		.line = line,
		.kind = kind,
		.inlined = inlined,
	};
	if (!key.name || !key.module || !key.file)
		return NULL;
	struct frame *frame = table_put(&profile->frames, &key, sizeof(key), sizeof(key), NULL);
	if (frame && !frame->short_name) {
		*frame = key;
		frame->short_name =
			kind >= FRAME_MODULE ? key.name : intern_short_name(profile, name);
		if (frame->short_name && !find_owner(profile, frame, module))
			frame->short_name = NULL;
	}
	return frame && frame->short_name ? frame : NULL;
}

const struct path *profile_path(struct profile *profile, const struct frame *const *frames,
				size_t depth)
{
	struct path *path =
		table_put(&profile->paths, frames, depth * sizeof(void *), sizeof(*path), NULL);
	if (path)
		*path = (struct path){ table_key(path), depth };
	return path;
}

struct kernel *profile_kernel(struct profile *profile, const char *symbol)
{
	struct kernel *kernel =
		table_put(&profile->kernels, symbol, strlen(symbol), sizeof(*kernel), NULL);
	if (kernel && !kernel->short_name) {
		AUTO_FREE char *name = demangle(symbol);
		kernel->symbol = table_key(kernel);
		kernel->name = name ? table_intern(&profile->strings, name) : NULL;
		kernel->short_name = kernel->name ? intern_short_name(profile, name) : NULL;
	}
	return kernel && kernel->short_name ? kernel : NULL;
}

struct error *kernel_add_durations(struct kernel *kernel, struct duration_bucket part)
{
	struct duration_bucket *bucket = table_put(&kernel->durations, &part.bucket,
						   sizeof(part.bucket), sizeof(*bucket), NULL);
	TRY_ALLOC(bucket);
	bucket->bucket = part.bucket;
	bucket->launches += part.launches;
	bucket->time_ns += part.time_ns;
	return NULL;
}

struct error *stall_counts_add(stall_counts *counts, struct stall_count count)
{
	vec_each(known, counts) {
		if (known->stall == count.stall) {
			known->samples += count.samples;
			known->not_issued += count.not_issued;
			return NULL;
		}
	}
	return vec_add(counts, count);
}

struct error *profile_warn_on(struct profile *profile, enum bearing bearing, const char *message,
			      const char *remedy)
{
	struct profile_warning *warning =
		table_put(&profile->warnings, message, strlen(message), sizeof(*warning), NULL);
	TRY_ALLOC(warning);
	*warning = (struct profile_warning){ table_key(warning),
					     table_intern(&profile->strings, remedy), bearing };
	TRY_ALLOC(warning->remedy);
	return NULL;
}

struct error *profile_warn(struct profile *profile, const char *message, const char *remedy)
{
	return profile_warn_on(profile, ON_ALL_DATA, message, remedy);
}

struct error *profile_count(struct profile *profile, const char *counter, uint64_t amount)
{
	uint64_t *value =
		table_put(&profile->counters, counter, strlen(counter), sizeof(*value), NULL);
	TRY_ALLOC(value);
	*value += amount;
	return NULL;
}

uint64_t profile_counter(const struct profile *profile, const char *counter)
{
	const uint64_t *value = table_find(&profile->counters, counter, strlen(counter));
	return value ? *value : 0;
}

bool kernel_is_untimed(const struct kernel *kernel)
{
	return kernel->kind == WORK_KERNEL && !kernel->timed_launches &&
	       !kernel->totals[METRIC_TIME] && strcmp(kernel->symbol, KERNEL_UNTRACED_GRAPH) != 0;
}
