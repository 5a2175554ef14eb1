/* The ranking of findings, their remedies, and the one attribution of lines. */
#include <math.h>

#include "tests/system/blame_scene.h"

SYSTEM_SUITE(advice);

static const json_t *finding(const json_t *kernel, size_t rank, const char *kind)
{
	const json_t *advice = json_array_get(value_at(kernel, "advice"), rank);
	cr_assert(advice, "there is no finding %zu", rank);
	cr_assert_str_eq(text_at(advice, "kind"), kind);
	return advice;
}

static void assert_near(const json_t *object, const char *key, double expected)
{
	cr_assert(fabs(real_at(object, key) - expected) < 1e-3, "%s is %g and not %g", key,
		  real_at(object, key), expected);
}

static void unhidden_at(const json_t *instruction, const char *stall, int samples, int not_issued)
{
	stall_at(instruction, stall, samples);
	stall_at(instruction, format("%s_not_issued", stall), not_issued);
}

static const char *remedy_for(const char *kernel, const char *opcode, const char *stall,
			      const char *kind)
{
	stall_at(instruction_at(kernel, NULL, opcode), stall, 1000);
	return text_at(finding(scene_annotate(), 0, kind), "remedy");
}

static void put_hidden_load_and_barrier(int selected)
{
	unhidden_at(instruction_at("barrier", "shared-use", "FMUL"), "short_scoreboard", 600, 10);
	unhidden_at(instruction_at("barrier", "barrier-cause", "BAR"), "barrier", 200, 200);
	stall_at(instruction_at("barrier", NULL, NULL), "selected", selected);
	stall_at(instruction_at("barrier", NULL, NULL), "not_selected", 200 - selected);
}

Test(advice, a_wait_that_other_warps_hide_ranks_last_and_gets_no_remedy)
{
	scene_begin("sm_90");
	put_hidden_load_and_barrier(200);
	const json_t *kernel = scene_annotate();
	assert_near(finding(kernel, 0, "barrier_imbalance"), "speedup", 1.25);
	assert_near(finding(kernel, 1, "shared_memory"), "gain", 0.01);
	cr_assert_str_eq(text_at(finding(kernel, 1, "shared_memory"), "remedy"), "");
	const char *text = output_of("\"$GPUSAMPLE\" annotate --sass-limit 0");
	assert_contains(text, "Barrier imbalance  at most 1.25x for the kernel");
	assert_contains(text, "too little for a remedy");
	assert_lacks(text, "Shared memory in barrier");

	const json_t *findings =
		value_at(json_of(output_of("\"$GPUSAMPLE\" summary --json")), "findings");
	assert_equal(json_array_size(findings), 1);
	cr_assert_str_eq(text_at(json_array_get(findings, 0), "kind"), "kernel");
	assert_near(json_array_get(findings, 0), "share", 0.2);
	assert_contains(
		output_of("\"$GPUSAMPLE\"%s --sass-limit 0",
			  text_at(json_array_get(findings, 0), "command") + strlen("gpusample")),
		"Barrier imbalance");

	/* With so few `selected`, more cycles were idle than the samples say. */
	put_hidden_load_and_barrier(1);
	assert_near(finding(scene_annotate(), 1, "shared_memory"), "gain", 0.8 * 10 / 210);
}

Test(advice, a_step_gains_by_the_kernels_part_of_it)
{
	output_of("\"$GPUSAMPLE\" record --pc-interval 4096 -- \"$BUILD/tests/training\" steps=25");
	const json_t *all = json_of(output_of("\"$GPUSAMPLE\" annotate --json --brief")),
		     *summary = json_of(output_of("\"$GPUSAMPLE\" summary --json")), *large;
	cr_assert_str_eq(text_at(all, "gains_of"), "step");
	const json_t *kernel = json_array_get(value_at(all, "kernels"), 0);
	const json_t *advice = finding(kernel, 0, "memory_latency");
	double share = 0;
	size_t index;
	json_array_foreach(value_at(summary, "kernels"), index, large)
		share += strcmp(text_at(large, "name"), text_at(kernel, "name")) == 0
				 ? real_at(large, "share")
				 : 0;
	cr_assert(share > 0.1 && share < 0.9);
	/* A kernel's time a step comes from slices, which cut steps; gains are scaled to fit. */
	cr_assert_float_eq(real_at(advice, "step_gain"), share * real_at(advice, "gain"),
			   0.1 * share);
	assert_near(advice, "step_speedup", 1 / (1 - real_at(advice, "step_gain")));
	/* Memory's bandwidth may be used up, so a long wait for it is not all to be won. */
	const json_t *found;
	json_array_foreach(value_at(summary, "findings"), index, found)
		cr_assert(strcmp(text_at(found, "kind"), "kernel") != 0 ||
			  real_at(found, "share") < real_at(advice, "step_gain") / 2);
}

Test(advice, remedies_fit_the_loop_the_instruction_and_the_gpu)
{
	scene_begin("advice-80");
	const char *remedy = remedy_for("short_loop", "DFMA", "no_instructions", "control_flow");
	assert_contains(remedy, "#pragma unroll");
	assert_lacks(remedy, "instruction cache");
	assert_contains(remedy_for("short_loop", "DFMA", "long_scoreboard", "memory_latency"),
			"few loads are in flight");
	cr_assert_str_eq(remedy_for("short_loop", "DFMA", "math_pipe_throttle", "double_precision"),
			 "");
	assert_lacks(output_of("\"$GPUSAMPLE\" annotate --sass-limit 0"), "little");
	assert_contains(remedy_for("mixed", "LDG", "lg_throttle", "memory_throttle"), "float4");
	assert_lacks(remedy_for("wide", "LDG", "lg_throttle", "memory_throttle"), "float4");
	stall_at(instruction_at("mixed", NULL, "F2F"), "selected", 10);
	assert_contains(remedy_for("mixed", "DMUL", "math_pipe_throttle", "double_precision"),
			"literals without f");
	cr_assert_str_eq(remedy_for("matrices", "HMMA", "math_pipe_throttle", "tensor_throttle"),
			 "");
	assert_lacks(output_of("\"$GPUSAMPLE\" annotate --sass-limit 0"), "well-fed");

	scene_begin("sm_75");
	assert_contains(remedy_for("divides", "DMUL", "math_pipe_throttle", "double_precision"),
			"1/32 of the rate");
	assert_contains(remedy_for("spills", "LDL", "lg_throttle", "register_spills"),
			"as those of an array");
}

Test(advice, findings_and_loops_agree_with_the_evidence)
{
	scene_begin("advice-80");
	const json_t *load = instruction_at("nested_loops", NULL, "LDG"),
		     *use = instruction_at("nested_loops", NULL, "DADD");
	stall_at(instruction_at("nested_loops", NULL, "RET"), "wait", 2000);
	/* The largest place is in the outer loop, and the largest part in the inner one. */
	stall_at(instruction_at("nested_loops", NULL, "STG"), "no_instructions", 500);
	stall_at(load, "no_instructions", 400);
	stall_at(use, "no_instructions", 400);
	stall_at(use, "long_scoreboard", 700);
	stall_at(load, "lg_throttle", 600);
	const json_t *kernel = scene_annotate(), *loops = value_at(kernel, "loops");
	assert_equal(number_at(json_array_get(loops, 0), "samples"), 4600);
	assert_equal(number_at(json_array_get(loops, 0), "own_samples"), 2500);
	assert_contains(text_at(finding(kernel, 1, "control_flow"), "meaning"),
			format("a loop of %d instructions",
			       (int)number_at(json_array_get(loops, 1), "instructions")));
	const json_t *awaited = value_at(finding(kernel, 2, "memory_latency"), "places"),
		     *throttled = value_at(finding(kernel, 3, "memory_throttle"), "places");
	assert_contains(text_at(json_array_get(awaited, 0), "evidence"), "awaited at");
	cr_assert_str_eq(text_at(json_array_get(throttled, 0), "evidence"), "LDG");
}

Test(advice, remedies_are_in_the_kernels_language)
{
	static const struct {
		const char *kernel, *language, *for_spills, *for_loads;
	} cases[] = {
		{ "in_cuda", "cuda", "__launch_bounds__", "float4" },
		{ "julia_step_1", "julia", "maxregs", "wider" },
		{ "in_triton", "triton", "num_warps", "tl.multiple_of" },
		{ "tendencies_279_gpu", "openacc", "-gpu=", "Fortran" },
		{ "triton_poi_fused_add_0", "inductor", "max-autotune", "contiguous" },
		{ "in_library", "library", "", "contiguous" },
	};
	scene_begin("advice-80");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		stall_at(instruction_at(cases[i].kernel, NULL, "LDL"), "lg_throttle", 900);
		stall_at(instruction_at(cases[i].kernel, NULL, "LDG"), "lg_throttle", 800);
		stall_at(instruction_at(cases[i].kernel, NULL, "HADD2"), "math_pipe_throttle", 700);
		const json_t *kernel = scene_annotate();
		cr_assert_str_eq(text_at(kernel, "language"), cases[i].language);
		assert_contains(text_at(finding(kernel, 0, "register_spills"), "remedy"),
				cases[i].for_spills);
		assert_contains(text_at(finding(kernel, 1, "memory_throttle"), "remedy"),
				cases[i].for_loads);
		assert_lacks(text_at(finding(kernel, 2, "math_throttle"), "remedy"), "half2");
		const char *all = json_dumps(value_at(kernel, "advice"), 0);
		cr_assert(!i || !(strstr(all, "maxrregcount") || strstr(all, "nvcc")), "%s", all);
	}
}

Test(advice, the_stalls_and_instructions_of_hopper_and_blackwell_are_known)
{
	scene_begin("advice-90a");
	assert_contains(remedy_for("matrices", "HMMA", "math_pipe_throttle", "tensor_throttle"),
			"wgmma");
	cr_assert_str_eq(remedy_for("matrices", "HGMMA", "warpgroup_arrive", "tensor_throttle"),
			 "");
	/* Nsight Compute's name. */
	cr_assert_str_eq(remedy_for("matrices", "HGMMA", "gmma", "tensor_throttle"), "");

	static const char *const opcodes[] = { "UTCHMMA", "UTCIMMA", "UTCQMMA", "UTCOMMA", "STTM" };
	scene_begin("advice-100a");
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		stall_at(instruction_at("matrices", NULL, opcodes[i]), "math_pipe_throttle", 100);
	assert_equal(number_at(finding(scene_annotate(), 0, "tensor_throttle"), "samples"), 500);
	assert_lacks(output_of("\"$GPUSAMPLE\" annotate --all --sass-limit 0"), "    ?");
	/* nvdisasm's text is taken only if every opcode's name fits it. */
	assert_contains(
		output_of(
			"env PATH=\"${NVDISASM%%/*}:$PATH\" \"$GPUSAMPLE\" annotate --all --sass-limit 60"),
		"UTCOMMA gdesc[");
}

static void put_divisions(int in_routine, int on_line)
{
	stall_at(instruction_at("divides_twice", NULL, "RET"), "wait", in_routine);
	stall_at(instruction_at("divides_twice", "frequent-division", "CALL"), "selected", 400);
	stall_at(instruction_at("divides_twice", "frequent-division", "CALL"), "wait", on_line);
	stall_at(instruction_at("divides_twice", "rare-division", "CALL"), "selected", 100);
	stall_at(instruction_at("divides_twice", NULL, NULL), "wait", 3000);
	stall_at(instruction_at("divides_twice", NULL, "STG"), "wait", 50);
}

Test(advice, a_routine_counts_for_its_calling_line_in_advice_tables_and_diff)
{
	scene_begin("sm_90");
	put_divisions(6000, 4450);
	const json_t *kernel = scene_annotate(), *line;
	const json_t *place =
		json_array_get(value_at(finding(kernel, 0, "slow_division"), "places"), 0);
	const json_t *first = json_array_get(value_at(kernel, "lines"), 0);
	assert_equal(number_at(first, "line"), marked_line("frequent-division"));
	assert_equal(number_at(first, "blamed"), number_at(place, "samples"));
	cr_assert(json_is_true(value_at(first, "estimated")));
	int64_t sum = 0;
	size_t index;
	json_array_foreach(value_at(kernel, "lines"), index, line)
		sum += number_at(line, "samples");
	assert_equal(sum, 14000);
	assert_contains(output_of("\"$GPUSAMPLE\" annotate --sass-limit 0"),
			"0.4%    0.4%  in 1 other line");
	assert_contains(output_of("\"$GPUSAMPLE\" stats --by line"),
			"[no line] __cuda_sm20_div_s64");

	/* The fix leaves the line's own share as it was, and raises the shares of the others. */
	output_of("mv gpusample.data before.data");
	put_divisions(1, 1300);
	scene_import();
	const json_t *lines = value_at(
		json_array_get(
			value_at(json_of(output_of(
					 "\"$GPUSAMPLE\" diff before.data gpusample.data --json")),
				 "rows"),
			0),
		"lines");
	assert_equal(number_at(json_array_get(lines, 0), "line"), marked_line("frequent-division"));
	assert_near(json_array_get(lines, 0), "change",
		    (1701 - (double)number_at(first, "samples")) / 14000);
	json_array_foreach(lines, index, line)
		cr_assert(real_at(line, "change") < 0 && number_at(line, "line"));
}

Test(advice, few_samples_give_totals_and_the_brief_form_is_short)
{
	scene_begin("sm_90");
	stall_from(instruction_at("switches", NULL, NULL), "wait", 1);
	stall_from(instruction_at("straight", NULL, NULL), "long_scoreboard", 1);
	scene_import();
	const char *text = output_of("\"$GPUSAMPLE\" annotate --kernel straight --sass-limit 0");
	assert_contains(text, "times as often");
	assert_contains(text, "100.0%  long_scoreboard");
	assert_lacks(text, "OFFSET");
	assert_contains(output_of("\"$GPUSAMPLE\" annotate --kernel straight --all --sass-limit 0"),
			"OFFSET");

	stall_from(instruction_at("switches", NULL, NULL), "long_scoreboard", 10);
	scene_import();
	text = output_of("\"$GPUSAMPLE\" annotate --json --brief --kernel switches --sass-limit 0");
	cr_assert(strlen(text) < 6000, "%zu bytes", strlen(text));
	const json_t *kernel = json_array_get(value_at(json_of(text), "kernels"), 0), *line;
	int64_t sum = number_at(value_at(kernel, "remainder"), "blamed");
	cr_assert(sum > 0);
	size_t index;
	json_array_foreach(value_at(kernel, "lines"), index, line)
		sum += number_at(line, "blamed");
	assert_equal(sum, number_at(kernel, "samples"));
}
