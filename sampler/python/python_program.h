/* What is known of the objects of one Python program. Its launches and its CPU samples share it. */
#pragma once

#include "sampler/python/module_tree.h"
#include "sampler/python/thread_names.h"

struct python_program {
	pid_t pid;
	unsigned users;
	struct python_heap heap;
	struct error *why_unreadable; /* or NULL */
	struct module_tree modules;
	struct thread_names threads;
	struct table sought_sources; /* the names of files */
};

typedef VEC(struct python_program *) python_programs;

/*
 * The program that a process runs, from `programs` if it is there; NULL without memory. Set
 * `heap.process` before each use.
 */
struct python_program *python_program_open(python_programs *programs, const struct process *process,
					   const struct python_runtime *runtime);
/* Accepts NULL. */
void python_program_close(python_programs *programs, struct python_program *program);
