#include "sampler/autograd/landmarks.h"

#include <ctype.h>

#define OPERATOR_PREFIX "_ZN2at4_ops"

typedef VEC(struct landmark) landmark_list;

struct search {
	struct table *names;
	landmark_list *found;
};

void landmarks_deinit(struct landmarks *landmarks)
{
	table_each(landmark_list, list, &landmarks->modules)
		vec_free(list);
	table_deinit(&landmarks->modules);
	table_deinit(&landmarks->names);
}

static enum landmark_kind kind_of(const char *symbol)
{
	static const struct {
		const char *prefix;
		enum landmark_kind kind;
	} kinds[] = {
		{ OPERATOR_PREFIX, LANDMARK_OPERATOR },
		{ "_ZN5torch8autograd8FunctionI", LANDMARK_NATIVE_FUNCTION },
		{ "_ZN5torch8autograd6Engine17evaluate_function", LANDMARK_EVALUATION },
		{ "_ZN5torch8autograd14AccumulateGrad", LANDMARK_ACCUMULATION },
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (starts_with(symbol, kinds[i].prefix))
			return kinds[i].kind;
	}
	/* Versions differ in its namespace and its linkage. */
	static const char apply[] = "17THPFunction_apply";
	return memmem(symbol, strnlen(symbol, 2 * sizeof(apply)), apply, sizeof(apply) - 1)
		       ? LANDMARK_PYTHON_FUNCTION
		       : LANDMARK_NONE;
}

static struct error *note_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
	struct search *search = context;
	struct landmark landmark = { symbol->st_value, symbol->st_size, kind_of(name), "" };
	if (!landmark.kind || GELF_ST_TYPE(symbol->st_info) != STT_FUNC)
		return NULL;
	if (landmark.kind == LANDMARK_OPERATOR) {
		char *start;
		size_t length = strtoul(name + strlen(OPERATOR_PREFIX), &start, 10);
		void *entry = table_put(search->names, start, strnlen(start, length), 1, NULL);
		TRY_ALLOC(entry);
		landmark.name = table_key(entry);
	}
	return vec_add(search->found, landmark);
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct landmark *)a)->address,
		       ((const struct landmark *)b)->address);
}

struct error *landmarks_find(struct landmarks *landmarks, const struct code_place *place,
			     const struct landmark **ret)
{
	static const struct landmark none = { .name = "" };
	const struct code_module *module = place->module;
	bool is_new;
	landmark_list *list = table_put(&landmarks->modules, &module->id, sizeof(module->id),
					sizeof(*list), &is_new);
	TRY_ALLOC(list);
	if (is_new && module->has_code && module->role == MODULE_TARGET &&
	    !code_module_is_outdated(module)) {
		TRY(host_module_visit_symbols(&module->file, note_symbol,
					      &(struct search){ &landmarks->names, list }));
		vec_sort(list, by_address);
	}
	const struct landmark *below = vec_floor(list, address, place->address);
	*ret = below && place->address - below->address < below->size ? below : &none;
	return NULL;
}

/* tools/autograd/load_derivatives.py puts the operator's name in camel case before "Backward". */
bool operator_makes_class(const char *name, size_t name_length, const char *node_class)
{
	/* It wraps the node of any operator that writes into a view. */
	if (strcmp(node_class, "CopySlices") == 0)
		return memmem(name, name_length, "__", 2) ||
		       (name_length && name[name_length - 1] == '_');
	const char *stem_end = NULL, *end = name + name_length;
	for (const char *at = node_class; (at = strstr(at, "Backward")); at++)
		stem_end = at;
	if (!stem_end || stem_end == node_class)
		return false;
	for (const char *letter = node_class; letter < stem_end; letter++, name++) {
		while (name < end && *name == '_')
			name++;
		if (name == end || tolower((unsigned char)*name) != tolower((unsigned char)*letter))
			return false;
	}
	return name == end || *name == '_';
}
