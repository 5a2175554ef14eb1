/* CPython's table for debuggers, as it is and as later versions may change it. */
#include "sampler/python/python_offsets.h"

#include "tests/support/child.h"

/* From 3.15.1, with its version raised. Each line is a group. */
/* clang-format off */
static const uint64_t table[] = {
	0x7970677562656478, 0x031000f0, 0,
	346568, 912, 936,
	226240, 7272, 7264, 7336, 7352, 7400, 7592, 7576, 7584, 16, 7736, 0, 7752, 7744, 7944, 0,
	888, 0, 8, 16, 72, 80, 88, 96, 176, 184, 256, 32, 36, 40, 136, 288,
	0,
	88, 8, 0, 56, 80, 74, 64, 0,
	216, 112, 120, 128, 136, 68, 52, 96, 104, 208, 0,
	16, 8,
	424, 24, 88, 168, 32, 288,
	944, 888,
	40, 32, 16,
	40, 24, 16,  200, 24, 40, 32,  48, 32, 40,  24, 16,  32, 16, 24,
	40, 16, 32,
	64, 32, 16, 40, 56,
};
/* clang-format on */

enum {
	THREAD = 22,
	FRAME = 39,
	CODE = 47,
	OBJECT = 58,
	STRING = 900,
	WORDS = 1000
};

/* `_PyRuntime`, with a word inserted into the table. */
static struct error *read_with(size_t at, uint64_t word, uint64_t string_state,
			       struct python_runtime *ret)
{
	uint64_t words[WORDS] = { [STRING + 2] = strlen("<module>"), [STRING + 4] = string_state };
	memcpy(&words[STRING + 5], "<module>", sizeof("<module>"));
	memcpy(words, table, at * sizeof(*table));
	words[at] = word;
	memcpy(&words[at + 1], &table[at], sizeof(table) - at * sizeof(*table));
	return python_offsets_read(cursor_over(words, sizeof(words)), ret);
}

static void assert_right(const struct python_runtime *runtime)
{
	const struct python_layout *layout = &runtime->layout;
	const uint64_t found[] = { layout->first_interpreter,	layout->interpreter_next,
				   layout->interpreter_threads, layout->thread_end,
				   layout->thread_frame,	layout->thread_id,
				   layout->frame_previous,	layout->frame_code,
				   layout->frame_instruction,	layout->frame_locals,
				   layout->frame_owner,		layout->code_file,
				   layout->code_name,		layout->code_lines,
				   runtime->code_first_line,	runtime->code_first_traceable,
				   runtime->code_instructions,	layout->ascii_data };
	static const uint64_t expected[] = { 936, 7264, 7336, 888, 72,	176, 8,	  0,   56,
					     80,  74,	112,  128, 136, 68,  192, 208, 40 };
	for (size_t i = 0; i < ARRAY_SIZE(found); i++)
		assert_equal(found[i], expected[i]);
}

Test(python_offsets, new_members_and_groups_need_no_change)
{
	static const size_t places[] = { THREAD,     THREAD + 5,       FRAME, FRAME + 8, CODE + 10,
					 OBJECT + 2, ARRAY_SIZE(table) };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		struct python_runtime runtime;
		cr_assert_null(read_with(places[i], 48, 0xe7, &runtime));
		assert_right(&runtime);
		assert_equal(runtime.interpreter_modules, 7592);
		assert_equal(runtime.type_shared_keys, 888);
		assert_equal(runtime.tuple_items, 32);
	}
}

Test(python_offsets, a_new_member_among_those_of_frames_or_code_never_shifts_them)
{
	size_t refusals = 0;
	for (size_t at = FRAME; at < OBJECT; at++) {
		for (uint64_t word = 0; word < 256; word += 4) {
			struct python_runtime runtime;
			struct error *error = read_with(at, word, 0xe7, &runtime);
			if (error)
				assert_contains(
					error->message,
					"Python 3.16 lays out its objects in an unknown way");
			else
				assert_right(&runtime);
			refusals += error != NULL;
			error_free(error);
		}
	}
	cr_assert(refusals > 0);
}

Test(python_offsets, the_bits_of_a_string_are_found_or_refused)
{
	struct python_runtime runtime;
	cr_assert_null(read_with(THREAD, 0, 0x3903, &runtime));
	assert_equal(runtime.layout.string_state_shift, 8);
	struct error *error = read_with(THREAD, 0, 0x39 << 4, &runtime);
	cr_assert_not_null(error);
	error_free(error);
}
