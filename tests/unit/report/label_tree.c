/* The trees of modules and of ranges, and their table. */
#include "report/run/filter.h"
#include "report/tables/tree_stats.h"
#include "tests/support/child.h"

static struct profile profile;
static struct label_tree tree = { FRAME_MODULE };

static void end(void)
{
	label_tree_deinit(&tree);
	profile_deinit(&profile);
}

TestSuite(label_tree, .fini = end);

static const struct frame *label(enum frame_kind kind, const char *name)
{
	return profile_frame(&profile, kind, name, "", "", 0, false);
}

static const struct frame *module_in(const char *model, const char *name)
{
	return profile_frame(&profile, FRAME_MODULE, name, model, "", 0, false);
}

#define MODULE(...) module_in("Net", format(__VA_ARGS__))
#define BACKWARD label(FRAME_BACKWARD, "[backward] MmBackward0")
#define UNLINKED label(FRAME_UNLINKED_BACKWARD, "[unlinked backward] MmBackward0")
#define STACK(...)                                                                                 \
	({                                                                                         \
		const struct frame *frames[] = { __VA_ARGS__ };                                    \
		profile_path(&profile, frames, ARRAY_SIZE(frames));                                \
	})
#define ADD(value, ...)                                                                            \
	assert_ok(label_tree_add(&tree, STACK(__VA_ARGS__), (struct amount){ value }, 1))

static const struct label_node *node_in(const struct table *nodes, const char *root,
					const char *name)
{
	table_each(struct label_node, node, nodes) {
		if (strcmp(node->name, name) == 0 && strcmp(node->root->name, root) == 0)
			return node;
	}
	cr_assert_fail("no %s in %s", name, root);
	return NULL;
}

static const struct label_node *node(const char *name)
{
	return node_in(&tree.nodes, *name == '[' ? name : "Net", name);
}

static char *table_text(size_t limit, bool merges_layers)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	assert_ok(tree_stats_print(&(struct tree_table){ &tree, METRIC_TIME, merges_layers, limit },
				   out));
	fclose(out);
	char *kept = format("%s", text);
	free(text);
	return kept;
}

Test(label_tree, a_stack_counts_for_its_innermost_module_and_its_pass)
{
	const struct frame *root = MODULE("Net"), *layer = MODULE("layers.0 (Block)"),
			   *mlp = MODULE("layers.0.mlp (MLP)"),
			   *again = label(FRAME_RECOMPUTED, "[recomputed]");
	ADD(1, root, layer, mlp);
	ADD(2, root, layer, mlp, BACKWARD);
	ADD(4, root, layer, BACKWARD, again, layer, mlp);
	ADD(8, UNLINKED, again, layer, mlp);
	ADD(16, root, layer, BACKWARD, UNLINKED);
	ADD(32, root, UNLINKED);
	ADD(64, label(FRAME_PYTHON, "loss"), BACKWARD);
	ADD(128, label(FRAME_MARKER, "[unattributed]"));
	assert_ok(label_tree_finish(&tree));
	assert_equal(node("layers.0.mlp")->own.forward.value, 1);
	assert_equal(node("layers.0.mlp")->own.backward.value, 2 + 4 + 8);
	assert_equal(node("layers.0.mlp")->own.recomputed.value, 4 + 8);
	assert_equal(node("layers.0")->own.backward.value, 16);
	assert_equal(node("layers")->total.all.value, 31);
	assert_equal(node("Net")->total.all.value, 31);
	assert_equal(node("[unlinked backward]")->own.backward.value, 32);
	assert_equal(node(OUTSIDE_MODULES)->own.backward.value, 64);
	assert_equal(node("[unattributed]")->own.all.value, 128);
	cr_assert_str_eq(node("layers.0")->class_name, "Block");
	cr_assert_str_eq(node("layers")->class_name, "");
}

Test(label_tree, models_with_the_same_paths_stay_apart)
{
	ADD(1, MODULE("head (Linear)"));
	ADD(2, module_in("Net #2", "Net #2"), module_in("Net #2", "head (Linear)"));
	ADD(4, module_in("teacher (Net)", "teacher (Net)"));
	assert_ok(label_tree_finish(&tree));
	assert_equal(node_in(&tree.merged, "Net", "head")->own.all.value, 1);
	assert_equal(node_in(&tree.merged, "Net #2", "head")->own.all.value, 2);
	cr_assert_str_eq(node_in(&tree.nodes, "Net #2", "Net #2")->class_name, "Net");
	cr_assert_str_eq(node_in(&tree.nodes, "teacher", "teacher")->class_name, "Net");
}

static void add_layers(struct amount odd_one)
{
	for (int i = 0; i < 32; i++) {
		const struct frame *layer = MODULE("layers.%d (Block)", i);
		ADD(100, layer, MODULE("layers.%d.fc1 (Linear)", i));
		assert_ok(label_tree_add(&tree, STACK(layer, MODULE("layers.%d.fc2 (Linear)", i)),
					 i == 17 ? odd_one : (struct amount){ 100 }, 1));
	}
	ADD(50, MODULE("head (Linear)"));
	ADD(1, label(FRAME_PYTHON, "step"));
	assert_ok(label_tree_finish(&tree));
}

Test(label_tree, a_slow_layer_stands_out_and_a_short_table_adds_up)
{
	add_layers((struct amount){ 400 });
	cr_assert_str_eq(
		table_text(6, false),
		"   TOTAL  FORWARD BACKWARD    SELF       TIME  MODULE\n"
		"  100.0%   100.0%        0       0    6.75 us  Net\n"
		"   99.2%    99.2%        0       0    6.70 us   layers\n"
		"    7.4%     7.4%        0       0     500 ns    layers.17 (Block)  <- 2.5 times its siblings\n"
		"    5.9%     5.9%        0    5.9%     400 ns     layers.17.fc2 (Linear)  <- 4.0 times its siblings\n"
		"    1.5%     1.5%        0    1.5%     100 ns     layers.17.fc1 (Linear)\n"
		"   91.8%    91.8%        0            6.20 us    (31 more)\n"
		"    0.7%     0.7%        0    0.7%      50 ns   head (Linear)\n"
		"    0.0%     0.0%        0    0.0%       1 ns  [outside modules]\n"
		"... and 93 more; gpusample stats -n 0 shows all.\n");
	const char *merged = table_text(0, true);
	assert_contains(merged, "layers.*.fc2 (Linear) x32  <- layers.17.fc2: 4.0 times");
	assert_contains(merged, "layers.*.fc1 (Linear) x32\n");
}

Test(label_tree, a_layer_within_the_noise_is_not_called_slow)
{
	add_layers((struct amount){ 400, 150 * 150, true });
	assert_lacks(table_text(0, false), "<-");
	assert_contains(table_text(0, false), "~5.9%");
}

Test(label_tree, nor_is_one_whose_two_passes_may_err_together)
{
	const struct frame *odd_one = MODULE("layers.17.fc2 (Linear)");
	struct amount half = { 200, 60 * 60, true };
	assert_ok(label_tree_add(&tree, STACK(odd_one, BACKWARD), half, 1));
	add_layers(half);
	assert_lacks(table_text(0, false), "<-");
}

Test(label_tree, ranges_nest_as_on_the_stack)
{
	tree.kind = FRAME_RANGE;
	const struct frame *load = label(FRAME_RANGE, "load");
	ADD(1, label(FRAME_RANGE, "step 1"), load);
	ADD(2, label(FRAME_RANGE, "step 2"), MODULE("Net"), load);
	ADD(4, load);
	ADD(8, MODULE("Net"));
	assert_ok(label_tree_finish(&tree));
	assert_equal(node_in(&tree.nodes, "step 2", "load")->own.all.value, 2);
	assert_equal(node_in(&tree.merged, "step *", "load")->own.all.value, 3);
	assert_equal(node_in(&tree.nodes, "load", "load")->own.all.value, 4);
	assert_equal(node(OUTSIDE_RANGES)->own.all.value, 8);
}

Test(label_tree, any_name_keeps_the_total)
{
	char dots[5000] = "";
	memset(dots, '.', sizeof(dots) - 1);
	const char *names[] = { "", "(", " ()", "a (", ".", "a..b (C) (D)", OUTSIDE_MODULES, dots };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		ADD(1, module_in("Net", names[i]));
		ADD(1, module_in(names[i], names[i]));
	}
	ADD(1, label(FRAME_PYTHON, "step"));
	assert_ok(label_tree_finish(&tree));
	uint64_t total = 0;
	table_each(struct label_node, one, &tree.merged)
		total += one->parent ? 0 : one->total.all.value;
	assert_equal(total, 2 * ARRAY_SIZE(names) + 1);
	assert_contains(table_text(0, false), "a..b (C) (D)\n");
}

static bool is_under(const char *pattern, const struct frame *frame)
{
	CLEANUP(filter_deinit) struct filter filter = { 0 };
	assert_ok(filter_set(&filter, "under", pattern));
	return filter_admits(&filter, NULL, STACK(frame));
}

Test(label_tree, under_matches_a_path_its_containers_and_its_class)
{
	const struct frame *mlp = MODULE("layers.2.mlp (MLP)");
	cr_assert(is_under("^layers.2.mlp$", mlp) && is_under("layers.*.mlp", mlp));
	cr_assert(is_under("^layers$", mlp) && is_under("layers.2$", mlp) && is_under("MLP", mlp));
	cr_assert(!is_under("layers.2$", MODULE("layers.20.mlp (MLP)")));
}
