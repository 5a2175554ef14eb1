#include "report/analysis/label_tree.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>

#include "profile/rows.h"
#include "symbolize/join/estimates.h"

enum {
	/* A recording may nest without end. What lies deeper counts at this depth. */
	DEEPEST = 64,
	LONGEST_NAME = 1024,
	FEWEST_SIBLINGS = 3,
};

/* When a layer counts as slow. report/web/model/modules.js has the same rule. */
#define SLOW_RATIO 1.5
#define SLOW_SHARE 0.01	    /* of the whole, that it takes beyond the typical one */
#define SLOW_DEVIATIONS 3.0 /* a model has hundreds of modules, so two would often mislead */

struct node_key {
	const struct label_node *parent;
	const char *class_name; /* of a merged node, and of a rest, which no label can then match */
	char name[LONGEST_NAME];
};

/* Moves `*node` to its child of that name; NULL stands above the top. */
static struct error *descend(struct table *nodes, struct name_part name, const char *class_name,
			     struct label_node **node)
{
	struct node_key key;
	key.parent = *node;
	key.class_name = class_name;
	size_t length = MIN(name.length, sizeof(key.name));
	memcpy(key.name, name.text, length);
	bool added;
	struct label_node *child = table_put(nodes, &key, offsetof(struct node_key, name) + length,
					     sizeof(*child), &added);
	TRY_ALLOC(child);
	if (added)
		*child = (struct label_node){
			.name = (const char *)table_key(child) + offsetof(struct node_key, name),
			.class_name = class_name ?: "",
			.parent = *node,
			.root = *node ? (*node)->root : child,
			.depth = *node ? (*node)->depth + 1 : 0,
		};
	*node = child;
	return NULL;
}

static struct name_part whole(const char *text)
{
	return (struct name_part){ text, strlen(text) };
}

/* Containers such as ModuleList are never called, so the path gives the parents, not the stack. */
static struct error *find_module(struct label_tree *tree, const struct frame *frame,
				 struct label_node **node)
{
	struct module_name name = module_name_of(frame);
	TRY(descend(&tree->nodes, name.model, NULL, node));
	for (size_t end = 1; end <= name.path.length && (*node)->depth < DEEPEST; end++) {
		if (end == name.path.length || name.path.text[end] == '.')
			TRY(descend(&tree->nodes, (struct name_part){ name.path.text, end }, NULL,
				    node));
	}
	if (*(*node)->class_name)
		return NULL;
	const void *known = table_put(&tree->class_names, name.class_name.text,
				      name.class_name.length, 0, NULL);
	TRY_ALLOC(known);
	(*node)->class_name = table_key(known);
	return NULL;
}

static struct error *find_nested(struct label_tree *tree, const struct path *stack,
				 struct label_node **node)
{
	for (size_t i = 0; i < stack->depth && (!*node || (*node)->depth < DEEPEST); i++) {
		if (stack->frames[i]->kind == tree->kind)
			TRY(descend(&tree->nodes, whole(stack->frames[i]->name), NULL, node));
	}
	return NULL;
}

/* A module that has no work of its own is seen only above others. */
static struct error *note_classes(struct label_tree *tree, const struct path *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		struct label_node *node = NULL;
		if (stack->frames[i]->kind == FRAME_MODULE)
			TRY(find_module(tree, stack->frames[i], &node));
	}
	return NULL;
}

static const char *name_of_rest(const struct label_tree *tree, const struct path *stack,
				struct module_charge charge)
{
	if (stack->depth == 1 && stack->frames[0]->kind == FRAME_MARKER)
		return "[unattributed]";
	if (tree->kind != FRAME_MODULE)
		return tree->kind == FRAME_RANGE ? OUTSIDE_RANGES : OUTSIDE_OPERATORS;
	return charge.is_unlinked ? LABEL_UNLINKED_BACKWARD : OUTSIDE_MODULES;
}

struct error *label_tree_node(struct label_tree *tree, const struct path *stack,
			      struct label_node **node_ret, enum pass *pass_ret)
{
	static const char no_class[] = "";
	struct module_charge charge = path_module(stack);
	*pass_ret = charge.pass;
	*node_ret = NULL;
	if (tree->kind != FRAME_MODULE) {
		TRY(find_nested(tree, stack, node_ret));
	} else if (charge.module) {
		size_t known = table_count(&tree->nodes);
		TRY(find_module(tree, charge.module, node_ret));
		if (table_count(&tree->nodes) > known)
			TRY(note_classes(tree, stack));
	}
	if (*node_ret)
		return NULL;
	TRY(descend(&tree->nodes, whole(name_of_rest(tree, stack, charge)), no_class, node_ret));
	(*node_ret)->is_rest = true;
	return NULL;
}

struct error *label_tree_add(struct label_tree *tree, const struct path *stack,
			     struct amount amount, uint64_t launches)
{
	struct label_node *node;
	enum pass pass;
	TRY(label_tree_node(tree, stack, &node, &pass));
	tree->total += amount.value;
	node->own_launches += launches;
	amount_add(&node->own.all, amount);
	amount_add(pass == PASS_FORWARD ? &node->own.forward : &node->own.backward, amount);
	if (pass == PASS_RECOMPUTED)
		amount_add(&node->own.recomputed, amount);
	return NULL;
}

void pass_amounts_add(struct pass_amounts *sum, const struct pass_amounts *part)
{
	amount_add(&sum->all, part->all);
	amount_add(&sum->forward, part->forward);
	amount_add(&sum->backward, part->backward);
	amount_add(&sum->recomputed, part->recomputed);
}

/* Only numbers that stand alone: fc1 and fc2, or ln_1 and ln_2, are different layers. */
static struct name_part without_numbers(const char *name, char text[LONGEST_NAME])
{
	size_t length = 0;
	while (*name) {
		size_t word = 0;
		while (isalnum((unsigned char)name[word]) || name[word] == '_')
			word++;
		if (word && strspn(name, "0123456789") == word) {
			text[length++] = '*';
		} else {
			word = MAX(word, 1);
			memcpy(text + length, name, word);
			length += word;
		}
		name += word;
	}
	return (struct name_part){ text, length };
}

static struct error *merge(struct label_tree *tree, struct label_node *node)
{
	char text[LONGEST_NAME];
	bool is_model = tree->kind == FRAME_MODULE && !node->parent;
	struct label_node *merged = node->parent ? node->parent->merged : NULL;
	TRY(descend(&tree->merged, is_model ? whole(node->name) : without_numbers(node->name, text),
		    node->class_name, &merged));
	node->merged = merged;
	merged->is_rest = node->is_rest;
	merged->own_launches += node->own_launches;
	pass_amounts_add(&merged->own, &node->own);
	pass_amounts_add(&merged->total, &node->total);
	merged->member_count += node->total.all.value > 0;
	if (!merged->largest || node->total.all.value > merged->largest->total.all.value)
		merged->largest = node;
	return NULL;
}

static int by_siblings_and_total(const void *a, const void *b)
{
	const struct label_node *left = *(struct label_node *const *)a;
	const struct label_node *right = *(struct label_node *const *)b;
	return COMPARE(table_index(left->merged), table_index(right->merged))
		       ?: COMPARE(left->total.all.value, right->total.all.value);
}

/* A launch in backward is drawn along with its origin, so the errors of the two passes add up. */
static double deviation_of(const struct pass_amounts *amounts)
{
	return sqrt(amounts->all.variance +
		    2 * sqrt(amounts->forward.variance * amounts->backward.variance));
}

/* `siblings` are in rising order. Of an even number, the lower middle one is the typical one. */
static void compare_siblings(struct label_node **siblings, size_t count, uint64_t whole_total)
{
	const struct label_node *middle = siblings[(count - 1) / 2];
	double typical = (double)middle->total.all.value;
	for (size_t i = 0; count >= FEWEST_SIBLINGS && i < count; i++) {
		struct label_node *node = siblings[i];
		double excess = (double)node->total.all.value - typical;
		node->times_typical = (double)node->total.all.value / typical;
		node->is_slow = node->times_typical >= SLOW_RATIO &&
				excess >= SLOW_SHARE * (double)whole_total &&
				excess > SLOW_DEVIATIONS * deviation_of(&node->total);
	}
}

struct error *label_tree_finish(struct label_tree *tree)
{
	for (size_t i = table_count(&tree->nodes); i--;) {
		struct label_node *node = table_at(&tree->nodes, i);
		pass_amounts_add(&node->total, &node->own);
		if (node->parent)
			pass_amounts_add(&node->parent->total, &node->total);
	}
	AUTO_VEC VEC(struct label_node *) members = { 0 };
	table_each(struct label_node, node, &tree->nodes) {
		TRY(merge(tree, node));
		if (node->total.all.value)
			TRY(vec_add(&members, node));
	}
	vec_sort(&members, by_siblings_and_total);
	for (size_t i = 0; i < members.count; i += members.items[i]->merged->member_count)
		compare_siblings(&members.items[i], members.items[i]->merged->member_count,
				 tree->total);
	return NULL;
}

struct error *label_tree_sum(struct label_tree *tree, const struct profile *profile,
			     enum metric metric)
{
	table_each(struct kernel, kernel, &profile->kernels) {
		table_each(struct share, share, &kernel->shares) {
			struct amount amount = share->amounts[metric];
			amount.estimated |= kernel_total_is_estimate(profile, kernel, metric);
			TRY(label_tree_add(tree, share->stack, amount,
					   share->amounts[METRIC_LAUNCHES].value));
		}
	}
	return label_tree_finish(tree);
}

void label_tree_deinit(struct label_tree *tree)
{
	table_deinit(&tree->nodes);
	table_deinit(&tree->merged);
	table_deinit(&tree->class_names);
}

bool label_tree_has_labels(const struct label_tree *tree)
{
	table_each(struct label_node, node, &tree->nodes) {
		if (!node->is_rest)
			return true;
	}
	return false;
}
