#include "report/html/page_modules.h"

struct error *page_modules_add_stack(struct label_tree *tree, const struct path *stack,
				     struct page_columns *columns)
{
	struct label_node *node;
	enum pass pass;
	TRY(label_tree_node(tree, stack, &node, &pass));
	column_add(&columns->stack_modules, (uint64_t)table_index(node) << 2 | pass);
	return NULL;
}

static void add_nodes(const struct table *nodes, struct page_columns *columns)
{
	column_add(&columns->module_links, table_count(nodes));
	table_each(struct label_node, node, nodes) {
		column_add_text(&columns->module_names, node->name);
		column_add_text(&columns->module_names, node->class_name);
		column_add(&columns->module_links,
			   node->parent ? table_index(node->parent) + 1 : 0);
		column_add(&columns->module_links,
			   node->merged ? table_index(node->merged) + 1 : 0);
		column_add(&columns->module_links, node->is_rest);
	}
}

struct error *page_modules_finish(struct label_tree *tree, struct page_columns *columns)
{
	if (!label_tree_has_labels(tree)) {
		vec_free(&columns->stack_modules.bytes);
		return NULL;
	}
	TRY(label_tree_finish(tree));
	add_nodes(&tree->merged, columns);
	add_nodes(&tree->nodes, columns);
	return NULL;
}
