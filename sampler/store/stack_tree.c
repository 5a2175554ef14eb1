#include "sampler/store/stack_tree.h"

#include "base/hash.h"

struct stack_node {
	struct stack_row row;
	uint64_t fingerprint;
};

void stack_tree_deinit(struct stack_tree *tree)
{
	table_deinit(&tree->nodes);
	table_deinit(&tree->labels);
	table_deinit(&tree->thread_labels);
	table_deinit(&tree->grafts);
	table_deinit(&tree->folded);
}

struct error *stack_tree_fold(struct stack_tree *tree, int64_t location_id)
{
	TRY_ALLOC(table_put(&tree->folded, &location_id, sizeof(location_id), 0, NULL));
	return NULL;
}

uint64_t stack_tree_fingerprint(const struct stack_tree *tree, int64_t stack_id)
{
	const struct stack_node *node =
		stack_id ? table_at(&tree->nodes, (size_t)stack_id - 1) : NULL;
	return node ? node->fingerprint : 0;
}

struct error *stack_tree_descend(struct stack_tree *tree, int64_t location_id, int64_t *stack_id)
{
	int64_t key[] = { *stack_id, location_id };
	struct stack_node *node = table_put(&tree->nodes, key, sizeof(key), sizeof(*node), NULL);
	TRY_ALLOC(node);
	if (!node->row.id) {
		uint64_t above = stack_tree_fingerprint(tree, *stack_id);
		*node = (struct stack_node){
			{ .parent_id = *stack_id, .location_id = location_id },
			table_find(&tree->folded, &location_id, sizeof(location_id))
				? above
				: XXH3_64bits_withSeed(&location_id, sizeof(location_id), above)
		};
		writer_put(tree->session->writer, stack, &node->row);
	}
	*stack_id = node->row.id;
	return NULL;
}

int64_t stack_tree_new_label(struct stack_tree *tree)
{
	struct writer *writer = tree->session->writer;
	if (!tree->label_module_id)
		tree->label_module_id = writer_insert(writer, module, .path = "");
	return writer_insert(writer, location, .module_id = tree->label_module_id);
}

struct error *stack_tree_label(struct stack_tree *tree, enum frame_role role, const char *name,
			       int64_t *location_id_ret)
{
	AUTO_FREE char *key = NULL;
	int size = asprintf(&key, "%d %s", role, name);
	if (size < 0) {
		key = NULL;
		return &error_no_memory;
	}
	int64_t *id = table_put(&tree->labels, key, (size_t)size, sizeof(*id), NULL);
	TRY_ALLOC(id);
	if (!*id) {
		*id = stack_tree_new_label(tree);
		(void)writer_insert(tree->session->writer, frame, .location_id = *id,
				    .function = name, .role = role);
		if (role == ROLE_THREAD)
			TRY_ALLOC(table_put(&tree->thread_labels, id, sizeof(*id), 1, NULL));
	}
	*location_id_ret = *id;
	return NULL;
}

static const struct stack_row *node_of(const struct stack_tree *tree, int64_t stack_id)
{
	return table_at(&tree->nodes, (size_t)stack_id - 1);
}

int64_t stack_tree_ancestor(const struct stack_tree *tree, int64_t stack_id, size_t count)
{
	while (stack_id && count--)
		stack_id = node_of(tree, stack_id)->parent_id;
	return stack_id;
}

/* A parent's id is lower than its child's. */
int64_t stack_tree_common(const struct stack_tree *tree, int64_t stack_id, int64_t other_id)
{
	while (stack_id != other_id) {
		int64_t *higher = stack_id > other_id ? &stack_id : &other_id;
		*higher = node_of(tree, *higher)->parent_id;
	}
	return stack_id;
}

/* Continues `*stack_id` with the frames that lead from `ancestor_id` down to `source_id`. */
static struct error *copy_frames(struct stack_tree *tree, int64_t ancestor_id, int64_t source_id,
				 int64_t *stack_id)
{
	AUTO_VEC VEC(int64_t) locations = { 0 };
	for (int64_t id = source_id; id != ancestor_id; id = node_of(tree, id)->parent_id)
		TRY(vec_add(&locations, node_of(tree, id)->location_id));
	while (locations.count)
		TRY(stack_tree_descend(tree, locations.items[--locations.count], stack_id));
	return NULL;
}

static struct error *graft_ranges(struct stack_tree *tree, int64_t ranges_id, int64_t stack_id,
				  int64_t *ret)
{
	const struct stack_row *root = node_of(tree, stack_id);
	while (root->parent_id)
		root = node_of(tree, root->parent_id);
	bool names_thread = table_find(&tree->thread_labels, &root->location_id, sizeof(int64_t));
	int64_t base_id = *ret = names_thread ? root->id : 0;
	TRY(copy_frames(tree, 0, ranges_id, ret));
	return copy_frames(tree, base_id, stack_id, ret);
}

static struct error *graft_capture(struct stack_tree *tree, int64_t capture_id, int64_t stack_id,
				   int64_t *ret)
{
	int64_t common_id = stack_tree_common(tree, stack_id, capture_id), joint;
	*ret = stack_id;
	TRY(stack_tree_label(tree, ROLE_CAPTURE, "[captured at]", &joint));
	TRY(stack_tree_descend(tree, joint, ret));
	return copy_frames(tree, common_id, capture_id, ret);
}

static struct error *graft_holder(struct stack_tree *tree, int64_t holder_id, int64_t stack_id,
				  int64_t *ret)
{
	int64_t wait, joint;
	*ret = stack_id;
	TRY(stack_tree_label(tree, ROLE_PYTHON_STALL, ACTIVITY_GIL, &wait));
	if (node_of(tree, stack_id)->location_id != wait)
		return NULL;
	*ret = node_of(tree, stack_id)->parent_id;
	TRY(stack_tree_label(tree, ROLE_PYTHON_STALL, LABEL_GIL_HOLDER, &joint));
	TRY(stack_tree_descend(tree, joint, ret));
	return copy_frames(tree, 0, holder_id, ret);
}

static struct error *graft(struct stack_tree *tree, enum frame_role role, int64_t added_id,
			   int64_t *stack_id)
{
	if (!added_id || !*stack_id)
		return NULL;
	int64_t key[] = { role, added_id, *stack_id };
	int64_t *result = table_put(&tree->grafts, key, sizeof(key), sizeof(*result), NULL);
	TRY_ALLOC(result);
	if (!*result)
		TRY((role == ROLE_RANGE	    ? graft_ranges
		     : role == ROLE_CAPTURE ? graft_capture
					    : graft_holder)(tree, added_id, *stack_id, result));
	*stack_id = *result;
	return NULL;
}

struct error *stack_tree_add_ranges(struct stack_tree *tree, int64_t ranges_id, int64_t *stack_id)
{
	return graft(tree, ROLE_RANGE, ranges_id, stack_id);
}

struct error *stack_tree_add_capture(struct stack_tree *tree, int64_t capture_id, int64_t *stack_id)
{
	return graft(tree, ROLE_CAPTURE, capture_id, stack_id);
}

struct error *stack_tree_add_holder(struct stack_tree *tree, int64_t holder_id, int64_t *stack_id)
{
	return graft(tree, ROLE_PYTHON_STALL, holder_id, stack_id);
}

struct error *stack_tree_copy_collection(struct stack_tree *tree, int64_t witness_id,
					 int64_t *stack_id)
{
	int64_t collection;
	TRY(stack_tree_label(tree, ROLE_PYTHON_STALL, ACTIVITY_COLLECTING, &collection));
	while (witness_id && node_of(tree, witness_id)->location_id != collection)
		witness_id = node_of(tree, witness_id)->parent_id;
	return witness_id ? stack_tree_descend(tree, collection, stack_id) : NULL;
}
