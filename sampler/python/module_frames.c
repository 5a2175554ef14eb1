#include "sampler/python/module_frames.h"

enum {
	LONGEST_LABEL = 2048
};

static bool is_call(const char *name)
{
	return strcmp(name, "_wrapped_call_impl") == 0 || strcmp(name, "_call_impl") == 0 ||
	       strcmp(name, "inner") == 0 || strcmp(name, "_slow_forward") == 0;
}

enum function_kind function_kind_of(const char *name, const char *file)
{
	const char *dot = strrchr(name, '.'), *own = dot ? dot + 1 : name;
	const char *in_torch = strstr(file, "torch/nn/modules/");
	if (in_torch && strcmp(path_base(file), "module.py") == 0 && is_call(own))
		return FUNCTION_CALL;
	if (strcmp(own, "forward") == 0 || strcmp(own, "__call__") == 0)
		return FUNCTION_FORWARD;
	if (in_torch || (starts_with(own, "__") && ends_with(own, "__")))
		return FUNCTION_UPKEEP;
	/* Before the last dot stands a class, or "<locals>". */
	return dot && dot > name && dot[-1] != '>' && *own != '<' ? FUNCTION_METHOD
								  : FUNCTION_PLAIN;
}

static void label_root(const struct module_node *root, char ret[LONGEST_LABEL])
{
	if (root->has_namesake && root->variable)
		snprintf(ret, LONGEST_LABEL, "%s (%s)", root->variable, root->class_name);
	else if (root->number > 1)
		snprintf(ret, LONGEST_LABEL, "%s #%u", root->class_name, root->number);
	else
		snprintf(ret, LONGEST_LABEL, "%s", root->class_name);
}

/* It is written backwards from the end of `buffer`. A path that is too long loses its start. */
static const char *label_child(const struct module_node *node, char buffer[LONGEST_LABEL])
{
	size_t size = strlen(node->class_name) + sizeof(" ()");
	char *start = buffer + LONGEST_LABEL - size;
	snprintf(start, size, " (%s)", node->class_name);
	for (; node->parent && strlen(node->key) < (size_t)(start - buffer); node = node->parent) {
		start -= strlen(node->key);
		memcpy(start, node->key,
		       strlen(node->key)); /* NOLINT(bugprone-not-null-terminated-result) */
		*--start = '.';
	}
	return start + 1;
}

static void write_frame(struct writer *writer, struct module_node *node)
{
	char root[LONGEST_LABEL], own[LONGEST_LABEL];
	label_root(module_root_of(node), root);
	struct frame_row row = { .id = node->frame_id,
				 .location_id = node->location_id,
				 .function = node->parent ? label_child(node, own) : root,
				 .file = root,
				 .role = ROLE_MODULE };
	writer_put(writer, frame, &row);
	node->frame_id = row.id;
}

struct error *module_walk_step(struct module_walk *walk, enum function_kind kind,
			       struct module_object argument, struct module_step *ret)
{
	*ret = (struct module_step){ 0 };
	if (kind == FUNCTION_UPKEEP && !walk->is_in_upkeep)
		walk->is_in_upkeep =
			module_class_of(&walk->modules->classes, argument.type) != NULL;
	struct module_node *node = NULL;
	bool is_method = kind == FUNCTION_FORWARD || kind == FUNCTION_METHOD;
	if (argument.address && (kind == FUNCTION_CALL || (is_method && !walk->is_in_upkeep)))
		TRY(module_tree_find(walk->modules, walk->snapshot, argument, walk->current,
				     &node));
	/* Without an argument, it goes on with the call that the frame above it began. */
	if (kind == FUNCTION_CALL && argument.address) {
		walk->is_in_known_call = node != NULL;
		walk->is_in_upkeep = false;
		walk->lacks_a_call |= !node;
	}
	ret->hides_function = kind == FUNCTION_CALL && walk->is_in_known_call;
	if (!node || node == walk->current)
		return NULL;
	if (!node->location_id) {
		node->location_id = stack_tree_new_label(walk->stacks);
		write_frame(walk->stacks->session->writer, node);
	}
	walk->current = node;
	ret->location_id = node->location_id;
	return NULL;
}

void module_walk_end(struct module_walk *walk)
{
	struct module_tree *modules = walk->modules;
	for (size_t i = 0; modules->has_new_names && i < modules->nodes.count; i++) {
		struct module_node *node = modules->nodes.items[i];
		struct module_node *root = module_root_of(node);
		if (node->location_id && !root->lost_at)
			write_frame(walk->stacks->session->writer, node);
	}
	modules->has_new_names = false;
	module_tree_trim(modules);
}
