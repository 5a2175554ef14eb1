#include "report/tables/stats.h"
#include "report/output/csv.h"
#include "report/tables/group_stats.h"
#include "report/tables/tree_stats.h"
#include "tools/tools.h"

static const char help[] =
	"Usage: gpusample stats [RUN...] [OPTIONS]\n"
	"Prints each kernel's share, launches, mean and median time, registers and main stalls.\n"
	"By rank, it shows compute, communication and idle time, and which rank the others wait for.\n"
	"A RUN is a recording or a folder of them, by default gpusample.data. Several are summed.\n\n"
	"  gpusample stats\n"
	"  gpusample stats --by module --merge-layers\n"
	"  gpusample stats --by line --kernel gemm\n"
	"  gpusample stats run/ --by rank\n"
	"  gpusample stats run.data --metric samples -n 0 --json\n\n"
	"  --metric NAME   rank by time, samples, launches, cpu, idle, sync or bytes; the default is\n"
	"                  time where kernels were timed, and samples by line, instruction or stall\n"
	"  --by WHAT       a row for each kernel (the default), shape (launch configuration), line,\n"
	"                  instruction, stall, caller, module or operator (of PyTorch), range (of\n"
	"                  NVTX), process, rank or gpu; for cpu, idle and sync the default is caller.\n"
	"                  A caller is your host line that launched the work, and a line is one of a\n"
	"                  kernel's source\n"
	"  --merge-layers  sum modules or ranges that differ only in a number, as layers.*.mlp\n"
	"  -n ROWS         how many rows, 20 by default; 0 for all\n"
	"  --json          print JSON\n"
	"  --csv           print comma-separated values, by default of all rows\n";

/* The host's metrics end in no kernel, so their callers say more. */
static enum grouping default_grouping(const char *metric_name)
{
	return metric_name && metric_is_of_host(metric_named(metric_name)) ? BY_CALLER : BY_KERNEL;
}

static int check(struct reading *reading)
{
	int by = reading->by ? find_word(reading->by, grouping_names)
			     : (int)default_grouping(reading->metric_name);
	if (by < 0)
		return usage_error(
			"stats",
			"--by is kernel, shape, line, instruction, stall, caller, module, operator, range, process, rank or gpu, not '%s'",
			reading->by);
	if (reading->json && reading->csv)
		return usage_error("stats", "give either --json or --csv");
	if (reading->merges_layers && by != BY_MODULE && by != BY_RANGE)
		return usage_error("stats", "--merge-layers needs --by module or --by range");
	/* A script cannot build a tree from some of its rows. */
	if ((reading->csv || (reading->json && grouping_is_tree(by))) && !reading->has_rows)
		reading->rows = 0;
	if (grouping_is_below_kernel(by)) {
		reading->metric_name = reading->metric_name ?: metric_names[METRIC_SAMPLES];
		if (!metric_goes_into_kernels(metric_named(reading->metric_name)))
			return usage_error("stats", "only samples and time can be summed by %s",
					   reading->by);
	}
	if (by != BY_KERNEL)
		groups_init(&reading->groups, by, &reading->run);
	return 0;
}

static enum bearing rests_on(const struct reading *reading)
{
	enum grouping by = reading->groups.by;
	if (grouping_is_below_kernel(by))
		return by == BY_STALL ? ON_SAMPLES : ON_SAMPLES | IN_LINES;
	if (grouping_is_of_gpus(by))
		return ON_TIMES;
	return by == BY_CALLER || grouping_is_tree(by) ? IN_STACKS : HAS_KERNEL_COLUMNS;
}

/* Takes `rows` over. */
static struct error *print_rows(const struct reading *reading, json_t *rows)
{
	AUTO_JSON json_t *owned = rows;
	return reading->csv ? csv_print(owned, stdout)
			    : stats_print_json(&reading->run.profile, reading->metric, TAKE(owned),
					       stdout);
}

static struct error *print_tree(const struct reading *reading)
{
	static const enum frame_kind kinds[] = {
		[BY_MODULE] = FRAME_MODULE, [BY_RANGE] = FRAME_RANGE, [BY_OPERATOR] = FRAME_OPERATOR
	};
	CLEANUP(label_tree_deinit) struct label_tree tree = { kinds[reading->groups.by] };
	TRY(label_tree_sum(&tree, &reading->run.profile, reading->metric));
	struct tree_table table = { &tree, reading->metric, reading->merges_layers, reading->rows };
	return reading->json || reading->csv ? print_rows(reading, tree_stats_rows(&table))
					     : tree_stats_print(&table, stdout);
}

static struct error *run(struct reading *reading)
{
	if (grouping_is_tree(reading->groups.by))
		return print_tree(reading);
	const struct profile *profile = &reading->run.profile;
	struct groups *groups = reading->groups.run ? &reading->groups : NULL;
	if (groups)
		TRY(groups_finish(groups));
	if (!reading->json && !reading->csv)
		return groups ? group_stats_print(groups, reading->metric, reading->rows, stdout)
			      : stats_print(profile, reading->metric, reading->rows, stdout);
	return print_rows(reading, groups ? group_stats_rows(groups, reading->metric, reading->rows)
					  : stats_rows(profile, reading->metric, reading->rows));
}

int stats_main(int argc, char **argv)
{
	return reading_main(&(struct reading_command){ help, "mnjbcL", check, run, rests_on, true },
			    argc, argv);
}
