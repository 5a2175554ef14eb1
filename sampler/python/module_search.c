#include "sampler/python/module_search.h"

#include "bpf/snapshot_parts.h"

enum {
	MOST_VARIABLES = 4096,
	MOST_ITEMS = 128,
	DEEPEST = 2,
	/* Objects that are looked at: within the variables of one scope, and in all. */
	MOST_IN_A_SCOPE = 2000,
	MOST_IN_ALL = 50000,
};

struct search {
	struct module_classes *classes;
	module_variables *found;
	struct table opened;
	long left, left_in_scope;
};

/* The way from a variable to an object. */
struct step {
	const struct step *outer;
	uint64_t key; /* a string; 0 for an index */
	size_t index;
	bool is_item;
};

/* NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST levels */
static bool spell(struct python_heap *heap, const struct step *step, char *ret, size_t size)
{
	char key[PYTHON_LONGEST_NAME];
	snprintf(key, sizeof(key), "%zu", step->index);
	*ret = '\0';
	/* A name with an underscore is somebody else's, such as a notebook's for its last result.
	 */
	if ((step->outer && !spell(heap, step->outer, ret, size)) ||
	    (step->key && !python_string(heap, step->key, key, sizeof(key))) || *key == '_' ||
	    strchr(key, '/'))
		return false;
	if (!step->outer && strcmp(key, "self") == 0)
		return true;
	size_t used = strlen(ret);
	return (size_t)snprintf(ret + used, size - used,
				step->is_item ? "[%s]"
				: used	      ? ".%s"
					      : "%s",
				key) < size - used;
}

static struct error *note_module(struct search *search, uint64_t object, const struct step *step)
{
	struct module_variable variable = { module_at(search->classes, object) };
	bool has_name = spell(search->classes->heap, step, variable.name, sizeof(variable.name));
	/* A bare `self` is a call on the stack, and may last no longer than that. */
	if (!variable.module.address || (has_name && !*variable.name))
		return NULL;
	if (!has_name)
		*variable.name = '\0';
	return vec_add(search->found, variable);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most DEEPEST levels */
static struct error *visit(struct search *search, uint64_t object, const struct step *step,
			   int depth)
{
	struct python_heap *heap = search->classes->heap;
	if (!object || search->left-- <= 0 || (depth && search->left_in_scope-- <= 0))
		return NULL;
	if (python_type_of(heap, object) == heap->runtime.layout.cell_type)
		object = python_word(heap, object + PYTHON_CELL_VALUE(&heap->runtime.layout));
	if (module_class_of(search->classes, python_type_of(heap, object)))
		TRY(note_module(search, object, step));
	if (depth == DEEPEST || table_find(&search->opened, &object, sizeof(object)))
		return NULL;
	AUTO_VEC python_items items = { 0 };
	bool is_container = python_sequence(heap, object, MOST_ITEMS, &items) ||
			    python_dict(heap, object, MOST_ITEMS, &items);
	if (!is_container && !python_attributes(heap, object, &items))
		return NULL;
	if (!depth)
		TRY_ALLOC(table_put(&search->opened, &object, sizeof(object), 1, NULL));
	for (size_t i = 0; i < items.count; i++)
		TRY(visit(search, items.items[i].value,
			  &(struct step){ step, items.items[i].key, i, is_container }, depth + 1));
	return NULL;
}

static struct error *visit_scope(struct search *search, const python_items *variables)
{
	search->left_in_scope = MOST_IN_A_SCOPE;
	vec_each(variable, variables)
		TRY(visit(search, variable->value, &(struct step){ .key = variable->key }, 0));
	return NULL;
}

static struct error *visit_globals(struct search *search, uint64_t dict)
{
	bool is_new;
	TRY_ALLOC(table_put(&search->opened, &dict, sizeof(dict), 1, &is_new));
	AUTO_VEC python_items globals = { 0 };
	return is_new && python_dict(search->classes->heap, dict, MOST_VARIABLES, &globals)
		       ? visit_scope(search, &globals)
		       : NULL;
}

static struct error *visit_frame(struct search *search, const struct snapshot_python_frame *frame)
{
	struct python_heap *heap = search->classes->heap;
	const struct python_runtime *runtime = &heap->runtime;
	AUTO_VEC python_items locals = { 0 };
	if (frame->owner >= PYTHON_OWNED_BY_C ||
	    PYTHON_UNTAG(python_word(heap, frame->address + runtime->layout.frame_code)) !=
		    frame->code ||
	    python_type_of(heap, frame->code) != runtime->code_type ||
	    !python_sequence(heap, python_word(heap, frame->code + runtime->code_local_names),
			     MOST_VARIABLES, &locals))
		return NULL;
	uint64_t slot = frame->address + runtime->layout.frame_locals;
	vec_each(local, &locals) {
		*local =
			(struct python_item){ local->value, PYTHON_UNTAG(python_word(heap, slot)) };
		slot += 8;
	}
	TRY(visit_globals(search, python_word(heap, frame->address + runtime->frame_globals)));
	return visit_scope(search, &locals);
}

struct error *module_search(struct module_classes *classes, const struct snapshot *snapshot,
			    module_variables *ret)
{
	struct search search = { classes, ret, .left = MOST_IN_ALL };
	struct error *error =
		visit_globals(&search, python_module_globals(classes->heap, "__main__"));
	for (uint32_t i = snapshot->python_frame_count; i-- && !error && search.left > 0;)
		error = visit_frame(&search, &snapshot_python_frames(snapshot)[i]);
	table_deinit(&search.opened);
	return error;
}
