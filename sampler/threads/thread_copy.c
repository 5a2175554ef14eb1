#include "sampler/threads/thread_copy.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/util.h"
#include "bpf/python_walk.h"

struct thread_copier {
	struct snapshot_draft draft;
	pid_t thread;
	uint64_t list_offset; /* a tracer, which has no such list, could not find it */
};

/* Unlike /proc/PID/mem, this call never reads the memory of a device. */
DRAFT_INLINE int draft_read(struct snapshot_draft *draft, void *to, __u64 address, __u64 size)
{
	return process_vm_readv(
		       ((struct thread_copier *)draft)->thread, &(struct iovec){ to, size }, 1,
		       &(struct iovec){ (void *)(uintptr_t)address, size }, 1, 0) == (ssize_t)size;
}

DRAFT_INLINE void draft_move(void *to, const void *from, __u64 size)
{
	memcpy(to, from, size);
}

DRAFT_INLINE void draft_fetch_excerpts(struct snapshot_draft *draft)
{
	while (draft->excerpts_fetched < draft->snapshot.excerpt_count) {
		struct snapshot_excerpt *excerpt = &draft->excerpts[draft->excerpts_fetched++];
		if (!draft_read(draft, draft->data + excerpt->offset, excerpt->address,
				(size_t)excerpt->word_count * 8))
			excerpt->word_count = 0;
	}
}

/* 0 if it has none, or we lack the right to ask. */
static uint64_t robust_list_of(pid_t thread)
{
	uint64_t head = 0;
	size_t size;
	return syscall(SYS_get_robust_list, thread, &head, &size) == 0 ? head : 0;
}

/*
 * Python knows a thread by its pthread_t, which only a stopped thread's registers would give. But
 * glibc tells the kernel of a list that lies in that descriptor, at a place that has not moved
 * since version 2.4.
 */
static uint64_t find_list_offset(void)
{
	return robust_list_of(0) - (uintptr_t)pthread_self();
}

static uint64_t descriptor_of(pid_t thread, uint64_t list_offset)
{
	uint64_t head = robust_list_of(thread);
	return head ? head - list_offset : 0;
}

uint64_t pthread_of(pid_t thread)
{
	return descriptor_of(thread, find_list_offset());
}

struct thread_copier *thread_copier_new(void)
{
	struct thread_copier *copier = calloc(1, sizeof(*copier));
	if (copier)
		copier->list_offset = find_list_offset();
	return copier;
}

static uint64_t first_thread_top(const struct process *process)
{
	for (size_t i = process->mappings.count; i--;) {
		if (strcmp(process->mappings.items[i].path, "[stack]") == 0)
			return process->mappings.items[i].end - 1;
	}
	return 0;
}

static void copy_stack(struct snapshot_draft *draft, const struct process *process)
{
	uint64_t span = MIN(draft_stack_span(draft, first_thread_top(process)), SNAPSHOT_MAX_PAGES);
	if (draft_copy_whole_stack(draft, span))
		return;
	for (uint64_t page = 0; page < span && draft_copy_page(draft, page); page++)
		continue;
}

const struct snapshot *thread_copy(struct thread_copier *copier, struct thread_to_copy thread)
{
	struct snapshot_draft *draft = &copier->draft;
	struct snapshot *snapshot = &draft->snapshot;
	copier->thread = thread.view->id;
	*snapshot = (struct snapshot){ .cookie = SNAPSHOT_OF_HOST | (uint64_t)thread.process->pid,
				       .time = clock_now(),
				       .ip = thread.view->ip,
				       .sp = thread.view->sp,
				       .bp = thread.bp,
				       .bx = thread.bx,
				       .own_thread = thread.identity->own_id,
				       .thread = (uint32_t)thread.view->id,
				       .is_blocking = thread.view->state != HOST_RUNNING };
	memcpy(snapshot->thread_name, thread.identity->name, sizeof(snapshot->thread_name));
	draft_begin(draft);
	draft->thread = descriptor_of(thread.view->id, copier->list_offset);
	if (snapshot->sp)
		copy_stack(draft, thread.process);
	if (thread.python && draft->thread) {
		draft->python = *thread.python;
		python_walk(draft, &(struct python_hint){ 0 });
	}
	/* The sample's last page is not whole. */
	if (thread.sample && thread.sample->page_count && draft->is_contiguous) {
		size_t pages = thread.sample->page_count;
		memcpy(draft->data, thread.sample + 1,
		       (pages < snapshot->page_count ? pages - 1 : snapshot->page_count) *
			       SNAPSHOT_PAGE_SIZE);
	}
	return snapshot;
}
