/* Inductor's wrappers and the entries of its cache, in forms that the PyTorch of tests/full lacks.
 */
#include "symbolize/python/inductor_wrapper.h"
#include "tests/support/child.h"
#include "tests/support/inductor_samples.h"

static struct inductor_wrapper wrapper;

static void end(void)
{
	inductor_wrapper_deinit(&wrapper);
}

TestSuite(inductor, .fini = end);

static const char *operators_at(uint64_t line)
{
	const struct inductor_call *call = inductor_call_at(&wrapper, line);
	return call ? call->operators : "no call";
}

/* Of the innermost frame; 0 without one. */
static uint32_t model_line_at(uint64_t line)
{
	struct traceback_frame frame = { .line = 0 };
	const char *traceback = inductor_call_at(&wrapper, line)->traceback;
	while (traceback_next(&traceback, &frame))
		cr_assert_str_eq(frame.file, "/job/m.py");
	return frame.line;
}

static void read_samples(const char *preamble)
{
	assert_ok(inductor_read_wrapper(&wrapper, format("%s%s", preamble, SAMPLE_WRAPPER)));
	assert_ok(
		inductor_read_entry(&wrapper, cursor_over(SAMPLE_ENTRY, sizeof(SAMPLE_ENTRY) - 1)));
}

Test(inductor, a_comment_holds_up_to_its_call)
{
	read_samples("");
	cr_assert_str_eq(operators_at(2), "no call");
	cr_assert_str_eq(operators_at(6), "aten::add + prims::convert_element_type");
	cr_assert_str_eq(operators_at(7), "no call");
	cr_assert_str_eq(operators_at(9), "");
	cr_assert_str_eq(operators_at(11), "vllm::attention");
	cr_assert_str_eq(operators_at(13), "aten::mul");
}

Test(inductor, the_caches_entry_gives_the_models_lines)
{
	read_samples("");
	assert_equal(model_line_at(6), 20);
	assert_equal(model_line_at(9), 0);
	assert_equal(model_line_at(11), 20);
	assert_equal(model_line_at(13), 0);
	struct cursor key = inductor_entry_key(cursor_over(SAMPLE_ENTRY, 40));
	cr_assert(key.size == 4 && memcmp(key.data, "cabc", 4) == 0);
}

Test(inductor, a_block_of_autotuning_shifts_the_lines)
{
	read_samples("r\"\"\"\nCompile-time auto-tuning block: \n\n\n\n\n\n\n\n\"\"\"\n");
	assert_equal(model_line_at(10 + 6), 20);
	assert_equal(model_line_at(10 + 9), 0);
}

Test(inductor, a_long_list_of_operators_is_cut)
{
	char *list = "aten.add";
	for (int i = 0; i < 10; i++)
		list = format("%s, %s", list, list);
	assert_ok(inductor_read_wrapper(
		&wrapper, format(" # Source Nodes: [], Original ATen: [%s]\n k.run()", list)));
	cr_assert(ends_with(operators_at(2), "aten::add + ..."));
}
