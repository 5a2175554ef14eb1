#include "sampler/hang/dump.h"

#include <errno.h>
#include <limits.h>

#include "profile/origin.h"
#include "report/hang/hang_output.h"
#include "tools/processes.h"
#include "tools/tools.h"

static const char help[] =
	"Usage: gpusample dump -p PID[,PID...] [--json]\n"
	"       gpusample dump FILE... [--json]\n"
	"Prints the Python and native stacks of every thread of running processes and their\n"
	"descendants, and loads nothing into them. Processes that stand alike are grouped, and the odd\n"
	"one comes first. A FILE is a recording in which nothing was launched.\n\n"
	"  sudo gpusample dump -p 4711\n\n"
	"  -p, --pid PID[,PID...]  the processes\n"
	"  --json                  print JSON\n";

/* Frames are named through a recording, which lasts only until it has been read. */
static struct error *load_running(struct process_groups *groups, const pid_list *pids)
{
	allow_many_files();
	char folder[PATH_MAX], path[PATH_MAX + 16];
	const char *home = getenv("TMPDIR") ?: P_tmpdir;
	snprintf(folder, sizeof(folder), "%s/gpusample-XXXXXX", home);
	if (!mkdtemp(folder))
		return error_advise(error_os(errno, "cannot make a folder in %s", home),
				    "Set TMPDIR to a folder that you can write to.");
	snprintf(path, sizeof(path), "%s/dump.data", folder);
	struct error *error =
		dump_write(pids->items, pids->count, path)
			?: process_groups_load(groups, (const char *[]){ path, NULL });
	unlink(path);
	rmdir(folder);
	return error;
}

struct error *print_any_hang(const struct reading *reading)
{
	AUTO_VEC VEC(const char *) paths = { 0 };
	vec_each(recording, &reading->run.recordings) {
		if (*recording_meta(recording, META_HANG))
			TRY(vec_add(&paths, recording->path));
	}
	if (!paths.count || reading->json)
		return NULL;
	TRY(vec_add(&paths, NULL));
	CLEANUP(process_groups_deinit) struct process_groups groups = { 0 };
	TRY(process_groups_load(&groups, paths.items));
	putchar('\n');
	return hang_print(&groups, stdout);
}

static struct error *run(const pid_list *pids, const char *const *paths, bool as_json)
{
	CLEANUP(process_groups_deinit) struct process_groups groups = { 0 };
	TRY(pids->count ? load_running(&groups, pids) : process_groups_load(&groups, paths));
	if (as_json)
		return hang_print_json(&groups, stdout);
	warnings_print(&groups.profile, ON_ALL_DATA | IN_STACKS);
	return hang_print(&groups, stdout);
}

int dump_main(int argc, char **argv)
{
	static const struct option options[] = { { "pid", required_argument, NULL, 'p' },
						 { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	AUTO_VEC pid_list pids = { 0 };
	bool as_json = false;
	for (int option; (option = getopt_long(argc, argv, ":hp:", options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (option == 'j')
			as_json = true;
		else if (option != 'p')
			return option_error(argv, option);
		else if (!parse_pids(&pids, optarg))
			return usage_error(argv[0], "-p takes process ids");
	}
	if (!pids.count == (optind == argc))
		return usage_error(argv[0], "give either -p PID or recordings");
	return status_of(run(&pids, (const char *const *)argv + optind, as_json));
}
