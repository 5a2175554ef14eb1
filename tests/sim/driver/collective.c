/* Collectives between processes, which meet in a shared file. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/sim/driver/driver.h"

enum {
	MOST_RANKS = 64,
	PATIENCE_SECONDS = 60
};

static struct meeting {
	_Atomic uint32_t arrivals; /* of all ranks, at all collectives so far */
	/* A rank can be at most one collective ahead of another. */
	_Atomic uint64_t starts[2][MOST_RANKS];
} * meeting;
static uint32_t own_rank, rank_count, collectives;

void sim_connect_ranks(const char *path, unsigned rank, unsigned count)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || count > MOST_RANKS || rank >= count || ftruncate(fd, sizeof(*meeting)) < 0 ||
	    (meeting = mmap(NULL, sizeof(*meeting), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
		    MAP_FAILED) {
		dprintf(STDERR_FILENO, "sim: rank %u of %u cannot meet in %s\n", rank, count, path);
		abort();
	}
	close(fd);
	own_rank = rank;
	rank_count = count;
}

bool collective_has_peers(const struct sim_run *run)
{
	return meeting && starts_with(run->kernel->name, "ncclDevKernel_");
}

uint64_t collective_meet(uint64_t start)
{
	_Atomic uint64_t *starts = meeting->starts[collectives % 2];
	uint32_t all = ++collectives * rank_count, seen;
	starts[own_rank] = start;
	if (++meeting->arrivals == all)
		syscall(SYS_futex, &meeting->arrivals, FUTEX_WAKE, MOST_RANKS);
	for (uint64_t since = clock_now(); (seen = meeting->arrivals) < all;) {
		if (clock_now() - since > PATIENCE_SECONDS * SECOND) {
			dprintf(STDERR_FILENO, "sim: rank %u waited in vain\n", own_rank);
			abort();
		}
		syscall(SYS_futex, &meeting->arrivals, FUTEX_WAIT, seen, &(struct timespec){ 1 });
	}
	for (uint32_t rank = 0; rank < rank_count; rank++)
		start = MAX(start, starts[rank]);
	return start;
}
