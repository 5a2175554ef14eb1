#include "sampler/stacks/python_frames.h"

#include <limits.h>

#include "base/hash.h"
#include "bpf/snapshot_parts.h"
#include "sampler/python/python_source.h"
#include "sampler/store/source_search.h"
#include "symbolize/python/python_objects.h"
#include "symbolize/python/python_scope.h"

enum {
	LONGEST_NAME = 1024,
	/* Fewer can come from modules that were being made or freed. */
	FAILURES_FOR_A_WARNING = 3
};

struct string {
	struct cursor characters;
	unsigned width;
};

struct code {
	struct string name, file;
	struct cursor lines;
	int32_t first_line, first_traceable;
	uint64_t length, bytecode_copies;
};

struct python_location {
	int64_t id;
	enum function_kind kind;
	bool is_checkpointing;
};

struct python_call {
	struct python_location location;
	uint64_t anchor;
	struct module_object argument;
};

struct reading {
	struct python_store *store;
	const struct python_process *python;
	const struct snapshot *snapshot;
};

void python_store_deinit(struct python_store *store)
{
	table_deinit(&store->by_content);
	table_deinit(&store->by_name);
	vec_free(&store->programs);
	vec_free(&store->calls);
	inductor_store_deinit(&store->inductor);
	vec_free(&store->excerpts);
	vec_free(&store->frames);
}

void python_process_deinit(struct python_process *python, struct python_store *store)
{
	python_program_close(&store->programs, TAKE(python->program));
}

/* Of several copies of an object, the longest comes last. */
static int by_address(const void *a, const void *b)
{
	const struct snapshot_excerpt *left = a, *right = b;
	return left->address != right->address ? COMPARE(left->address, right->address)
					       : COMPARE(left->word_count, right->word_count);
}

/* Empty for an object that was not copied. */
static struct cursor object_at(const struct reading *reading, uint64_t address)
{
	const struct snapshot_excerpt *excerpt =
		vec_floor(&reading->store->excerpts, address, address);
	const uint8_t *data = snapshot_data(reading->snapshot);
	return excerpt && excerpt->address == address
		       ? cursor_over(data + excerpt->offset, (size_t)excerpt->word_count * 8)
		       : cursor_over(data, 0);
}

/* 0 for one that was not copied. */
static uint64_t word_at(const struct reading *reading, uint64_t address)
{
	struct cursor word = object_at(reading, address);
	return cursor_uint_at(&word, 0, 8);
}

/* The items of a string or of bytes, as far as they were copied. */
static struct cursor items_of(const struct python_layout *layout, struct cursor *object,
			      size_t offset, unsigned width)
{
	uint64_t length = cursor_uint_at(object, PYTHON_OBJECT_LENGTH(layout), 8);
	cursor_seek(object, offset);
	size_t size =
		object->failed ? 0 : MIN(MIN(length, UINT32_MAX) * width, cursor_left(object));
	return cursor_over(object->data + object->position, size);
}

static bool read_string(const struct reading *reading, uint64_t address, struct string *ret)
{
	const struct python_layout *layout = &reading->python->runtime.layout;
	struct cursor object = object_at(reading, address);
	uint64_t state = cursor_uint_at(&object, PYTHON_STRING_STATE(layout), 2) >>
			 layout->string_state_shift;
	if (!object.failed && !PYTHON_STRING_IS_COMPACT(state)) {
		/* An instance of a subclass of str, whose characters lie elsewhere. */
		*ret = (struct string){ cursor_over("?", 1), 1 };
		return true;
	}
	ret->width = PYTHON_STRING_WIDTH(state);
	ret->characters =
		items_of(layout, &object,
			 PYTHON_STRING_IS_ASCII(state) ? layout->ascii_data : layout->unicode_data,
			 ret->width);
	/* Of a long one only the start is there if the snapshot was full, and that is no name. */
	uint64_t length = cursor_uint_at(&object, PYTHON_OBJECT_LENGTH(layout), 8);
	return !object.failed && (ret->characters.size == length * ret->width ||
				  object.size == SNAPSHOT_LONGEST_EXCERPT);
}

static bool read_code(const struct reading *reading, uint64_t address, struct code *ret)
{
	const struct python_runtime *runtime = &reading->python->runtime;
	struct cursor code = object_at(reading, address);
	struct cursor lines =
		object_at(reading, cursor_uint_at(&code, runtime->layout.code_lines, 8));
	ret->lines = items_of(&runtime->layout, &lines, PYTHON_BYTES_DATA(&runtime->layout), 1);
	ret->length = cursor_uint_at(&code, PYTHON_OBJECT_LENGTH(&runtime->layout), 8);
	ret->bytecode_copies = cursor_uint_at(&code, runtime->layout.code_bytecode_copies, 8);
	ret->first_line = (int32_t)cursor_uint_at(&code, runtime->code_first_line, 4);
	ret->first_traceable = (int32_t)cursor_uint_at(&code, runtime->code_first_traceable, 4);
	return cursor_uint_at(&code, PYTHON_OBJECT_TYPE(&runtime->layout), 8) ==
		       runtime->code_type &&
	       read_string(reading, cursor_uint_at(&code, runtime->layout.code_name, 8),
			   &ret->name) &&
	       read_string(reading, cursor_uint_at(&code, runtime->layout.code_file, 8),
			   &ret->file) &&
	       !lines.failed && !code.failed;
}

static bool qualify_from_source(const struct python_process *python, const struct code *code,
				const char *name, const char *file, char ret[LONGEST_NAME])
{
	if (python->runtime.minor_version > 10 || *name == '<')
		return false;
	AUTO_CLOSE int fd = *file == '/' ? process_open_file(python->process, file) : -1;
	AUTO_BYTES struct bytes source = { 0 };
	error_free(fd >= 0 ? file_read_fd(fd, LARGEST_SOURCE, &source)
			   : python_cached_source(&python->program->heap, file, LARGEST_SOURCE,
						  &source));
	return source.data &&
	       python_qualify(source.data, (uint32_t)code->first_line, name, ret, LONGEST_NAME);
}

enum source_state {
	SOURCE_NEW,
	SOURCE_AWAITS_FUNCTION, /* by which a file with a relative path can be known */
	SOURCE_SETTLED,
};

/* runpy.run_path and cProfile leave a path as it was typed, and the program may change its folder.
 */
static struct error *keep_relative_source(struct session *session, const struct process *process,
					  const char *file, struct landmark function)
{
	const struct source_clues clues = { .least_lines = function.last_line,
					    .landmarks = { &function, 1 } };
	CLEANUP(found_source_deinit) struct found_source found;
	TRY(source_search(process, "", file, &clues, &found));
	return session_keep_relative_source(session, file, &found.text);
}

/* Once for each program, since another may have other text under the same name. */
static struct error *keep_source(const struct reading *reading, const char *file,
				 struct landmark function)
{
	struct session *session = reading->store->tree->session;
	const struct python_process *python = reading->python;
	enum source_state *state = table_put(&python->program->sought_sources, file, strlen(file),
					     sizeof(*state), NULL);
	TRY_ALLOC(state);
	if (*state == SOURCE_SETTLED || !session->keep_sources)
		return NULL;
	if (*state == SOURCE_NEW) {
		*state = SOURCE_SETTLED;
		AUTO_CLOSE int fd = *file == '/' ? process_open_file(python->process, file) : -1;
		AUTO_BYTES struct bytes text = { 0 };
		if (fd < 0)
			TRY(python_cached_source(&python->program->heap, file, LARGEST_SOURCE,
						 &text));
		if (text.data)
			return session_keep_text(session, file, &text);
		if (!source_path_is_relative(file))
			return session_keep_source(session, python->process, file, 0);
	}
	*state = *function.symbol == '<' ? SOURCE_AWAITS_FUNCTION : SOURCE_SETTLED;
	return *state == SOURCE_SETTLED
		       ? keep_relative_source(session, python->process, file, function)
		       : NULL;
}

static struct error *name_location(const struct reading *reading, const struct code *code,
				   int64_t index, struct python_location *ret)
{
	struct session *session = reading->store->tree->session;
	struct {
		uint32_t line;
		char texts[LONGEST_NAME + PATH_MAX];
	} key;
	key.line = python_line(reading->python->runtime.minor_version, code->lines,
			       code->first_line, index);
	python_text(code->name.characters, code->name.width, key.texts, LONGEST_NAME);
	char *file = strchr(key.texts, '\0') + 1;
	python_text(code->file.characters, code->file.width, file, PATH_MAX);
	struct python_location *known =
		table_put(&reading->store->by_name, &key,
			  (size_t)(strchr(file, '\0') - (char *)&key), sizeof(*known), NULL);
	TRY_ALLOC(known);
	*ret = *known;
	if (known->id)
		return NULL;
	char qualified[LONGEST_NAME];
	const char *name = qualify_from_source(reading->python, code, key.texts, file, qualified)
				   ? qualified
				   : key.texts;
	*ret = *known = (struct python_location){
		writer_insert(session->writer, location, .module_id = reading->python->module_id),
		function_kind_of(name, file), starts_with(path_base(file), "checkpoint")
	};
	(void)writer_insert(session->writer, frame, .location_id = known->id, .function = name,
			    .file = file, .line = key.line, .role = ROLE_PYTHON);
	TRY(inductor_add_frames(&reading->store->inductor, session, reading->python->process,
				known->id, file, key.line));
	const char *dot = strrchr(name, '.');
	return keep_source(
		reading, file,
		(struct landmark){ dot ? dot + 1 : name, (uint32_t)code->first_line, key.line });
}

static uint64_t hash_of(const struct cursor *bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes->data, bytes->size, seed);
}

/* By content, never by address: the next code object is often made where the last one was freed. */
static struct error *find_location(const struct reading *reading, const struct code *code,
				   int64_t index, struct python_location *ret)
{
	uint64_t key[] = { hash_of(&code->name.characters, code->name.width),
			   hash_of(&code->file.characters, code->file.width),
			   hash_of(&code->lines, reading->python->runtime.minor_version),
			   (uint64_t)code->first_line, (uint64_t)index };
	struct python_location *known =
		table_put(&reading->store->by_content, key, sizeof(key), sizeof(*known), NULL);
	TRY_ALLOC(known);
	if (!known->id)
		TRY(name_location(reading, code, index, known));
	*ret = *known;
	return NULL;
}

/* In units of two bytes. False if it lies outside the code, as it would with wrong offsets. */
static bool find_instruction(const struct reading *reading,
			     const struct snapshot_python_frame *frame, const struct code *code,
			     int64_t *ret)
{
	const struct python_runtime *runtime = &reading->python->runtime;
	*ret = (int32_t)frame->instruction;
	if (!runtime->code_instructions)
		return true;
	uint64_t start = frame->bytecode_copy
				 ? word_at(reading, PYTHON_BYTECODE_COPY(code->bytecode_copies,
									 frame->bytecode_copy))
				 : frame->code + runtime->code_instructions;
	*ret = (int64_t)(frame->instruction - start) / 2;
	return *ret >= -1 && *ret <= (int64_t)code->length;
}

static struct module_object first_argument(const struct reading *reading,
					   const struct snapshot_python_frame *frame)
{
	const struct python_layout *layout = &reading->python->runtime.layout;
	uint64_t address = frame->argument;
	if (address && word_at(reading, address + PYTHON_OBJECT_TYPE(layout)) == layout->cell_type)
		address = word_at(reading, address + PYTHON_CELL_VALUE(layout));
	return (struct module_object){
		address, address ? word_at(reading, address + PYTHON_OBJECT_TYPE(layout)) : 0
	};
}

static struct error *add_call(const struct reading *reading,
			      const struct snapshot_python_frame *frame, const struct code *code,
			      int64_t index, uint64_t anchor)
{
	/* Tracebacks too leave out a frame that has not begun, and the helpers that pose as one. */
	if (reading->python->runtime.code_instructions && index < code->first_traceable &&
	    frame->owner != PYTHON_OWNED_BY_GENERATOR)
		return NULL;
	struct python_call call = { .anchor = anchor };
	TRY(find_location(reading, code, index, &call.location));
	if (call.location.kind != FUNCTION_PLAIN)
		call.argument = first_argument(reading, frame);
	return vec_add(&reading->store->calls, call);
}

/* Up to 3.11 each run of the evaluator keeps a record on the stack, which names its caller's. */
struct c_frame_walk {
	uint64_t next, anchor;
};

static void follow_c_frames(const struct reading *reading,
			    const struct snapshot_python_frame *frame, struct c_frame_walk *walk)
{
	const struct python_runtime *runtime = &reading->python->runtime;
	uint64_t previous = 0, innermost = frame->address;
	bool was_copied =
		walk->next >= reading->snapshot->sp &&
		snapshot_read(reading->snapshot, walk->next + runtime->c_frame_previous, &previous);
	/* In 3.10 a run has one frame. In 3.11 it has several, and its record names the innermost.
	 */
	if (was_copied && runtime->layout.c_frame_frame)
		was_copied = snapshot_read(reading->snapshot,
					   walk->next + runtime->layout.c_frame_frame, &innermost);
	if (!was_copied && !runtime->layout.c_frame_frame)
		*walk = (struct c_frame_walk){ 0 };
	else if (was_copied && innermost == frame->address)
		*walk = (struct c_frame_walk){ .next = previous, .anchor = walk->next };
}

/* Fills `calls`, the innermost first. */
static struct error *read_calls(const struct reading *reading)
{
	struct python_store *store = reading->store;
	const struct snapshot *snapshot = reading->snapshot;
	struct c_frame_walk walk = { .next = snapshot->python_c_frame };
	size_t anchored = 0;
	store->is_cut = snapshot->python_is_cut;
	for (uint32_t i = 0; i < snapshot->python_frame_count; i++) {
		const struct snapshot_python_frame *frame = &snapshot_python_frames(snapshot)[i];
		if (frame->owner >= PYTHON_OWNED_BY_C) {
			/* From 3.12 each run starts with a frame of this kind, on the native stack.
			 */
			while (anchored < store->calls.count)
				store->calls.items[anchored++].anchor = frame->address;
			continue;
		}
		struct code code;
		int64_t index;
		if (!read_code(reading, frame->code, &code) ||
		    !find_instruction(reading, frame, &code, &index)) {
			store->is_cut = true;
			break;
		}
		if (reading->python->runtime.c_frame_previous)
			follow_c_frames(reading, frame, &walk);
		TRY(add_call(reading, frame, &code, index, walk.anchor));
	}
	return NULL;
}

static struct error *report_unread_modules(struct session *session, struct python_program *program,
					   bool lacks_a_call)
{
	struct module_tree *modules = &program->modules;
	const struct error *cause = program->why_unreadable;
	if (lacks_a_call && cause)
		return session_warn(session, ON_ALL_DATA | IN_STACKS,
				    error_advise(error_new("PyTorch's modules are not shown: %s.",
							   cause->message),
						 "%s", cause->remedy ?: ""));
	if (lacks_a_call || modules->doubts)
		TRY(session_count(session, "stacks_without_modules", 1));
	modules->doubts = 0;
	if (modules->failures < FAILURES_FOR_A_WARNING || modules->explored_at)
		return NULL;
	modules->failures = 0;
	return session_warn(
		session, ON_ALL_DATA | IN_STACKS,
		error_advise(
			error_new(
				"PyTorch's modules have no paths, because this version of PyTorch or of Python keeps them in an unknown way."),
			"A newer gpusample may know it."));
}

/* Fills `frames` from `calls`, with the modules among them. */
static struct error *add_frames(const struct reading *reading)
{
	struct python_store *store = reading->store;
	struct python_program *program = reading->python->program;
	struct module_walk walk = { &program->modules, store->tree, reading->snapshot };
	/* A module is known by its caller, so this goes inwards, and fills the room from its end.
	 */
	size_t room = 2 * store->calls.count, first = room;
	TRY(vec_reserve(&store->frames, room + 1));
	for (size_t i = store->calls.count; i--;) {
		const struct python_call *call = &store->calls.items[i];
		struct module_step step;
		TRY(module_walk_step(&walk, call->location.kind, call->argument, &step));
		if (step.location_id)
			store->frames.items[--first] =
				(struct python_frame){ step.location_id, call->anchor,
						       .runs_forward = call->location.kind !=
								       FUNCTION_METHOD };
		if (!step.hides_function)
			store->frames.items[--first] =
				(struct python_frame){ call->location.id, call->anchor,
						       .runs_forward =
							       call->location.is_checkpointing };
	}
	store->frames.count = room - first;
	memmove(store->frames.items, store->frames.items + first,
		store->frames.count * sizeof(*store->frames.items));
	module_walk_end(&walk);
	return report_unread_modules(store->tree->session, program, walk.lacks_a_call);
}

struct error *python_store_read(struct python_store *store, struct python_process *python,
				const struct snapshot *snapshot)
{
	store->frames.count = store->calls.count = store->excerpts.count = 0;
	store->is_cut = false;
	store->thread_name = NULL;
	if (!python->module_id)
		return NULL;
	if (!python->program)
		python->program =
			python_program_open(&store->programs, python->process, &python->runtime);
	TRY_ALLOC(python->program);
	struct python_heap *heap = &python->program->heap;
	heap->process = python->process;
	python_heap_catch_up(heap, snapshot->time);
	for (uint32_t i = 0; i < snapshot->excerpt_count; i++)
		TRY(vec_add(&store->excerpts, snapshot_excerpts(snapshot)[i]));
	vec_sort(&store->excerpts, by_address);

	struct reading reading = { store, python, snapshot };
	TRY(read_calls(&reading));
	TRY(add_frames(&reading));
	uint64_t outermost = store->calls.count
				     ? store->calls.items[store->calls.count - 1].argument.address
				     : 0;
	return thread_names_find(&python->program->threads, heap, snapshot, outermost,
				 &store->thread_name);
}
