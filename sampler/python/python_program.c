#include "sampler/python/python_program.h"

struct error *python_program_open(python_programs *programs, const struct process *process,
				  const struct python_runtime *runtime, struct python_program **ret)
{
	vec_each(known, programs) {
		if ((*known)->pid == process->pid && process_runs_same_program(process) &&
		    python_heap_exists(&(*known)->heap)) {
			(*ret = *known)->users++;
			return NULL;
		}
	}
	TRY(vec_reserve(programs, programs->count + 1));
	struct python_program *program = *ret = malloc(sizeof(*program));
	TRY_ALLOC(program);
	*program = (struct python_program){ process->pid, .users = 1,
					    .modules.classes.heap = &program->heap };
	program->why_unreadable = python_heap_init(&program->heap, process, runtime);
	return vec_add(programs, program);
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
