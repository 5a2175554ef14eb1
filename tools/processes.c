#include "tools/processes.h"

#include <limits.h>
#include <sys/resource.h>

bool parse_pids(pid_list *pids, const char *text)
{
	for (char *end;; text = end + 1) {
		long pid = *text >= '0' && *text <= '9' ? strtol(text, &end, 10) : 0;
		if (pid <= 0 || pid > INT_MAX || (*end && *end != ','))
			return false;
		bool known = false;
		vec_each(other, pids)
			known |= *other == pid;
		if (!known && vec_add(pids, (pid_t)pid))
			return false;
		if (!*end)
			return true;
	}
}

void allow_many_files(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		(void)setrlimit(RLIMIT_NOFILE, &limit);
	}
}
