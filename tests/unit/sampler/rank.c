#include "sampler/os/rank.h"

#include "tests/support/child.h"

static struct short_text rank_with(const char *assignments)
{
	AUTO_ENVIRONMENT struct environment environment = { { strdup(assignments),
							      strlen(assignments) } };
	for (char *space; (space = memchr(environment.text.data, ' ', environment.text.size));)
		*space = '\0';
	return rank_in(&environment);
}

Test(rank, children_of_one_task_differ_and_tasks_keep_their_own)
{
	static const char *const cases[][2] = {
		{ "SLURM_PROCID=0 LOCAL_RANK=0", "0" },
		{ "SLURM_PROCID=0 LOCAL_RANK=1", "1" },
		{ "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=1 LOCAL_RANK=1", "1" },
		{ "SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_NTASKS=2 WORLD_SIZE=16 LOCAL_RANK=0", "8" },
		{ "SLURM_PROCID=1 SLURM_LOCALID=0 LOCAL_WORLD_SIZE=4 LOCAL_RANK=3", "7" },
		{ "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 WORLD_SIZE=4 LOCAL_RANK=1", "3" },
		/* A script of sbatch --ntasks=2 that starts both ranks without srun. */
		{ "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=2 WORLD_SIZE=2 LOCAL_RANK=1", "1" },
		/* How many the first node has is not known. */
		{ "SLURM_PROCID=1 SLURM_LOCALID=0 LOCAL_RANK=3", "" },
		{ "SLURM_PROCID=1 LOCAL_RANK=3 RANK=11", "11" },
		/* A task for each GPU. */
		{ "SLURM_PROCID=9 SLURM_LOCALID=1 LOCAL_RANK=1", "9" },
		{ "SLURM_PROCID=9 SLURM_LOCALID=1 LOCAL_RANK=0", "9" },
		{ "SLURM_PROCID=9 SLURM_NTASKS=16 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8 LOCAL_RANK=1",
		  "9" },
		{ "SLURM_PROCID=8 SLURM_LOCALID=0 SLURM_NTASKS=16 LOCAL_WORLD_SIZE=8 SLURM_NNODES=2 LOCAL_RANK=0",
		  "8" },
		/* No launcher of tasks. */
		{ "LOCAL_RANK=2", "2" },
		{ "LOCAL_RANK=2 NODE_RANK=1 LOCAL_WORLD_SIZE=4", "6" },
		{ "LOCAL_RANK=2 NODE_RANK=1", "" },
		{ "LOCAL_RANK=-1", "" },
		/* Other launchers, within an allocation of Slurm's. */
		{ "SLURM_PROCID=0 FLUX_TASK_RANK=3", "3" },
		{ "SLURM_PROCID=0 PALS_RANKID=4", "4" },
		{ "SLURM_PROCID=0 MV2_COMM_WORLD_RANK=5", "5" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct short_text rank = rank_with(cases[i][0]);
		cr_expect_str_eq(rank.text, cases[i][1], "%s gives \"%s\"", cases[i][0], rank.text);
	}
}
