#include "sampler/python/module_tree.h"

#include <limits.h>

#include "base/clock.h"

/* Exploring takes a tenth of the recorder's time at most, but may take this much ahead. */
#define REST_PER_WORK 10
#define MOST_WORK_AHEAD SECOND
/* Modules that all hold each other have endless paths. */
#define LONGEST_EXPLORING (3 * SECOND)
/* For a class whose modules have no place. */
#define FIRST_RETRY (50 * MILLISECOND)
#define LONGEST_RETRY (5 * SECOND)
/* Where modules have just been freed, the new ones may come and go between two readings too. */
#define SETTLING (200 * MILLISECOND)
/* No snapshot waits this long. */
#define LONGEST_MEMORY (10 * SECOND)

enum {
	MOST_NODES = 1 << 18,
	MOST_CHILDREN = 1 << 14,
	DEEPEST = 64
};

struct retry {
	uint64_t at, pause;
};

static void forget_nodes(struct module_tree *tree)
{
	arena_deinit(&tree->arena);
	vec_free(&tree->nodes);
	vec_free(&tree->roots);
	table_deinit(&tree->by_address);
	table_deinit(&tree->loose);
	table_deinit(&tree->retries);
}

void module_tree_deinit(struct module_tree *tree)
{
	forget_nodes(tree);
	module_classes_deinit(&tree->classes);
}

void module_tree_trim(struct module_tree *tree)
{
	if (tree->nodes.count < MOST_NODES)
		return;
	forget_nodes(tree);
	tree->shrunk_at = clock_now();
}

struct module_node *module_root_of(struct module_node *node)
{
	while (node->parent)
		node = node->parent;
	return node;
}

static bool is_same(struct module_object a, struct module_object b)
{
	return a.address == b.address && a.type == b.type;
}

/* How many steps lead from a node up to another, or with NULL past its root; else UINT_MAX. */
static unsigned steps_up(const struct module_node *node, const struct module_node *ancestor)
{
	unsigned steps = 0;
	for (; node && node != ancestor; node = node->parent)
		steps++;
	return node == ancestor ? steps : UINT_MAX;
}

static struct module_node *first_at(const struct module_tree *tree, uint64_t address)
{
	struct module_node **first = table_find(&tree->by_address, &address, sizeof(address));
	return first ? *first : NULL;
}

/* The newest first. */
#define each_node_of(node, tree, object)                                                           \
	for (struct module_node *node = first_at(tree, (object).address); node;                    \
	     node = node->next_at_address)                                                         \
		if (is_same(node->module, object))

static struct error *add_node(struct module_tree *tree, struct module_node model,
			      struct module_node **ret)
{
	struct module_node *node = *ret = arena_copy(&tree->arena, &model, sizeof(model));
	TRY_ALLOC(node);
	TRY(vec_add(&tree->nodes, node));
	if (node->is_loose)
		return NULL;
	struct module_node **link = table_put(&tree->by_address, &node->module.address,
					      sizeof(uint64_t), sizeof(void *), NULL);
	TRY_ALLOC(link);
	node->next_at_address = *link;
	for (*link = node; *link;) {
		if ((*link)->lost_at && (*link)->lost_at + LONGEST_MEMORY < tree->explored_at)
			*link = (*link)->next_at_address;
		else
			link = &(*link)->next_at_address;
	}
	return node->parent ? NULL : vec_add(&tree->roots, node);
}

static void lose(struct module_tree *tree, struct module_node *node, uint64_t now)
{
	node->lost_at = now;
	if (node->parent)
		tree->shrunk_at = now;
}

/* Whether a node still holds. NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST levels */
static bool check(struct module_tree *tree, struct module_node *node)
{
	struct module_classes *classes = &tree->classes;
	if (node->lost_at || node->checked_at == classes->heap->read_since)
		return !node->lost_at;
	node->checked_at = classes->heap->read_since;
	uint64_t address = node->module.address;
	if (node->parent)
		address = check(tree, node->parent)
				  ? python_dict_get(
					    classes->heap,
					    module_children(classes, node->parent->module.address),
					    node->key)
				  : 0;
	if (!is_same(module_at(classes, address), node->module))
		lose(tree, node, clock_now());
	return !node->lost_at;
}

static struct error *add_module(struct module_tree *tree, struct module_object module,
				struct module_node *parent, struct module_node **ret)
{
	const struct module_class *class = module_class_of(&tree->classes, module.type);
	return add_node(tree,
			(struct module_node){ parent, .class_name = class->name, .module = module },
			ret);
}

/* Gives NULL for a link back to an ancestor. */
static struct error *find_child(struct module_tree *tree, struct module_node *parent,
				const char *key, struct module_object module,
				struct module_node **ret)
{
	*ret = NULL;
	struct module_node *orphan = NULL;
	bool had_another_key = false;
	each_node_of(node, tree, module) {
		had_another_key |= node->parent && strcmp(node->key, key) != 0;
		if (node->lost_at)
			continue;
		if (steps_up(parent, node) != UINT_MAX)
			return NULL;
		if (node->parent == parent && strcmp(node->key, key) == 0) {
			*ret = node;
			return NULL;
		}
		if (!node->parent)
			orphan = node;
	}
	if (!orphan && tree->nodes.count >= MOST_NODES)
		return NULL;
	const char *own_key = arena_string(&tree->arena, key);
	TRY_ALLOC(own_key);
	if ((*ret = orphan))
		tree->has_new_names |= orphan->number != 0;
	else
		TRY(add_module(tree, module, parent, ret));
	(*ret)->parent = parent;
	(*ret)->key = own_key;
	if (had_another_key)
		module_root_of(parent)->traded_at = tree->explored_at;
	tree->grown_at = (*ret)->placed_at = tree->explored_at;
	return NULL;
}

/* Reads all below a node that holds. NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST levels */
static struct error *grow(struct module_tree *tree, struct module_node *node, unsigned depth)
{
	struct module_classes *classes = &tree->classes;
	if (node->explored_at == tree->explored_at)
		return NULL;
	node->explored_at = tree->explored_at;
	node->checked_at = classes->heap->read_since;
	AUTO_VEC python_items children = { 0 };
	if (depth >= DEEPEST ||
	    !python_dict(classes->heap, module_children(classes, node->module.address),
			 MOST_CHILDREN, &children))
		return NULL;
	vec_each(item, &children) {
		if (clock_coarse() > tree->explored_at + LONGEST_EXPLORING)
			break;
		char key[PYTHON_LONGEST_NAME];
		struct module_object module = module_at(classes, item->value);
		struct module_node *child = NULL;
		if (module.address && python_string(classes->heap, item->key, key, sizeof(key)))
			TRY(find_child(tree, node, key, module, &child));
		if (!child)
			continue;
		node->has_children = true;
		TRY(grow(tree, child, depth + 1));
	}
	return NULL;
}

static struct module_node *any_node_of(struct module_tree *tree, struct module_object module)
{
	each_node_of(node, tree, module) {
		if (!node->lost_at)
			return node;
	}
	return NULL;
}

/* A slice of a Sequential is a new one that holds the same children. */
static bool only_borrows(struct module_tree *tree, struct module_object module)
{
	struct module_classes *classes = &tree->classes;
	AUTO_VEC python_items children = { 0 };
	(void)python_dict(classes->heap, module_children(classes, module.address), MOST_CHILDREN,
			  &children);
	vec_each(child, &children) {
		const struct module_node *node =
			any_node_of(tree, module_at(classes, child->value));
		if (!node || !node->parent)
			return false;
	}
	return children.count;
}

static struct error *add_root(struct module_tree *tree, struct module_object module,
			      const char *variable)
{
	struct module_node *node = any_node_of(tree, module);
	if (!node && tree->nodes.count < MOST_NODES && !only_borrows(tree, module)) {
		TRY(add_module(tree, module, NULL, &node));
		TRY(grow(tree, node, 0));
	}
	if (node && !node->parent && !node->variable && !node->number && *variable)
		TRY_ALLOC(node->variable = arena_string(&tree->arena, variable));
	return NULL;
}

/* After exploring. In a model whose modules have traded places, some may have traded back by
 * chance. */
static void date_nodes(struct module_tree *tree)
{
	uint64_t now = tree->explored_at;
	bool is_unsettled = tree->shrunk_at && tree->shrunk_at + SETTLING > now;
	for (size_t i = 0; i < tree->nodes.count; i++) {
		struct module_node *node = tree->nodes.items[i];
		if (node->parent && !node->lost_at &&
		    (node->placed_at == now || module_root_of(node)->traded_at == now))
			node->holds_from = is_unsettled ? now + SETTLING : tree->shrunk_at;
	}
}

/* Reads the known models again, and seeks new ones. `called` may be all zeroes. */
static struct error *explore(struct module_tree *tree, const struct snapshot *snapshot,
			     struct module_object called)
{
	uint64_t start = clock_now();
	if (tree->rested_at > start + MOST_WORK_AHEAD * REST_PER_WORK)
		return NULL;
	uint64_t work_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	tree->explored_at = start;
	vec_each(root, &tree->roots) {
		if (!(*root)->parent && check(tree, *root))
			TRY(grow(tree, *root, 0));
	}
	vec_each(node, &tree->nodes) {
		if (!(*node)->is_loose && !(*node)->lost_at && (*node)->explored_at != start)
			lose(tree, *node, start);
	}
	vec_keep(root, &tree->roots, !(*root)->parent && !(*root)->lost_at);

	AUTO_VEC module_variables variables = { 0 };
	TRY(module_search(&tree->classes, snapshot, &variables));
	vec_each(variable, &variables)
		TRY(add_root(tree, variable->module, variable->name));
	if (called.address)
		TRY(add_root(tree, called, ""));
	date_nodes(tree);
	uint64_t work = clock_read(CLOCK_THREAD_CPUTIME_ID) - work_before;
	tree->rested_at = MAX(tree->rested_at, start) + work * REST_PER_WORK;
	return NULL;
}

struct call {
	struct module_object module;
	struct module_node *caller;
	uint64_t time;
};

/* A lone module that another calls, such as a loss made on the spot, is no model of its own. */
static bool is_a_place(const struct module_node *node, const struct call *call)
{
	return node->parent || node->has_children || !call->caller;
}

/* Of a shared module's places, the nearest to its caller, and of equal ones the first. */
static bool is_as_near(const struct module_node *node, const struct module_node *best,
		       const struct call *call)
{
	for (const struct module_node *above = call->caller; best && above; above = above->parent) {
		unsigned steps = steps_up(node, above), best_steps = steps_up(best, above);
		if (steps != UINT_MAX || best_steps != UINT_MAX)
			return steps <= best_steps;
	}
	return true;
}

/* What holds now, and what was found to be gone only after the call. */
struct places {
	struct module_node *present, *former;
};

/* A module that was made on the spot may have left its address to a model that came after it. */
static bool may_be_successor(struct module_node *node, const struct call *call)
{
	return call->caller && node->parent && node->placed_at > call->time &&
	       module_root_of(node) != module_root_of(call->caller);
}

static struct places find_places(struct module_tree *tree, const struct call *call)
{
	struct places places = { 0 };
	each_node_of(node, tree, call->module) {
		struct module_node **best = check(tree, node) ? &places.present : &places.former;
		if (is_a_place(node, call) && !may_be_successor(node, call) &&
		    (!node->lost_at || node->lost_at > call->time) && is_as_near(node, *best, call))
			*best = node;
	}
	return places;
}

/* Explores for a module without a place, but ever less often for a class whose modules stay so. */
static struct error *seek(struct module_tree *tree, const struct snapshot *snapshot,
			  const struct call *call)
{
	if (!is_same(module_at(&tree->classes, call->module.address), call->module)) {
		tree->failures += python_type_of(tree->classes.heap, call->module.address) ==
				  call->module.type;
		return NULL;
	}
	struct retry *retry = table_put(&tree->retries, &call->module.type, sizeof(uint64_t),
					sizeof(*retry), NULL);
	TRY_ALLOC(retry);
	if (clock_now() < retry->at)
		return NULL;
	TRY(explore(tree, snapshot, call->module));
	const struct module_node *found = find_places(tree, call).present;
	if (found && (found->parent || found->has_children || found->variable)) {
		*retry = (struct retry){ 0 };
		return NULL;
	}
	retry->pause = MIN(2 * retry->pause + FIRST_RETRY, LONGEST_RETRY);
	retry->at = clock_now() + retry->pause;
	return NULL;
}

static struct module_node *choose(struct module_tree *tree, struct places places, uint64_t time)
{
	struct module_node *present = places.present, *former = places.former;
	if (present && present->holds_from <= time)
		return present;
	/* It was freed, or the process has ended, and nothing has taken its place. */
	if (former && former->holds_from <= time &&
	    (!former->parent ||
	     (former->lost_at <= tree->explored_at && tree->grown_at < former->lost_at)))
		return former;
	tree->doubts += present || former;
	return NULL;
}

static struct error *find_loose(struct module_tree *tree, const struct call *call,
				struct module_node **ret)
{
	*ret = call->caller;
	const struct module_class *class = module_class_of(&tree->classes, call->module.type);
	if (!class || steps_up(call->caller, NULL) >= DEEPEST)
		return NULL;
	const void *key[] = { call->caller, class->name };
	struct module_node **node = table_put(&tree->loose, key, sizeof(key), sizeof(void *), NULL);
	TRY_ALLOC(node);
	if (!*node) {
		const char *label = arena_format(&tree->arena, "[%s]", class->name);
		TRY_ALLOC(label);
		TRY(add_node(
			tree,
			(struct module_node){ call->caller, label, class->name, .is_loose = true },
			node));
	}
	(*ret = *node)->module = call->module;
	return NULL;
}

static void number_root(struct module_tree *tree, struct module_node *root)
{
	unsigned highest = 0;
	vec_each(slot, &tree->roots) {
		struct module_node *other = *slot;
		if (!other->number || other->parent ||
		    strcmp(other->class_name, root->class_name) != 0 || !check(tree, other))
			continue;
		highest = MAX(highest, other->number);
		tree->has_new_names |= !other->has_namesake;
		other->has_namesake = root->has_namesake = true;
		if (root->variable && other->variable &&
		    strcmp(root->variable, other->variable) == 0)
			root->variable = NULL;
	}
	root->number = highest + 1;
}

struct error *module_tree_find(struct module_tree *tree, const struct snapshot *snapshot,
			       struct module_object called, struct module_node *caller,
			       struct module_node **ret)
{
	*ret = NULL;
	struct call call = { module_unwrap(&tree->classes, called, snapshot->time), caller,
			     snapshot->time };
	if (!call.module.address)
		return NULL;
	/* One call has several frames, and a wrapper calls what it wraps. */
	if (caller && is_same(caller->module, call.module)) {
		*ret = caller;
		return NULL;
	}
	(void)find_places(tree, &call);
	/* That has checked its nodes. If one is lost, what has come in its place? */
	if (tree->shrunk_at > tree->explored_at)
		TRY(explore(tree, snapshot, (struct module_object){ 0 }));
	if (!find_places(tree, &call).present)
		TRY(seek(tree, snapshot, &call));
	*ret = choose(tree, find_places(tree, &call), call.time);
	if (!*ret)
		return find_loose(tree, &call, ret);
	struct module_node *root = module_root_of(*ret);
	if (!root->number)
		number_root(tree, root);
	return NULL;
}
