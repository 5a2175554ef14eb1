#include "bpf/stack_probe.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "base/clock.h"
#include "snapshot.skel.h"

/* A target can produce snapshots as fast as we take them, and there is other work to do. */
#define LONGEST_CONSUMPTION (100 * MILLISECOND)

struct stack_probe {
	struct snapshot_bpf *program;
	struct ring_buffer *ring;
	snapshot_handler *handler;
	void *context;
	struct error *error;
	uint64_t deadline;
};

static int on_record(void *argument, void *data, size_t size)
{
	struct stack_probe *probe = argument;
	const struct snapshot *snapshot = data;
	if (size < sizeof(*snapshot) ||
	    snapshot->page_count > (size - sizeof(*snapshot)) / SNAPSHOT_PAGE_SIZE)
		return 0;
	uint64_t start = clock_coarse();
	probe->error = probe->handler(probe->context, snapshot);
	/* Reading a module's debug information takes long once; the snapshots behind it must not
	 * wait. */
	uint64_t end = clock_coarse();
	if (end - start > LONGEST_CONSUMPTION / 10)
		probe->deadline = end + LONGEST_CONSUMPTION;
	return probe->error || end > probe->deadline ? -1 : 0;
}

static struct error *explain(int code, const char *action)
{
	struct error *error = error_os(code, "cannot %s", action);
	if (code == EPERM || code == EACCES)
		return error_advise(error, "Run gpusample record as root, with sudo.");
	return error_advise(error, "Stacks need Linux 5.15 or later, with eBPF and uprobes.");
}

struct error *stack_probe_open(snapshot_handler *handler, void *context, struct stack_probe **ret)
{
	struct stack_probe *probe = malloc(sizeof(*probe));
	TRY_ALLOC(probe);
	*probe = (struct stack_probe){ .handler = handler, .context = context };
	/* libbpf's own messages guess at causes, and mostly wrongly. */
	if (!getenv("LIBBPF_LOG_LEVEL"))
		libbpf_set_print(NULL);
	probe->program = snapshot_bpf__open_and_load();
	if (probe->program)
		probe->ring = ring_buffer__new(stack_probe_fd(probe), on_record, probe, NULL);
	if (!probe->ring) {
		struct error *error = explain(errno, "load the eBPF program");
		stack_probe_close(probe);
		return error;
	}
	*ret = probe;
	return NULL;
}

void stack_probe_close(struct stack_probe *probe)
{
	if (!probe)
		return;
	ring_buffer__free(probe->ring);
	snapshot_bpf__destroy(probe->program);
	free(probe);
}

struct error *stack_probe_attach(struct stack_probe *probe, pid_t pid, int fd, uint64_t offset,
				 uint64_t cookie, struct bpf_link **ret)
{
	/* By descriptor, because the file may have been replaced, or lie in another mount
	 * namespace. */
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = cookie);
	*ret = bpf_program__attach_uprobe_opts(probe->program->progs.on_sampled_launch, pid, path,
					       offset, &options);
	return *ret ? NULL : explain(errno, "attach a uprobe");
}

void stack_probe_detach(struct bpf_link *link)
{
	bpf_link__destroy(link);
}

int stack_probe_fd(const struct stack_probe *probe)
{
	return bpf_map__fd(probe->program->maps.snapshots);
}

struct error *stack_probe_consume(struct stack_probe *probe)
{
	probe->deadline = clock_coarse() + LONGEST_CONSUMPTION;
	/* It fails only when on_record stops it. */
	(void)ring_buffer__consume(probe->ring);
	return TAKE(probe->error);
}

bool snapshot_read(const void *memory, uint64_t address, uint64_t *ret)
{
	const struct snapshot *snapshot = memory;
	uint64_t page = address / SNAPSHOT_PAGE_SIZE - snapshot->sp / SNAPSHOT_PAGE_SIZE;
	if (address % sizeof(*ret) || !snapshot->page_count)
		return false;
	/* A page lies at its own number, or before it by as many pages as were left out. */
	for (uint64_t slot = MIN(page, snapshot->page_count - 1) + 1; slot--;) {
		if (snapshot->page_numbers[slot] == page) {
			memcpy(ret, snapshot->pages[slot] + address % SNAPSHOT_PAGE_SIZE,
			       sizeof(*ret));
			return true;
		}
	}
	return false;
}
