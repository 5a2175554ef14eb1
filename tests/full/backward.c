/* Real PyTorch's backward stands under the modules that made its nodes. */
#include <fnmatch.h>
#include <math.h>

#include "tests/system/harness.h"

#define PYTHON "\"$PYTORCH_ENV/bin/python\""
#define TRAINING                                                                                   \
	"\"$MODELS/train.py\" plain --layers 4 --slow --checkpoint plain --vary --accumulate 2"

SYSTEM_SUITE(backward);

/* Of the truth's `key`, for the sites whose label is "PHASE Plain/" and then `path`. */
static double true_part(const json_t *truth, const char *phase, const char *path,
			bool with_children, const char *key)
{
	const char *label = format("%s Plain/%s", phase, path);
	double total = 0;
	size_t index;
	json_t *row;
	json_array_foreach(value_at(truth, "sites"), index, row) {
		const char *site = text_at(row, "site");
		if (with_children ? starts_with(site, label) : strcmp(site, label) == 0)
			total += (double)number_at(row, key);
	}
	return total;
}

static const char *path_of(const json_t *row)
{
	return json_is_null(value_at(row, "parent")) ? "" : text_at(row, "name");
}

/* Steps that skip different layers have the same nodes, so a match across steps would fail this. */
Test(backward, with_every_stack_no_launch_stands_under_a_wrong_module)
{
	require_root();
	struct outcome outcome = expect_status(
		run("\"$GPUSAMPLE\" record --stacks all -- " PYTHON " " TRAINING " --steps 12"), 0);
	assert_no_warning_of_stacks(outcome);
	json_t *truth = read_truth(), *row;
	assert_launches_match(truth);
	size_t index, layers = 0;
	json_t *rows = stats_rows("--by module --metric launches");
	double linked = 0, unlinked = 0;
	json_array_foreach(rows, index, row) {
		double backward = real_at(row, "backward"), recomputed = real_at(row, "recomputed");
		*(strcmp(text_at(row, "name"), "[unlinked backward]") ? &linked : &unlinked) +=
			backward;
		if (*text_at(row, "name") == '[')
			continue;
		const char *path = path_of(row);
		layers += fnmatch("layers.?", path, 0) == 0;
		cr_assert_eq(real_at(row, "forward"),
			     true_part(truth, "forward", path, false, "launches"), "%s", path);
		cr_assert_eq(recomputed, true_part(truth, "recomputed", path, false, "launches"),
			     "%s", path);
		/* A view's node may stand under a parent of its module, or nowhere. */
		double true_backward = true_part(truth, "backward", path, true, "launches") +
				       true_part(truth, "recomputed", path, true, "launches");
		cr_assert_leq(real_at(row, "total_backward"), true_backward, "%s", path);
		cr_assert_geq(real_at(row, "total_backward"), 0.9 * true_backward, "%s", path);
	}
	assert_equal(layers, 4);
	cr_assert_lt(unlinked, 0.03 * linked);
	assert_equal(counter("unlinked_backward_stacks"), (int64_t)unlinked);

	const char *lines = folded("--metric launches");
	static const char *const stacks[] = {
		";layers.3.mlp.up \\(Linear\\);.*Linear.forward [^;]*;\\[backward\\] AddmmBackward0;.*aten::mm;",
		";layers.3.mlp.up \\(Linear\\);.*;\\[backward\\] AccumulateGrad;",
		";layers.3.mlp \\(Mlp\\);.*Function.apply [^;]*;\\[backward\\] HalveBackward;.*;Halve.backward ",
		";layers.3.mlp \\(Mlp\\);\\[backward\\] SliceBackward0;",
		";\\[backward\\] CheckpointFunctionBackward;.*;\\[recomputed\\];.*layers.0.norm \\(LayerNorm\\);",
		";CheckpointFunction.backward .*;layers.0.norm \\(LayerNorm\\);.*;\\[backward\\] NativeLayerNormBackward0;",
		";layers.1.mlp.down .*;\\[backward\\] AddmmBackward0;.*;\\[recomputed\\];.*layers.1.norm \\(LayerNorm\\);",
	};
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
		cr_assert_gt(matching_total(lines, stacks[i]), 0, "%s", stacks[i]);
}

Test(backward, a_hook_is_no_recomputation_and_a_launch_needs_no_lock_of_the_loader)
{
	require_root();
	output_of("\"$GPUSAMPLE\" record --stacks all -- " PYTHON " \"$MODELS/hooked.py\"");
	const char *lines = folded("--metric launches");
	cr_assert_gt(matching_total(lines, ";\\[backward\\] AddmmBackward0;.*;Hooked;Hooked.keep "),
		     0);
	assert_lacks(lines, "[recomputed]");
	cr_assert_gt(matching_total(lines, ";step_beside_loader .*;\\[backward\\] AddmmBackward0;"),
		     0);
}

/* The margins are for a short recording on a loaded machine. make accuracy-modules has the real
 * ones. */
Test(backward, so_it_does_with_drawn_stacks_after_an_attach_without_ebpf)
{
	setenv("WORKLOAD", format("%s/bin/python", getenv("PYTORCH_ENV")), true);
	struct child training = start_workload(TRAINING);
	output_of("\"$GPUSAMPLE\" record -p %d -d 5s --no-bpf --overhead 1.5", training.pid);
	stop_workload(&training);
	json_t *truth = read_truth(), *row;
	cr_assert_gt(query("SELECT sum(launches) FROM cell_sum WHERE NOT stack_id"), 0);
	double whole = (double)true_total(truth, NULL, "time_ns"), linked = 0, unlinked = 0;
	size_t index, layers = 0;
	json_t *rows = stats_rows("--by module");
	json_array_foreach(rows, index, row) {
		const char *name = text_at(row, "name");
		*(strcmp(name, "[unlinked backward]") ? &linked : &unlinked) +=
			real_at(row, "backward");
		if (fnmatch("layers.?", name, 0) != 0)
			continue;
		layers++;
		double true_backward = true_part(truth, "backward", name, true, "time_ns") +
				       true_part(truth, "recomputed", name, true, "time_ns");
		cr_assert_lt(fabs(real_at(row, "total_backward") - true_backward), 0.1 * whole,
			     "%s", name);
	}
	assert_equal(layers, 4);
	cr_assert_lt(unlinked, 0.1 * linked);
}

/* Not its verdict: on a loaded machine, the step before the attach is over 5% of so few. */
Test(backward, and_the_hardware_check_finds_so)
{
	require_root();
	run("env STAND_IN=modules_on_cpu.py REAL_PYTHON=" PYTHON
	    " \"$BUILD/check-gpu/gpusample-check-gpu\""
	    " --reuse \"$BUILD/tests/checked\" --python \"$STAND_INS/python.sh\" -o results modules");
	json_t *steps = value_at(json_of(read_text("results/result.json")), "steps");
	json_t *step = json_array_get(steps, json_array_size(steps) - 1);
	const char *answer = text_at(step, "answer");
	assert_contains(answer, "times as long");
	assert_lacks(answer, "ranks above");
	json_t *figures = value_at(step, "figures");
	cr_assert(real_at(figures, "wide_layer_ratio") > 2 &&
			  real_at(figures, "linked_percent") > 80 &&
			  real_at(figures, "operator_percent") > 90,
		  "%s", answer);
}
