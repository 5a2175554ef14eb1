#include "sampler/autograd/backward_link.h"

#include <math.h>

#include "sampler/autograd/autograd_layout.h"
#include "symbolize/host/demangle.h"

enum {
	MOST_CLASSES = 4096,
	MOST_OPERATOR_LISTS = 65536,
	LONGEST_CLASS = sizeof((struct snapshot_autograd){ 0 }.node_class)
};

struct marked_frame {
	int64_t location_id;
	const struct landmark *landmark; /* NULL unless it is native */
	bool is_python, runs_forward;
};

struct node_class {
	char name[LONGEST_CLASS];
	int64_t labels[2]; /* unlinked and linked */
};

/* The frames from `first` on continue the stack `base`. */
struct stem {
	int64_t base;
	size_t first;
};

void backward_linker_deinit(struct backward_linker *linker)
{
	error_free(linker->obstacle);
	landmarks_deinit(&linker->landmarks);
	forward_stacks_deinit(&linker->forward);
	table_deinit(&linker->classes);
	table_deinit(&linker->operator_lists);
	vec_free(&linker->frames);
}

static struct error *look_for_pytorch(struct backward_linker *linker)
{
	struct stack_reader *reader = linker->reader;
	const struct mapping *mapping = process_find_library(reader->map.process, AUTOGRAD_LIBRARY);
	if (!mapping)
		return NULL;
	linker->has_met_pytorch = true;
	uint64_t address = mapping->start + (mapping->end - mapping->start) / 2;
	struct code_place *place;
	TRY(code_map_find(&reader->map, address, false, &place));
	if (!place || !place->module->has_code) {
		linker->obstacle = error_new("its file cannot be read");
		return NULL;
	}
	struct autograd_layout layout;
	linker->obstacle = autograd_layout_read(&place->module->file, &layout);
	if (linker->obstacle)
		return NULL;
	layout.load_bias = address - place->address;
	linker->area->layout = layout;
	linker->area->state = AUTOGRAD_DESCRIBED;
	return NULL;
}

struct error *backward_linker_init(struct backward_linker *linker, struct stack_reader *reader,
				   struct autograd_area *area)
{
	*linker = (struct backward_linker){ reader, area, .forward.tree = reader->store->tree };
	return look_for_pytorch(linker);
}

static bool passes_through_pytorch(const struct stack_store *store)
{
	const struct code_module *last = NULL;
	vec_each(native, &store->walk) {
		if (native->place->module != last &&
		    starts_with(path_base(native->place->module->path), AUTOGRAD_LIBRARY))
			return true;
		last = native->place->module;
	}
	return false;
}

static bool is_at(const struct code_place *place, int64_t location_id)
{
	return location_id && (place->location_ids[ROLE_NATIVE] == location_id ||
			       place->location_ids[ROLE_INTERPRETER] == location_id);
}

/* The locations are the native frames and Python's, each in their order, and a few labels. */
static struct error *mark_frames(struct backward_linker *linker, const struct stack_store *store)
{
	size_t count = store->locations.count, native = 0, python = 0;
	TRY(vec_reserve(&linker->frames, count));
	linker->frames.count = count;
	for (size_t i = 0; i < count; i++) {
		struct marked_frame *frame = &linker->frames.items[count - 1 - i];
		*frame = (struct marked_frame){ store->locations.items[i] };
		if (python < store->python.frames.count &&
		    store->python.frames.items[python].location_id == frame->location_id) {
			const struct python_frame *found = &store->python.frames.items[python++];
			frame->is_python = true;
			frame->runs_forward = found->runs_forward;
			continue;
		}
		size_t next = native;
		while (next < store->walk.count &&
		       !is_at(store->walk.items[next].place, frame->location_id))
			next++;
		if (next == store->walk.count)
			continue;
		TRY(landmarks_find(&linker->landmarks, store->walk.items[next].place,
				   &frame->landmark));
		native = next + 1;
	}
	return NULL;
}

static bool is_landmark(const struct backward_linker *linker, size_t index, enum landmark_kind kind)
{
	const struct landmark *landmark = linker->frames.items[index].landmark;
	return landmark && landmark->kind == kind;
}

/* The innermost one from `first` on, or 0. */
static size_t find_landmark(const struct backward_linker *linker, size_t first,
			    enum landmark_kind kind)
{
	for (size_t i = linker->frames.count; i-- > first;) {
		if (is_landmark(linker, i, kind))
			return i;
	}
	return 0;
}

/* Gives the stack down to, but without, the frame `end`. */
static struct error *grow(struct backward_linker *linker, struct stem stem, size_t end,
			  int64_t *ret)
{
	*ret = stem.base;
	for (size_t i = stem.first; i < end; i++)
		TRY(stack_tree_descend(linker->forward.tree, linker->frames.items[i].location_id,
				       ret));
	return NULL;
}

/* `stack_id` is the whole stack. Gives it down to the Python frame above `index`, if there is one.
 */
static uint32_t cut_above(const struct backward_linker *linker, struct stem stem, int64_t stack_id,
			  size_t index)
{
	if (!index)
		return 0;
	size_t end = index;
	while (end > stem.first && !linker->frames.items[end - 1].is_python)
		end--;
	return (uint32_t)stack_tree_ancestor(linker->forward.tree, stack_id,
					     linker->frames.count -
						     (end > stem.first ? end : index));
}

/* Gives the place of the outermost one, or 0. */
static struct error *list_operators(struct backward_linker *linker, size_t first, size_t *index_ret,
				    const char **list_ret)
{
	char list[512] = "";
	size_t length = 0;
	const char *last = NULL;
	*index_ret = 0;
	for (size_t i = first; i < linker->frames.count && length < sizeof(list); i++) {
		if (!is_landmark(linker, i, LANDMARK_OPERATOR) ||
		    linker->frames.items[i].landmark->name == last)
			continue;
		last = linker->frames.items[i].landmark->name;
		*index_ret = *index_ret ?: i;
		length += (size_t)snprintf(list + length, sizeof(list) - length, "%s ", last);
	}
	if (table_count(&linker->operator_lists) < MOST_OPERATOR_LISTS)
		TRY_ALLOC(*list_ret = table_intern(&linker->operator_lists, list));
	return NULL;
}

/* `stack_id` is `stem` with all its frames. */
static struct error *keep_forward(struct backward_linker *linker, const struct snapshot *snapshot,
				  struct stem stem, int64_t stack_id)
{
	struct forward_stack stack = { 0 };
	size_t outermost;
	TRY(list_operators(linker, stem.first, &outermost, &stack.operators));
	stack.of_operator = cut_above(linker, stem, stack_id, outermost);
	stack.of_python_function =
		cut_above(linker, stem, stack_id,
			  find_landmark(linker, stem.first, LANDMARK_PYTHON_FUNCTION));
	stack.of_native_function =
		cut_above(linker, stem, stack_id,
			  find_landmark(linker, stem.first, LANDMARK_NATIVE_FUNCTION));
	return forward_stacks_add(&linker->forward, snapshot, stack,
				  cut_above(linker, stem, stack_id, linker->frames.count));
}

static struct error *name_class(struct node_class *class, const char *text, bool is_mangled)
{
	char symbol[LONGEST_CLASS + 2];
	/* GCC marks a type that is local to its file with a star. */
	snprintf(symbol, sizeof(symbol), "_Z%s", text + (*text == '*'));
	AUTO_FREE char *demangled = is_mangled ? demangle(symbol) : strdup(text);
	TRY_ALLOC(demangled);
	const char *name = demangled;
	static const char *const scopes[] = { "torch::autograd::", "generated::" };
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		name += starts_with(name, scopes[i]) ? strlen(scopes[i]) : 0;
	snprintf(class->name, sizeof(class->name), "%s", name);
	return NULL;
}

static struct error *find_class(struct backward_linker *linker, const char *text, bool is_mangled,
				struct node_class **ret)
{
	char key[LONGEST_CLASS];
	snprintf(key, sizeof(key), "%.*s", LONGEST_CLASS - 1, text);
	if (table_count(&linker->classes) >= MOST_CLASSES &&
	    !table_find(&linker->classes, key, strlen(key)))
		*key = '\0';
	bool is_new;
	TRY_ALLOC(*ret = table_put(&linker->classes, key, strlen(key), sizeof(**ret), &is_new));
	return is_new ? name_class(*ret, key, is_mangled && *key) : NULL;
}

static struct error *add_label(struct backward_linker *linker, struct node_class *class,
			       bool is_linked, int64_t *stack_id)
{
	struct stack_tree *tree = linker->forward.tree;
	if (!class->labels[is_linked]) {
		char label[LONGEST_CLASS + 32];
		snprintf(label, sizeof(label), "%s%s%s",
			 is_linked ? LABEL_BACKWARD : LABEL_UNLINKED_BACKWARD,
			 *class->name ? " " : "", class->name);
		TRY(stack_tree_label(tree, is_linked ? ROLE_BACKWARD : ROLE_UNLINKED_BACKWARD,
				     label, &class->labels[is_linked]));
	}
	return stack_tree_descend(tree, class->labels[is_linked], stack_id);
}

/* Gives the forward stack, or 0, and the class to show. The node's frames begin at `first`. */
static struct error *find_origin(struct backward_linker *linker,
				 const struct snapshot_autograd *launch, size_t first,
				 struct node_class **class_ret, int64_t *stack_id_ret)
{
	TRY(find_class(linker, launch->node_class, !(launch->flags & AUTOGRAD_PYTHON_NODE),
		       class_ret));
	*stack_id_ret = forward_stacks_find(&linker->forward, launch, (*class_ret)->name);
	if (!(launch->flags & AUTOGRAD_ACCUMULATES))
		return NULL;
	/* Its hooks may work for many parameters, as when DDP reduces a bucket. */
	if (!find_landmark(linker, first, LANDMARK_ACCUMULATION))
		*stack_id_ret = 0;
	return find_class(linker, "AccumulateGrad", false, class_ret);
}

/* The first frame from `first` on that runs forward code again, or their count. */
static size_t find_recomputation(const struct backward_linker *linker, size_t first)
{
	while (first < linker->frames.count && !linker->frames.items[first].runs_forward)
		first++;
	return first;
}

/* Continues the stack, which ends above the frame `stem.first`. */
static struct error *add_recomputation(struct backward_linker *linker,
				       const struct snapshot *snapshot, struct stem stem,
				       int64_t *stack_id)
{
	/* The nodes that are made here run as any others do, and so must not stand under the mark.
	 */
	int64_t unmarked, mark;
	TRY(grow(linker, stem, linker->frames.count, &unmarked));
	TRY(keep_forward(linker, snapshot, stem, unmarked));
	TRY(stack_tree_label(linker->forward.tree, ROLE_RECOMPUTED, LABEL_RECOMPUTED, &mark));
	TRY(stack_tree_descend(linker->forward.tree, mark, stack_id));
	return grow(linker, (struct stem){ *stack_id, stem.first }, linker->frames.count, stack_id);
}

static struct error *link_stack(struct backward_linker *linker, const struct snapshot *snapshot,
				size_t first, int64_t *stack_id)
{
	struct stack_tree *tree = linker->forward.tree;
	size_t count = linker->frames.count, recomputation = find_recomputation(linker, first);
	struct node_class *class;
	int64_t origin, own = *stack_id;
	TRY(find_origin(linker, &snapshot->autograd, first, &class, &origin));
	bool is_drawn = !(snapshot->autograd.flags & AUTOGRAD_NOT_DRAWN);
	linker->backward_stacks += is_drawn;
	linker->unlinked_stacks += is_drawn && !origin;
	struct stem stem = { origin ?: stack_tree_ancestor(tree, own, count - first), first };
	TRY(add_label(linker, class, origin, &stem.base));
	TRY(grow(linker, stem, recomputation, stack_id));
	/* With create_graph, backward makes nodes of its own. */
	if (recomputation == count)
		return keep_forward(linker, snapshot, stem, *stack_id);
	stem = (struct stem){ origin ?: stack_tree_ancestor(tree, own, count - recomputation),
			      recomputation };
	return add_recomputation(linker, snapshot, stem, stack_id);
}

static struct error *tell_of_obstacle(struct backward_linker *linker)
{
	if (linker->has_told_of_obstacle ||
	    (!linker->obstacle && linker->area->state != AUTOGRAD_REFUTED))
		return NULL;
	linker->has_told_of_obstacle = true;
	struct error *cause =
		TAKE(linker->obstacle) ?: error_new("its nodes are not laid out as expected");
	return session_warn(
		linker->forward.tree->session, ON_ALL_DATA | IN_STACKS,
		error_advise(
			error_wrap(cause, "Backward is not linked to forward in this PyTorch"),
			"Its time stands under [unlinked backward]. Versions 2.4 to 2.14 are known, with the symbols that " AUTOGRAD_LIBRARY
			".so comes with."));
}

struct error *backward_linker_add(struct backward_linker *linker, const struct snapshot *snapshot,
				  int64_t *stack_id)
{
	if (!linker->has_met_pytorch && passes_through_pytorch(linker->reader->store))
		TRY(look_for_pytorch(linker));
	if (!linker->has_met_pytorch)
		return NULL;
	TRY(mark_frames(linker, linker->reader->store));
	size_t evaluation = find_landmark(linker, 0, LANDMARK_EVALUATION);
	if (!evaluation && !(snapshot->autograd.flags & AUTOGRAD_IN_BACKWARD))
		return keep_forward(linker, snapshot, (struct stem){ 0 }, *stack_id);
	linker->has_met_backward = true;
	TRY(tell_of_obstacle(linker));
	/* A stack that was cut short goes on below its thread's name. */
	return link_stack(linker, snapshot, evaluation + 1, stack_id);
}

double backward_linker_offer(struct backward_linker *linker, double stacks)
{
	if (!linker->has_met_pytorch)
		return stacks;
	double spent = fmax((double)linker->offered_stacks - linker->area->spare_stacks, 0);
	stacks = fmax(stacks - spent, 0);
	linker->area->spare_stacks = linker->offered_stacks = (int32_t)fmin(stacks, INT32_MAX);
	return stacks;
}

struct error *backward_linker_settle(struct backward_linker *linker, struct session *session)
{
	if (!linker->has_met_pytorch)
		return NULL;
	TRY(session_move_count(session, "backward_stacks", &linker->backward_stacks));
	return session_move_count(session, "unlinked_backward_stacks", &linker->unlinked_stacks);
}
