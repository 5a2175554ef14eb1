#include "sampler/os/rank.h"

#include <inttypes.h>

#include "base/hash.h"

#define UNKNOWN (-1)

/* What a launcher tells each of its tasks: the task's number, their count, its number on the node.
 */
struct launcher {
	const char *task, *tasks, *task_on_node;
};

/* The innermost first: Slurm may start mpirun, which numbers its own processes. */
static const struct launcher launchers[] = {
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK" },
	{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK" },
	/* srun --mpi=pmix sets it beside Slurm's own. */
	{ "PMIX_RANK", "SLURM_NTASKS", "SLURM_LOCALID" },
	{ "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID" },
	{ "PALS_RANKID", NULL, "PALS_LOCAL_RANKID" },
	{ "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID" },
	{ "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID" },
};

/* Nothing but a number goes from the environment into a recording or the name of a file. */
static int64_t number_in(const struct environment *environment, const char *name)
{
	const char *text = name ? environment_get(environment, name) : NULL;
	uint64_t number;
	return text && text_parse_uint(text, &number) && number <= INT32_MAX ? (int64_t)number
									     : UNKNOWN;
}

/* `count` is how many ranks each task starts. */
static int64_t rank_of_child(int64_t task, int64_t count, int64_t local_rank)
{
	/* A batch script counts as task 0 of all that were allotted, and may start every rank. */
	if (!task)
		return local_rank;
	return count > 0 ? task * count + local_rank % count : UNKNOWN;
}

/* The process is the task itself, or one of several children that have inherited its number. */
static int64_t rank_under(const struct environment *environment, const struct launcher *launcher,
			  int64_t task, int64_t local_rank)
{
	int64_t tasks = number_in(environment, launcher->tasks),
		ranks = number_in(environment, "WORLD_SIZE");
	if (tasks > 0 && ranks > 0 && ranks % tasks == 0)
		return rank_of_child(task, ranks / tasks, local_rank);
	int64_t task_on_node = number_in(environment, launcher->task_on_node),
		ranks_on_node = number_in(environment, "LOCAL_WORLD_SIZE");
	bool shares_node =
		task_on_node > 0 || (tasks > 1 && tasks != number_in(environment, "SLURM_NNODES"));
	if (!shares_node && ranks_on_node > 0)
		return rank_of_child(task, ranks_on_node, local_rank);
	/* A task that sees only its own GPU often has a LOCAL_RANK of 0. */
	if (!local_rank || local_rank == task_on_node || (task && task_on_node == UNKNOWN))
		return task;
	return rank_of_child(task, UNKNOWN, local_rank);
}

static int64_t find_rank(const struct environment *environment)
{
	int64_t rank = number_in(environment, "RANK"),
		local_rank = number_in(environment, "LOCAL_RANK");
	if (rank != UNKNOWN)
		return rank;
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		int64_t task = number_in(environment, launchers[i].task);
		if (task != UNKNOWN)
			return local_rank == UNKNOWN
				       ? task
				       : rank_under(environment, &launchers[i], task, local_rank);
	}
	/* Lightning's launcher sets these, and no RANK. */
	int64_t node = number_in(environment, "NODE_RANK");
	return local_rank == UNKNOWN
		       ? UNKNOWN
		       : rank_of_child(MAX(node, 0), number_in(environment, "LOCAL_WORLD_SIZE"),
				       local_rank);
}

struct short_text rank_in(const struct environment *environment)
{
	struct short_text text = { "" };
	int64_t rank = find_rank(environment);
	if (rank != UNKNOWN)
		snprintf(text.text, sizeof(text.text), "%" PRId64, rank);
	return text;
}

uint64_t job_in(const struct environment *environment)
{
	static const char *const names[] = { "SLURM_JOB_ID",
					     "SLURM_STEP_ID",
					     "SLURM_RESTART_COUNT",
					     "PBS_JOBID",
					     "LSB_JOBID",
					     "PMIX_NAMESPACE",
					     "OMPI_MCA_ess_base_jobid",
					     "OMPI_COMM_WORLD_SIZE",
					     "PMI_SIZE",
					     "TORCHELASTIC_RUN_ID",
					     "TORCHELASTIC_RESTART_COUNT",
					     "MASTER_PORT",
					     "WORLD_SIZE",
					     "FLUX_JOB_ID",
					     "PALS_APID" };
	uint64_t job = 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = environment_get(environment, names[i]);
		if (value)
			job = XXH3_64bits_withSeed(value, strlen(value), job + i);
	}
	return job;
}
