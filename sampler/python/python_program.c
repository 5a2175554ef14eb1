#include "sampler/python/python_program.h"

struct python_program *python_program_open(python_programs *programs, const struct process *process,
					   const struct python_runtime *runtime)
{
	vec_each(known, programs) {
		if ((*known)->pid == process->pid && process_runs_same_program(process) &&
		    python_heap_exists(&(*known)->heap)) {
			(*known)->users++;
			return *known;
		}
	}
	AUTO_FREE struct python_program *program = malloc(sizeof(*program));
	if (!program || vec_add(programs, program) != NULL)
		return NULL;
	*program = (struct python_program){ process->pid, .users = 1,
					    .modules.classes.heap = &program->heap };
	program->why_unreadable = python_heap_init(&program->heap, process, runtime);
	return TAKE(program);
}

void python_program_close(python_programs *programs, struct python_program *program)
{
	if (!program || --program->users)
		return;
	vec_keep(known, programs, *known != program);
	table_deinit(&program->sought_sources);
	thread_names_deinit(&program->threads);
	module_tree_deinit(&program->modules);
	python_heap_deinit(&program->heap);
	error_free(program->why_unreadable);
	free(program);
}
