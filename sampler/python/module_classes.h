/* Which classes of a process are PyTorch's modules, and what an instance of one holds. */
#pragma once

#include "sampler/python/python_heap.h"

struct module_class {
	const char *name;
	/* For a wrapper, such as DDP's: the key of the module that it stands for. Else NULL. */
	const char *wrapped_key;
};

/* All zeroes but the heap is ready. */
struct module_classes {
	struct python_heap *heap;
	struct table by_type, names, wrappers;
};

/* A module, and the address of its class. */
struct module_object {
	uint64_t address, type;
};

void module_classes_deinit(struct module_classes *classes);
/* NULL for a type that is no module's. One that can no longer be read is as it was last seen. */
const struct module_class *module_class_of(struct module_classes *classes, uint64_t type);
/* The module that is at an address now, or that it wraps; all zeroes if there is none. */
struct module_object module_at(struct module_classes *classes, uint64_t address);
/* The same for an object that was seen at `time`, and may have been freed since. */
struct module_object module_unwrap(struct module_classes *classes, struct module_object seen,
				   uint64_t time);
/* Its `_modules`, which is a dict but for TorchScript; 0 if it has none. */
uint64_t module_children(struct module_classes *classes, uint64_t address);
