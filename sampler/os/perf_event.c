#include "sampler/os/perf_event.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/gvisor.h"
#include "bpf/loader.h"

static size_t mapped_size(const struct perf_event *event)
{
	return event->ring_size + (size_t)getpagesize();
}

static struct error *explain_refusal(int code)
{
	struct error *error = error_os(code, "perf_event_open failed");
	if (code == EMFILE)
		return error_advise(error, "Raise the limit on open files, with ulimit -n.");
	if (runs_under_gvisor())
		return error_advise(error, "gVisor has no perf events. " GVISOR_REMEDY);
	if (code != EPERM && code != EACCES)
		return error_advise(
			error, "It needs a kernel with perf events, which some sandboxes lack.");
	return error_advise(
		error,
		"%s Without capabilities it needs a kernel.perf_event_paranoid of 2 or less, and Docker's default filter forbids it.",
		loader_advice_on_rights());
}

static struct error *start(struct perf_event *event, pid_t thread, struct perf_request *request)
{
	struct perf_event_attr *attributes = &request->attributes;
	attributes->size = sizeof(*attributes);
	attributes->type = PERF_TYPE_SOFTWARE;
	attributes->disabled = attributes->use_clockid = attributes->exclude_hv = 1;
	attributes->clockid = CLOCK_MONOTONIC;
	event->fd =
		(int)syscall(SYS_perf_event_open, attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event->fd < 0)
		return explain_refusal(errno);
	if (request->ring_size) {
		void *ring = mmap(NULL, mapped_size(event), PROT_READ | PROT_WRITE, MAP_SHARED,
				  event->fd, 0);
		if (ring == MAP_FAILED)
			return error_advise(error_os(errno, "cannot map a buffer of perf_event"),
					    "Raise the limit on locked memory, with ulimit -l.");
		event->ring = ring;
	}
	if ((request->program >= 0 &&
	     ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, request->program) < 0) ||
	    ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return error_advise(error_os(errno, "cannot start a perf event"), "Try --no-bpf.");
	return NULL;
}

struct error *perf_event_start(struct perf_event *event, pid_t thread, struct perf_request request)
{
	*event = (struct perf_event){ .fd = -1, .ring_size = request.ring_size };
	struct error *error = start(event, thread, &request);
	if (error)
		perf_event_close(event);
	return error;
}

void perf_event_close(struct perf_event *event)
{
	if (event->ring)
		munmap(TAKE(event->ring), mapped_size(event));
	close_descriptor(&event->fd);
}

bool perf_event_has_ended(const struct perf_event *event)
{
	struct pollfd state = { .fd = event->fd };
	return poll(&state, 1, 0) > 0;
}

struct error *perf_event_consume(struct perf_event *event, perf_handler *handler, void *context)
{
	if (!event->ring)
		return NULL;
	const char *data = (const char *)event->ring + event->ring->data_offset;
	uint64_t head = __atomic_load_n(&event->ring->data_head, __ATOMIC_ACQUIRE);
	struct error *error = NULL;
	for (uint64_t tail = event->ring->data_tail; !error && tail < head;) {
		/* Sizes are multiples of 8, so a header never wraps. */
		size_t at = tail % event->ring_size, first = event->ring_size - at;
		const struct perf_event_header *record = (const void *)(data + at);
		AUTO_FREE char *joined = NULL;
		if (record->size > first) {
			TRY_ALLOC(joined = malloc(record->size));
			memcpy(mempcpy(joined, record, first), data, record->size - first);
		}
		error = handler(context, joined ? (const void *)joined : record);
		tail += record->size;
		__atomic_store_n(&event->ring->data_tail, tail, __ATOMIC_RELEASE);
	}
	return error;
}

struct error *list_threads(pid_t pid, thread_list *threads)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return NULL;
	struct error *error = NULL;
	for (const struct dirent *entry; !error && (entry = readdir(folder));) {
		pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
		if (thread > 0)
			error = vec_add(threads, thread);
	}
	closedir(folder);
	return error;
}
