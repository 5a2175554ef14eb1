/* Which forward stack a node is given, and when none. */
#include <fcntl.h>

#include "sampler/autograd/autograd_layout.h"
#include "sampler/autograd/forward_stacks.h"
#include "sampler/autograd/landmarks.h"
#include "tests/support/child.h"

static struct session session;
static struct stack_tree tree = { &session };
static struct forward_stacks stacks = { &tree };
static int64_t parent, first_child, second_child;

static void begin(void)
{
	enter_scratch_folder();
	assert_ok(writer_open("test.data", &session.writer));
	int64_t *const ids[] = { &parent, &first_child, &second_child };
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		int64_t location;
		assert_ok(stack_tree_label(&tree, ROLE_PYTHON, format("f%zu", i), &location));
		*ids[i] = parent;
		assert_ok(stack_tree_descend(&tree, location, ids[i]));
	}
}

static void end(void)
{
	forward_stacks_deinit(&stacks);
	stack_tree_deinit(&tree);
	session_deinit(&session);
	leave_scratch_folder();
}

TestSuite(autograd, .init = begin, .fini = end);

/* Of thread 1, in a product, with one Python frame. */
static void launch(uint32_t number, uint64_t next_node, uint64_t instruction, int64_t stack)
{
	struct {
		struct snapshot snapshot;
		struct snapshot_python_frame frame;
	} made = { { .python_frame_count = 1,
		     .autograd = { .next_node = next_node,
				   .thread = 1,
				   .launch = number,
				   .flags = AUTOGRAD_AFTER_NEW_NODE } },
		   { .code = 1, .instruction = instruction } };
	struct forward_stack forward = { .of_operator = (uint32_t)stack,
					 .operators = "linear mm " };
	assert_ok(forward_stacks_add(&stacks, &made.snapshot, forward, stack));
}

static int64_t origin(uint32_t thread, uint64_t node, const char *class)
{
	struct snapshot_autograd backward = { .node = node,
					      .node_thread = thread,
					      .flags = AUTOGRAD_HAS_NODE };
	return forward_stacks_find(&stacks, &backward, class);
}

Test(autograd, number_thread_and_class_must_all_agree)
{
	launch(1, 11, 1, first_child);
	assert_equal(origin(1, 10, "MmBackward0"), first_child);
	assert_equal(origin(1, 9, "MmBackward0"), 0);
	assert_equal(origin(1, 10 + AUTOGRAD_NODES, "MmBackward0"), 0);
	assert_equal(origin(1 + AUTOGRAD_THREADS, 10, "MmBackward0"), 0);
	assert_equal(origin(1, 10, "ViewBackward0"), 0);
	assert_equal(origin(1, 10, "CppNode<Mm>"), 0);
}

Test(autograd, a_node_without_a_launch_stands_under_what_its_neighbours_share)
{
	launch(1, 11, 1, first_child);
	launch(2, 13, 2, second_child);
	assert_equal(origin(1, 10, "MmBackward0"), first_child);
	assert_equal(origin(1, 11, "MmBackward0"), parent);
	assert_equal(origin(1, 12, "MmBackward0"), second_child);
	assert_equal(origin(1, 12, "ViewBackward0"), parent);
}

Test(autograd, but_not_across_a_loop_or_a_launch_that_was_not_seen)
{
	launch(1, 11, 2, first_child);
	launch(2, 13, 1, second_child);
	launch(4, 15, 2, first_child);
	assert_equal(origin(1, 11, "ViewBackward0"), 0);
	assert_equal(origin(1, 13, "ViewBackward0"), 0);
}

Test(autograd, a_class_is_named_after_its_operator)
{
	static const struct {
		const char *name, *class;
		bool is_made;
	} cases[] = {
		{ "native_layer_norm", "NativeLayerNormBackward0", true },
		{ "_softmax", "SoftmaxBackward0", true },
		{ "add__Tensor", "AddBackward0", true },
		{ "gelu_backward", "GeluBackwardBackward0", true },
		{ "copy_", "CopyBackwards", true },
		{ "mul__Tensor", "CopySlices", true },
		{ "mul_Tensor", "CopySlices", false },
		{ "addmm", "AddBackward0", false },
		{ "tanh", "TBackward0", false },
		{ "gelu", "GeluBackwardBackward0", false },
		{ "mm", "Backward", false },
		{ "mm", "", false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_assert_eq(
			operator_makes_class(cases[i].name, strlen(cases[i].name), cases[i].class),
			cases[i].is_made, "%s, %s", cases[i].name, cases[i].class);
}

Test(autograd, a_library_without_its_variables_is_refused)
{
	struct host_module library;
	struct autograd_layout layout;
	assert_ok(host_module_init(&library, open("/proc/self/exe", O_RDONLY | O_CLOEXEC)));
	struct error *error = autograd_layout_read(&library, &layout);
	assert_contains(error->message, "stripped of its symbols");
	error_free(error);
	host_module_deinit(&library);
}
