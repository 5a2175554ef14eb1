#include "report/html/page_frames.h"

struct error *page_frames_name(struct page_frames *frames)
{
	table_each(struct kernel, kernel, &frames->profile->kernels)
		TRY(short_names_add(&frames->names, kernel->name));
	table_each(struct frame, frame, &frames->profile->frames) {
		if (frame->kind == FRAME_HOST || frame->kind == FRAME_DEVICE)
			TRY(short_names_add(&frames->names, frame->name));
	}
	return short_names_finish(&frames->names);
}

/* NULL without memory. */
static const void *put_file(struct page_frames *frames, const char *path)
{
	bool added;
	const void *file = table_put(&frames->file_numbers, &path, sizeof(path), 0, &added);
	if (!file || !added)
		return file;
	const struct source_file *source =
		table_find(&frames->profile->sources, path, strlen(path));
	json_push(&frames->files,
		  json_pack("{so so sb}", "path", json_text(path), "text",
			    source ? json_bytes(source->text, source->size) : json_null(),
			    "changed", source && source->changed));
	return file;
}

/* The same for all lines of a function. NULL without memory. */
static const void *put_function(struct page_frames *frames, const struct frame *frame)
{
	bool added;
	/* All of Python's functions have the interpreter for a module, and many share a name. */
	bool is_python = frame->kind == FRAME_PYTHON;
	uintptr_t key[] = { frame->kind, (uintptr_t)frame->name,
			    (uintptr_t)(is_python ? frame->file : frame->module) };
	const void *function = table_put(&frames->function_numbers, key, sizeof(key), 0, &added);
	if (!function || !added)
		return function;
	struct page_columns *columns = frames->columns;
	struct fitted_name name = short_name(&frames->names, frame->name, 0);
	column_add_text(&columns->function_names, name.text);
	column_add_text(&columns->function_names,
			strcmp(name.text, frame->name) == 0 ? "" : frame->name);
	column_add_text(&columns->function_names,
			is_python ? path_base(frame->file) : frame->module);
	column_add(&columns->function_kinds, frame->kind);
	return function;
}

static struct error *put_frame(struct page_frames *frames, const struct frame *frame)
{
	const void *function = put_function(frames, frame);
	const void *file = *frame->file ? put_file(frames, frame->file) : NULL;
	TRY_ALLOC(function && (file || !*frame->file));
	struct column *column = &frames->columns->frames;
	column_add(column, table_index(function));
	column_add(column, file ? table_index(file) + 1 : 0);
	column_add(column, frame->line);
	column_add(column, frame->inlined | (frame->owner != OWNER_USER) << 1 |
				   frame->tells_calls_apart << 2);
	return NULL;
}

struct error *page_frames_add(struct page_frames *frames, const struct frame *frame,
			      struct column *column)
{
	size_t index = table_index(frame);
	while (frames->numbers.count <= index)
		TRY(vec_add(&frames->numbers, 0));
	uint32_t *number = &frames->numbers.items[index];
	if (!*number) {
		TRY(put_frame(frames, frame));
		*number = ++frames->count;
	}
	column_add(column, *number - 1);
	return NULL;
}

void page_frames_deinit(struct page_frames *frames)
{
	json_decref(frames->files);
	vec_free(&frames->numbers);
	table_deinit(&frames->function_numbers);
	table_deinit(&frames->file_numbers);
	short_names_deinit(&frames->names);
}
