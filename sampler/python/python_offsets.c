#include "sampler/python/python_offsets.h"

/* From each version's headers. */
/* clang-format off */
static const struct python_runtime versions[] = {
	{ 10, .layout = {
		.first_interpreter = 32, .interpreter_threads = 8,
		.thread_size = 184, .thread_next = 8, .thread_id = 176, .thread_frame = 24, .thread_c_frame = 48,
		.frame_size = 360, .frame_previous = 24, .frame_code = 32, .frame_instruction = 96, .frame_locals = 352,
		.code_size = 128, .code_name = 112, .code_file = 104, .code_lines = 120, .code_argument_count = 16,
		.header_size = 16, .ascii_data = 48, .unicode_data = 72, .string_state_shift = 2 },
	  .c_frame_previous = 8, .code_first_line = 40,
	  .interpreter_modules = 856, .frame_globals = 48, .code_local_names = 72, .tuple_items = 24, .runtime_gil = 320 },
	{ 11, .layout = {
		.first_interpreter = 40, .interpreter_threads = 16,
		.thread_size = 160, .thread_next = 8, .thread_id = 152, .thread_c_frame = 56, .c_frame_frame = 8,
		.frame_size = 80, .frame_previous = 48, .frame_code = 32, .frame_instruction = 56, .frame_owner = 69, .frame_locals = 72,
		.code_size = 176, .code_name = 128, .code_file = 112, .code_lines = 136, .code_argument_count = 56,
		.header_size = 16, .ascii_data = 48, .unicode_data = 72, .string_state_shift = 2 },
	  .c_frame_previous = 16, .code_first_line = 72, .code_first_traceable = 168, .code_instructions = 184,
	  .interpreter_modules = 888, .frame_globals = 8, .code_local_names = 96, .tuple_items = 24, .type_shared_keys = 872, .runtime_gil = 320 },
	{ 12, .layout = {
		.first_interpreter = 40, .interpreter_threads = 72,
		.thread_size = 144, .thread_next = 8, .thread_id = 136, .thread_c_frame = 56,
		.frame_size = 80, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_locals = 72,
		.code_size = 184, .code_name = 128, .code_file = 112, .code_lines = 136, .code_argument_count = 52,
		.header_size = 16, .ascii_data = 40, .unicode_data = 56, .string_state_shift = 2 },
	  .code_first_line = 68, .code_first_traceable = 176, .code_instructions = 192,
	  .interpreter_modules = 944, .frame_globals = 24, .code_local_names = 96, .tuple_items = 24, .type_shared_keys = 880, .interpreter_gil = 384 },
};
/* clang-format on */

const struct python_runtime *python_offsets_of_version(unsigned minor_version)
{
	size_t index = minor_version - versions[0].minor_version;
	return index < ARRAY_SIZE(versions) ? &versions[index] : NULL;
}

/*
 * From 3.13, _PyRuntime starts with _Py_DebugOffsets (pycore_debug_offsets.h): for each of many
 * structures its size, and then the offsets of some members. Nothing says where such a group
 * begins, and each version has added groups and members. So a group is sought, behind the last one,
 * by how its numbers relate. If those relations change, it is not found, and no offset is guessed.
 */
enum {
	TABLE_WORDS = 512,
	LONGEST_GROUP = 16,
	/* The walk copies these in one piece. */
	LARGEST_FRAME = 512,
	LARGEST_STRUCTURE = 4096,
};

/* Sets the members of `ret` that come from a group, if `words` start with that group. */
typedef bool group_reader(const uint64_t *words, struct python_runtime *ret);

/* Whether these are different offsets in a structure of `size` bytes. */
static bool are_members(const uint64_t *offsets, size_t count, uint64_t size, uint64_t alignment)
{
	for (size_t i = 0; i < count; i++) {
		if (offsets[i] >= size || offsets[i] % alignment)
			return false;
		for (size_t other = 0; other < i; other++) {
			if (offsets[other] == offsets[i])
				return false;
		}
	}
	return true;
}

/* The end of the interpreter's group: imports.modules, sysdict, builtins, ceval.gil. */
static bool read_modules(const uint64_t *words, struct python_runtime *ret)
{
	ret->interpreter_modules = (uint16_t)words[0];
	ret->interpreter_gil = (uint16_t)words[3];
	return words[0] && words[2] == words[1] + 8 && are_members(words, 3, UINT16_MAX, 8);
}

static bool read_thread(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		SIZE,
		PREVIOUS,
		NEXT,
		INTERPRETER,
		FRAME
	};
	ret->layout.thread_end = (uint16_t)words[SIZE];
	ret->layout.thread_next = (uint16_t)words[NEXT];
	ret->layout.thread_frame = (uint16_t)words[FRAME];
	return words[SIZE] <= LARGEST_STRUCTURE && words[PREVIOUS] == 0 && words[NEXT] == 8 &&
	       words[INTERPRETER] == 16 && are_members(&words[PREVIOUS], 4, words[SIZE], 8);
}

/* Later in the thread's group. */
static bool read_thread_id(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		ID,
		NATIVE_ID,
		DATA_STACK,
		STATUS
	};
	struct python_layout *layout = &ret->layout;
	layout->thread_id = (uint16_t)words[ID];
	layout->thread_size = layout->thread_id + 8;
	return are_members(words, 3, layout->thread_end, 8) && words[ID] > layout->thread_frame &&
	       words[NATIVE_ID] == words[ID] + 8 && words[DATA_STACK] > words[NATIVE_ID] &&
	       words[STATUS] < layout->thread_frame;
}

static bool has_bytecode_copies(const struct python_runtime *runtime)
{
	return runtime->layout.header_size > 16 && runtime->minor_version >= 14;
}

static bool read_frame(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		SIZE,
		PREVIOUS,
		CODE,
		INSTRUCTION,
		LOCALS,
		OWNER,
		STACK_POINTER,
		BYTECODE_COPY
	};
	struct python_layout *layout = &ret->layout;
	layout->frame_size = (uint16_t)words[SIZE];
	layout->frame_previous = (uint16_t)words[PREVIOUS];
	layout->frame_code = (uint16_t)words[CODE];
	layout->frame_instruction = (uint16_t)words[INSTRUCTION];
	layout->frame_locals = (uint16_t)words[LOCALS];
	layout->frame_owner = (uint16_t)words[OWNER];
	layout->frame_bytecode_copy = has_bytecode_copies(ret) ? (uint16_t)words[BYTECODE_COPY] : 0;
	/* The owner is a byte that follows two others, just before the locals. */
	return words[SIZE] <= LARGEST_FRAME && words[LOCALS] + 8 == words[SIZE] &&
	       are_members(&words[PREVIOUS], 4, words[SIZE], 8) && words[OWNER] % 4 == 2 &&
	       words[LOCALS] - words[OWNER] < 8 &&
	       (!has_bytecode_copies(ret) || (words[BYTECODE_COPY] > words[STACK_POINTER] &&
					      words[BYTECODE_COPY] + 4 <= words[OWNER]));
}

static bool read_code(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		SIZE,
		FILE_NAME,
		NAME,
		QUALIFIED_NAME,
		LINES,
		FIRST_LINE,
		ARGUMENT_COUNT,
		LOCAL_NAMES,
		LOCAL_KINDS,
		INSTRUCTIONS,
		BYTECODE_COPIES
	};
	struct python_layout *layout = &ret->layout;
	layout->code_size = ret->code_instructions = (uint16_t)words[INSTRUCTIONS];
	layout->code_file = (uint16_t)words[FILE_NAME];
	layout->code_name = (uint16_t)words[QUALIFIED_NAME];
	layout->code_lines = (uint16_t)words[LINES];
	layout->code_argument_count = (uint16_t)words[ARGUMENT_COUNT];
	layout->code_bytecode_copies = has_bytecode_copies(ret) ? layout->code_size - 8 : 0;
	ret->code_first_line = (uint16_t)words[FIRST_LINE];
	ret->code_local_names = (uint16_t)words[LOCAL_NAMES];
	/* The table lacks this one. It has always come before co_extra, at the end. */
	ret->code_first_traceable = (layout->code_bytecode_copies ?: layout->code_size) - 16;
	return words[SIZE] <= LARGEST_STRUCTURE && words[INSTRUCTIONS] + 8 == words[SIZE] &&
	       are_members(&words[FILE_NAME], 9, words[SIZE], 4) &&
	       words[NAME] == words[FILE_NAME] + 8 && words[QUALIFIED_NAME] == words[NAME] + 8 &&
	       words[LINES] == words[QUALIFIED_NAME] + 8 &&
	       words[ARGUMENT_COUNT] < words[FIRST_LINE] &&
	       words[LOCAL_KINDS] == words[LOCAL_NAMES] + 8 &&
	       (!has_bytecode_copies(ret) ||
		words[BYTECODE_COPIES] == layout->code_bytecode_copies);
}

static bool read_object(const uint64_t *words, struct python_runtime *ret)
{
	return words[0] == ret->layout.header_size && words[1] == PYTHON_OBJECT_TYPE(&ret->layout);
}

/* From 3.15: the size of a heap type, and ht_cached_keys, which is near its end. */
static bool read_heap_type(const uint64_t *words, struct python_runtime *ret)
{
	if (ret->minor_version < 15) {
		ret->type_shared_keys = ret->layout.header_size + 864;
		return true;
	}
	ret->type_shared_keys = (uint16_t)words[1];
	return words[1] >= 864 && words[1] < words[0] && words[0] <= LARGEST_STRUCTURE;
}

static bool read_tuple(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		SIZE,
		ITEMS,
		LENGTH
	};
	ret->tuple_items = (uint16_t)words[ITEMS];
	return words[LENGTH] == PYTHON_OBJECT_LENGTH(&ret->layout) &&
	       words[ITEMS] > words[LENGTH] && words[ITEMS] + 8 == words[SIZE] &&
	       words[SIZE] <= LARGEST_STRUCTURE;
}

/* The groups of bytes and of strings. */
static bool read_strings(const uint64_t *words, struct python_runtime *ret)
{
	enum {
		BYTES_SIZE,
		BYTES_LENGTH,
		BYTES_DATA,
		SIZE,
		STATE,
		LENGTH,
		ASCII_SIZE
	};
	struct python_layout *layout = &ret->layout;
	layout->ascii_data = (uint16_t)words[ASCII_SIZE];
	layout->unicode_data = layout->ascii_data + 16;
	return words[BYTES_LENGTH] == PYTHON_OBJECT_LENGTH(layout) &&
	       words[BYTES_DATA] == PYTHON_BYTES_DATA(layout) &&
	       words[STATE] == PYTHON_STRING_STATE(layout) &&
	       words[LENGTH] == PYTHON_OBJECT_LENGTH(layout) &&
	       words[ASCII_SIZE] == words[STATE] + 8 && words[SIZE] == layout->unicode_data + 8U;
}

/* The table says nothing of the bits in a string's state, but _PyRuntime holds strings too. */
static bool find_string_state(struct cursor runtime, struct python_layout *layout)
{
	enum {
		COMPACT_ASCII = 0x19
	};
	static const char text[] = "<module>";
	const uint8_t *found = memmem(runtime.data, runtime.size, text, sizeof(text));
	if (!found)
		return false;
	uint64_t string = (uint64_t)(found - runtime.data) - layout->ascii_data;
	uint64_t state = cursor_uint_at(&runtime, string + PYTHON_STRING_STATE(layout), 4);
	if (cursor_uint_at(&runtime, string + PYTHON_OBJECT_LENGTH(layout), 8) != strlen(text))
		return false;
	/* Before them come two bits, or a byte, that say whether it is interned. */
	layout->string_state_shift = (state >> 2 & 0x1f) == COMPACT_ASCII ? 2 : 8;
	return (state >> layout->string_state_shift & 0x1f) == COMPACT_ASCII;
}

struct error *python_offsets_read(struct cursor runtime, struct python_runtime *ret)
{
	/* This start has been the same in every version. */
	struct {
		char cookie[8];
		uint64_t version, is_free_threaded;
		uint64_t runtime_size, finalizing, first_interpreter;
		uint64_t interpreter_size, interpreter_id, interpreter_next, interpreter_threads;
		uint64_t rest[TABLE_WORDS + LONGEST_GROUP];
	} table;
	if (!cursor_read(&runtime, &table, sizeof(table)) ||
	    memcmp(table.cookie, "xdebugpy", sizeof(table.cookie)) != 0)
		return error_new("it lacks Python's table for debuggers");
	*ret = (struct python_runtime){
		.minor_version = table.version >> 16 & 0xff,
		.layout = { .first_interpreter = table.first_interpreter,
			    .interpreter_next = (uint16_t)table.interpreter_next,
			    .interpreter_threads = (uint16_t)table.interpreter_threads,
			    .header_size = table.is_free_threaded ? 32 : 16 },
		/* The table lacks it. What is found there is checked to be a dict. */
		.frame_globals = 24,
	};
	bool is_known =
		ret->minor_version >= 13 && table.is_free_threaded <= 1 &&
		are_members(&table.finalizing, 2, table.runtime_size, 8) &&
		are_members(&table.interpreter_id, 3, MIN(table.interpreter_size, UINT16_MAX), 8);
	static const struct {
		group_reader *read;
		size_t length; /* the least that it has had */
	} groups[] = { { read_modules, 3 },   { read_thread, 5 }, { read_thread_id, 4 },
		       { read_frame, 6 },     { read_code, 10 },  { read_object, 2 },
		       { read_heap_type, 0 }, { read_tuple, 3 },  { read_strings, 7 } };
	for (size_t i = 0, at = 0; is_known && i < ARRAY_SIZE(groups); at += groups[i++].length) {
		while (at < TABLE_WORDS && !groups[i].read(&table.rest[at], ret))
			at++;
		is_known = at < TABLE_WORDS;
	}
	if (!is_known || !find_string_state(runtime, &ret->layout))
		return error_new("Python 3.%u lays out its objects in an unknown way",
				 ret->minor_version);
	return NULL;
}
