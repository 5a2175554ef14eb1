/* The step and the findings of real PyTorch, whose kernels' names say nothing. */
#include <math.h>

#include "tests/system/harness.h"

SYSTEM_SUITE(steps);

Test(steps, the_optimizer_the_loader_and_a_read_back_are_known_by_their_stacks)
{
	require_root();
	struct outcome outcome = expect_status(
		run("\"$GPUSAMPLE\" record --pc-sampling off -- \"$PYTORCH_ENV/bin/python\" "
		    "\"$TRAINING/accumulate.py\" \"$BUILD/tests/liboperators.so\""),
		0);
	const char *text = output_of("\"$GPUSAMPLE\" summary --json");
	const json_t *step = value_at(json_of(text), "step");
	/* A busy machine may turn the first steps into a warm-up, and change the pace of the rest.
	 */
	assert_equal(number_at(step, "count") + number_at(step, "warm_up_steps") +
			     number_at(step, "compiling_steps"),
		     23);
	double truth = real_at(json_of(outcome.output), "step_ms");
	cr_assert(number_at(step, "count") < 23 || fabs(real_at(step, "ms") / truth - 1) < 0.02,
		  "%g, not %g", real_at(step, "ms"), truth);
	cr_assert(json_is_true(value_at(step, "is_optimizers")));
	assert_contains(text, "blocked in Sentences.__getitem__ (accumulate.py:");
	assert_contains(text, "in the data loader");
	assert_contains(text, "as .item() does");
}
