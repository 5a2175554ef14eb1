/* The operators of real PyTorch, and the model's lines behind the kernels of torch.compile. */
#include "tests/system/harness.h"

SYSTEM_SUITE(operators);

enum {
	STEPS = 3
};

Test(operators, every_dispatch_function_gives_its_operators_name)
{
	output_of("env PYTHONPATH=\"$CHECKOUT/tests/bench\" python3 \"$SCENES/operator_names.py\" "
		  "\"$PYTORCH_ENV\"/lib/python3.12/site-packages/torchgen/packaged/ATen/native/"
		  "native_functions.yaml gpusample.data");
	const char *lines = folded("--metric launches");
	cr_assert(folded_total(lines, "") > 3000);
	assert_equal(matching_total(lines, "^(aten::[^;]+);\\1;at::_ops::"),
		     folded_total(lines, ""));
}

static int64_t launches_of(const char *lines, const char *marked_line, const char *operators)
{
	long line =
		strtol(output_of("grep -n '%s$' \"$SCENES/compiled.py\"", marked_line), NULL, 10);
	return matching_total(
		lines, format("[a-z2-7]{52}\\.py:[0-9]+\\);forward \\(compiled\\.py:%ld\\);%s",
			      line, operators));
}

Test(operators, fused_and_captured_kernels_lead_to_the_model)
{
	output_of("env TORCHINDUCTOR_CACHE_DIR=$PWD/cache \"$GPUSAMPLE\" record --stacks all "
		  "--no-sources -F 0 -- \"$PYTORCH_ENV/bin/python\" \"$SCENES/compiled.py\"");
	const char *lines = folded("--metric launches");
	assert_equal(launches_of(lines, "# the fused kernel", "aten::sin \\+ aten::mul;"), STEPS);
	assert_equal(launches_of(lines, "# the library.s kernel", "launch_addmm "), STEPS);
	/* Backward: the gradients of that line, and of the bias. */
	assert_equal(launches_of(lines, "# the fused kernel", "aten::mul \\+ aten::cos;"), STEPS);
	assert_equal(launches_of(lines, "# the library.s kernel", "aten::sum;"), STEPS);

	assert_equal(matching_total(lines, ";aten::softmax;.*;aten::_softmax;.*;launch_softmax "),
		     STEPS);
	assert_equal(matching_total(lines, "aten::_softmax;.*aten::_softmax;"), 0);
	assert_contains(output_of("\"$GPUSAMPLE\" stats --by operator --under '^aten::softmax$'"),
			"   aten::_softmax\n");

	const json_t *slower = json_array_get(stats_rows("--by module --under 'captured at'"), 0);
	cr_assert_str_eq(text_at(slower, "name"), "1");
	cr_assert_str_eq(text_at(slower, "class"), "Captured");
	assert_equal(number_at(slower, "forward"), STEPS * 300000);
	assert_equal(matching_total(lines, ";.captured at.;.*;0 \\(Captured\\);"), STEPS);
}
