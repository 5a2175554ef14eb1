#include "sampler/os/process_end.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/gvisor.h"
#include "sampler/os/proc_fields.h"

/* struct pidfd_info of <linux/pidfd.h>. From Linux 6.15 it keeps the status after the wait. */
struct exit_info {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t status;
};

#define GET_EXIT_INFO _IOWR(0xff, 11, struct exit_info)

enum {
	INFO_HAS_EXIT = 1 << 3
};

int process_end_watch(const struct process *process)
{
	return (int)syscall(SYS_pidfd_open, process->pid, 0);
}

static bool runs_any_program(const struct process *process)
{
	char first;
	AUTO_CLOSE int maps = openat(process->folder_fd, "maps", O_RDONLY | O_CLOEXEC);
	return read(maps, &first, 1) == 1;
}

struct process_end process_end_of(const struct process *process, int watch)
{
	/* Its open files of /proc follow an exec, and its exit code is always 0. */
	if (runs_under_gvisor())
		return (struct process_end){ runs_any_program(process) ? END_PERHAPS_BY_EXEC
								       : END_UNKNOWN };
	if (process_runs_same_program(process))
		return (struct process_end){ END_NOT_YET };
	if (runs_any_program(process))
		return (struct process_end){ END_BY_EXEC };
	long status;
	if (process_stat_number(process, STAT_EXIT_CODE, &status))
		return (struct process_end){ END_WITH_STATUS, (int)status };
	struct exit_info info = { .mask = INFO_HAS_EXIT };
	if (ioctl(watch, GET_EXIT_INFO, &info) == 0 && (info.mask & INFO_HAS_EXIT))
		return (struct process_end){ END_WITH_STATUS, info.status };
	return (struct process_end){ END_UNKNOWN };
}
