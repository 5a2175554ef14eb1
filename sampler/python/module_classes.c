#include "sampler/python/module_classes.h"

#include "base/clock.h"

enum {
	MOST_TYPES = 1 << 16,
	MOST_WRAPPERS = 1 << 16,
	DEEPEST_WRAPPING = 8
};

/* By class, since a model's own child may be called `module` too. */
static const struct {
	const char *class, *key;
} wrappers[] = {
	{ "DistributedDataParallel", "module" },
	{ "DataParallel", "module" },
	{ "FullyShardedDataParallel", "_fsdp_wrapped_module" },
	{ "ActivationWrapper", "_checkpoint_wrapped_module" },
	{ "OptimizedModule", "_orig_mod" },
	{ "DeepSpeedEngine", "module" },
	{ "Float16Module", "module" }, /* Megatron's */
};

struct known_type {
	uint64_t read_since;
	const char *name;
	struct module_class class; /* without a name if it is no module's */
};

struct known_wrapper {
	struct module_object wrapped;
	uint64_t changed_at;
};

void module_classes_deinit(struct module_classes *classes)
{
	table_deinit(&classes->by_type);
	table_deinit(&classes->names);
	table_deinit(&classes->wrappers);
}

static bool examine(struct python_heap *heap, uint64_t type, const char *name,
		    struct module_class *ret)
{
	AUTO_VEC python_items bases = { 0 };
	if (!python_type_bases(heap, type, &bases))
		return false;
	*ret = (struct module_class){ 0 };
	bool is_module = false;
	const char *shown = name;
	vec_each(base, &bases) {
		char base_name[PYTHON_LONGEST_NAME];
		if (!python_type_name(heap, base->value, base_name))
			return false;
		is_module |= strcmp(base_name, "Module") == 0 &&
			     python_type_is_from(heap, base->value, "torch.nn.modules.module");
		/* fully_shard wraps nothing, but gives the module a subclass with this prefix. */
		if (strcmp(base_name, "FSDPModule") == 0 && starts_with(name, "FSDP"))
			shown = name + strlen("FSDP");
		for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++) {
			if (strcmp(base_name, wrappers[i].class) == 0)
				ret->wrapped_key = wrappers[i].key;
		}
	}
	ret->name = is_module ? shown : NULL;
	return true;
}

const struct module_class *module_class_of(struct module_classes *classes, uint64_t type)
{
	struct known_type *known = table_find(&classes->by_type, &type, sizeof(type));
	if (!known && type && table_count(&classes->by_type) < MOST_TYPES)
		known = table_put(&classes->by_type, &type, sizeof(type), sizeof(*known), NULL);
	if (!known)
		return NULL;
	/* A class can be freed too, and another made in its place. */
	char name[PYTHON_LONGEST_NAME];
	if (known->read_since != classes->heap->read_since &&
	    python_type_name(classes->heap, type, name) &&
	    (!known->name || strcmp(known->name, name) != 0)) {
		known->name = table_intern(&classes->names, name);
		if (!known->name || !examine(classes->heap, type, known->name, &known->class))
			*known = (struct known_type){ 0 };
	}
	known->read_since = classes->heap->read_since;
	return known->class.name ? &known->class : NULL;
}

uint64_t module_children(struct module_classes *classes, uint64_t address)
{
	return python_attribute(classes->heap, address, "_modules");
}

static void remember_wrapper(struct module_classes *classes, struct module_object wrapper,
			     struct module_object wrapped)
{
	if (table_count(&classes->wrappers) >= MOST_WRAPPERS)
		table_deinit(&classes->wrappers);
	struct known_wrapper *known =
		table_put(&classes->wrappers, &wrapper, sizeof(wrapper), sizeof(*known), NULL);
	if (known && known->wrapped.address && known->wrapped.address != wrapped.address)
		known->changed_at = clock_now();
	if (known)
		known->wrapped = wrapped;
}

struct module_object module_at(struct module_classes *classes, uint64_t address)
{
	struct module_object way[DEEPEST_WRAPPING];
	for (size_t depth = 0; depth < DEEPEST_WRAPPING; depth++) {
		way[depth] =
			(struct module_object){ address, python_type_of(classes->heap, address) };
		const struct module_class *class = module_class_of(classes, way[depth].type);
		uint64_t children = class ? module_children(classes, address) : 0;
		if (!children)
			break;
		/* Another library's class of a wrapper's name may wrap nothing. */
		address = class->wrapped_key
				  ? python_dict_get(classes->heap, children, class->wrapped_key)
				  : 0;
		if (address)
			continue;
		for (size_t i = 0; i < depth + (class->wrapped_key != NULL); i++)
			remember_wrapper(classes, way[i], way[depth]);
		return way[depth];
	}
	return (struct module_object){ 0 };
}

struct module_object module_unwrap(struct module_classes *classes, struct module_object seen,
				   uint64_t time)
{
	const struct module_class *class = module_class_of(classes, seen.type);
	if (class && !class->wrapped_key)
		return seen;
	(void)module_at(classes, seen.address);
	const struct known_wrapper *known = table_find(&classes->wrappers, &seen, sizeof(seen));
	return class && known && known->changed_at < time ? known->wrapped
							  : (struct module_object){ 0 };
}
