#include "symbolize/join/device_frames.h"

#include "cubin/fatbin.h"
#include "symbolize/host/demangle.h"

/* Takes `error` over, which may be NULL. */
static struct error *warn_of_damage(struct profile *profile, struct error *error, const char *what)
{
	if (!error || error == &error_no_memory)
		return error;
	error = error_wrap(error, "%s", what);
	struct error *failure = profile_warn_on(profile, ON_SAMPLES | IN_LINES, error->message,
						"Its samples are shown by instruction.");
	error_free(error);
	return failure;
}

struct error *device_code_open(struct profile *profile, const struct cubin_row *row,
			       struct device_code **ret)
{
	bool added;
	struct device_code *code = *ret =
		table_put(&profile->cubins, row->hash, strlen(row->hash), sizeof(*code), &added);
	TRY_ALLOC(code);
	if (!added)
		return NULL;
	struct fatbin_entry packed = { row->zstd.data, (size_t)row->zstd.size, (size_t)row->size,
				       FATBIN_ZSTD, 0 };
	struct bytes image;
	struct error *damage = fatbin_extract(&packed, &image) ?: cubin_init(&code->cubin, &image);
	if (damage) {
		cubin_deinit(&code->cubin);
		return warn_of_damage(profile, damage, "A cubin in the recording is damaged");
	}
	TRY(cubin_calls_init(&code->calls, &code->cubin));
	return warn_of_damage(profile, cubin_lines_init(&code->lines, &code->cubin),
			      "A cubin's source lines cannot be read");
}

struct error *device_code_add_texts(struct profile *profile, const struct recording *recording)
{
	vec_each(row, &recording->sass) {
		const char *hash = recording_row(recording, cubin, row->cubin_id)->hash;
		struct device_code *code = table_find(&profile->cubins, hash, strlen(hash));
		const struct cubin_function *owner =
			code ? cubin_find(&code->cubin, row->symbol, 0) : NULL;
		if (!owner)
			continue;
		struct sass_text *text = device_code_text(code, owner);
		TRY_ALLOC(text);
		if (!text->lines.count)
			error_free(sass_text_unpack(text, row->zstd.data, (size_t)row->zstd.size,
						    &code->cubin, owner));
	}
	return NULL;
}

/* Room for a route and for the chain at its end. */
struct frame_list {
	const struct frame *frames[2 * CUBIN_MAX_FRAMES];
	size_t depth;
};

static struct error *append(struct frame_list *list, struct profile *profile,
			    const struct cubin_frame *frame)
{
	AUTO_FREE char *name = demangle(frame->symbol ? frame->symbol : "[inlined function]");
	TRY_ALLOC(name);
	TRY_ALLOC(list->frames[list->depth++] =
			  profile_frame(profile, FRAME_DEVICE, name, "", frame->file, frame->line,
					frame->inlined));
	return NULL;
}

/* Demangling a long name anew for each instruction would be most of the time of a report. */
static struct error *append_known(struct frame_list *list, struct device_code *code,
				  struct profile *profile, const struct cubin_frame *frame)
{
	uintptr_t key[] = { (uintptr_t)frame->symbol, (uintptr_t)frame->file, frame->line,
			    frame->inlined };
	const struct frame **known =
		table_put(&code->frames, key, sizeof(key), sizeof(void *), NULL);
	TRY_ALLOC(known);
	if (*known)
		list->frames[list->depth++] = *known;
	else
		TRY(append(list, profile, frame));
	*known = list->frames[list->depth - 1];
	return NULL;
}

static struct error *append_route(struct frame_list *list, struct device_code *code,
				  struct profile *profile, const struct cubin_function *kernel,
				  const struct cubin_function *callee)
{
	bool added;
	struct call_routes *routes =
		table_put(&code->routes, &kernel->symbol_index, sizeof(kernel->symbol_index),
			  sizeof(*routes), &added);
	TRY_ALLOC(routes);
	if (added)
		TRY(call_routes_init(routes, &code->calls, &code->lines, kernel));
	vec_each(frame, &routes->to[cubin_function_number(&code->cubin, callee)].frames)
		TRY(append(list, profile, frame));
	return list->depth
		       ? NULL
		       : append(list, profile, &(struct cubin_frame){ .symbol = kernel->symbol });
}

/* The callee of `caller` stands before it. The mark is no part of what makes frames equal. */
static struct error *mark_call(struct device_code *code, const struct cubin_function *owner,
			       const struct cubin_frame *caller, const struct frame *frame)
{
	if (!frame->line || frame->owner != OWNER_USER || frame->tells_calls_apart)
		return NULL;
	bool is_repeated;
	TRY(device_code_repeats_call(code, owner, caller, caller - 1, &is_repeated));
	((struct frame *)frame)->tells_calls_apart = is_repeated;
	return NULL;
}

struct error *device_code_path(struct device_code *code, struct profile *profile,
			       const struct cubin_function *kernel,
			       const struct cubin_function *owner, uint64_t offset,
			       const struct path **ret)
{
	struct frame_list list = { .depth = 0 };
	const struct cubin_function *holder = cubin_function_at(&code->cubin, owner, offset);
	if (holder != kernel)
		TRY(append_route(&list, code, profile, kernel, holder));
	struct cubin_frame chain[CUBIN_MAX_FRAMES];
	for (size_t i = cubin_lines_lookup(&code->lines, owner, offset, chain); i--;) {
		TRY(append_known(&list, code, profile, &chain[i]));
		if (i)
			TRY(mark_call(code, owner, &chain[i], list.frames[list.depth - 1]));
	}
	TRY_ALLOC(*ret = profile_path(profile, list.frames, list.depth));
	return NULL;
}

struct error *device_path_of_names(struct profile *profile, const char *kernel,
				   const char *function, const struct path **ret)
{
	struct frame_list list = { .depth = 0 };
	TRY(append(&list, profile, &(struct cubin_frame){ .symbol = kernel }));
	if (*function && strcmp(function, kernel) != 0)
		TRY(append(&list, profile, &(struct cubin_frame){ .symbol = function }));
	TRY_ALLOC(*ret = profile_path(profile, list.frames, list.depth));
	return NULL;
}
