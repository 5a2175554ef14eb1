#include "sampler/agent/runtime/snapshot.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/util.h"
#include "bpf/go_walk.h"
#include "bpf/python_walk.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/runtime/probe.h"
#include "sampler/agent/runtime/snapshot_copy.h"

extern void *__libc_stack_end; /* NOLINT: glibc's name */

/* A lane's writer works here: the launching thread may have little stack to spare. */
static struct workplace {
	struct snapshot_draft draft;
	struct copier copier;
	struct iovec pieces[256];
	unsigned char residency[SNAPSHOT_SPAN_PAGES];
} workplaces[SNAPSHOT_LANES];

static __thread struct python_hint hint;

/* A launch would pay more for the first touch of a page than for its snapshot. */
void snapshot_reset(void)
{
	if (shared->snapshots.is_probed || settings.stacks == STACKS_OFF)
		return;
	for (size_t at = 0; at < SNAPSHOT_LANE_SIZE; at += SNAPSHOT_PAGE_SIZE)
		shared->snapshots.lane_bytes[0][at] = 0;
}

static struct workplace *workplace_of(struct snapshot_draft *draft)
{
	return (struct workplace *)draft;
}

DRAFT_INLINE int draft_read(struct snapshot_draft *draft, void *to, __u64 address, __u64 size)
{
	return copier_gather(&workplace_of(draft)->copier, to,
			     &(struct iovec){ (void *)(uintptr_t)address, size }, 1);
}

DRAFT_INLINE void draft_move(void *to, const void *from, __u64 size)
{
	memcpy(to, from, size);
}

DRAFT_INLINE void draft_fetch_excerpts(struct snapshot_draft *draft)
{
	struct workplace *place = workplace_of(draft);
	while (draft->excerpts_fetched < draft->snapshot.excerpt_count) {
		struct snapshot_excerpt *batch = &draft->excerpts[draft->excerpts_fetched];
		size_t count = MIN(draft->snapshot.excerpt_count - draft->excerpts_fetched,
				   ARRAY_SIZE(place->pieces));
		draft->excerpts_fetched += count;
		for (size_t i = 0; i < count; i++)
			place->pieces[i] = (struct iovec){ (void *)(uintptr_t)batch[i].address,
							   (size_t)batch[i].word_count * 8 };
		if (copier_gather(&place->copier, draft->data + batch->offset, place->pieces,
				  count))
			continue;
		for (size_t i = 0; i < count; i++)
			batch[i].word_count = 0;
	}
}

static void drop_last_page_if_blank(struct snapshot_draft *draft)
{
	const uint8_t *page = draft->data + draft->snapshot.data_size - SNAPSHOT_PAGE_SIZE;
	if (page[0] || memcmp(page, page + 1, SNAPSHOT_PAGE_SIZE - 1) != 0)
		return;
	draft->snapshot.page_count--;
	draft->snapshot.data_size -= SNAPSHOT_PAGE_SIZE;
}

static void copy_stack(struct workplace *place, bool may_make_rare_calls)
{
	struct snapshot_draft *draft = &place->draft;
	uint64_t span = draft_stack_span(draft, (uintptr_t)__libc_stack_end);
	if (draft_copy_whole_stack(draft, span))
		return;
	/* Pages that were never touched hold no frames. Without mincore, their zeroes show them. */
	bool knows_residency =
		may_make_rare_calls && syscall(SYS_mincore, draft_stack_base(draft),
					       span * SNAPSHOT_PAGE_SIZE, place->residency) == 0;
	for (uint64_t page = 0; page < span && draft->snapshot.page_count < SNAPSHOT_MAX_PAGES;
	     page++) {
		if (knows_residency && !(place->residency[page] & 1))
			continue;
		if (!draft_copy_page(draft, page))
			break;
		drop_last_page_if_blank(draft);
	}
}

/* Asked each time: a filter can come at any moment, and for one thread alone. */
bool snapshot_may_make_rare_calls(void)
{
	return shared->snapshots.has_harmless_filter || prctl(PR_GET_SECCOMP) == 0;
}

static void fill_draft(struct workplace *place, const struct snapshot_area *area,
		       const struct probe_registers *registers, uint32_t correlation)
{
	struct snapshot_draft *draft = &place->draft;
	struct snapshot *snapshot = &draft->snapshot;
	draft_begin(draft);
	draft->thread = (uintptr_t)pthread_self();
	snapshot->correlation = correlation;
	snapshot->time = clock_now();
	snapshot->ip = registers->ip;
	snapshot->sp = registers->sp;
	snapshot->bp = registers->bp;
	snapshot->bx = registers->bx;
	prctl(PR_GET_NAME, snapshot->thread_name);
	bool may_make_rare_calls = snapshot_may_make_rare_calls();
	copier_begin(&place->copier, may_make_rare_calls);
	snapshot->own_thread = (uint64_t)(place->copier.thread ?: syscall(SYS_gettid));
	copy_stack(place, may_make_rare_calls);
	if (area->has_cgo) {
		draft->cgo = area->cgo;
		go_copy_goroutine(draft);
	}
	if (area->has_python) {
		draft->python = area->python;
		python_walk(draft, &hint);
	}
	copier_end(&place->copier);
}

static void publish(struct snapshot_area *area, size_t lane, uint64_t position,
		    const struct snapshot_draft *draft)
{
	const char *bytes = (const char *)draft + offsetof(struct snapshot_draft, snapshot);
	size_t size = sizeof(draft->snapshot) + draft->snapshot.data_size;
	size_t at = position % SNAPSHOT_LANE_SIZE, first = MIN(size, SNAPSHOT_LANE_SIZE - at);
	memcpy(area->lane_bytes[lane] + at, bytes, first);
	memcpy(area->lane_bytes[lane], bytes + first, size - first);
	/* It fails if the recording ended meanwhile, and the memory is another's. */
	atomic_compare_exchange_strong(&area->lanes[lane].written, &position, position + size);
}

static void take_own_snapshot(struct snapshot_area *area, uint32_t correlation,
			      const struct snapshot_autograd *autograd)
{
	struct probe_registers registers;
	gpusample_read_registers(&registers);
	bool is_done = false;
	for (size_t lane = 0; lane < SNAPSHOT_LANES && !is_done; lane++) {
		struct workplace *place = &workplaces[lane];
		if (__atomic_exchange_n(&place->draft.is_taken, 1, __ATOMIC_ACQUIRE))
			continue;
		uint64_t position = area->lanes[lane].written;
		is_done = position - area->lanes[lane].read <=
			  SNAPSHOT_LANE_SIZE - sizeof(struct snapshot) - SNAPSHOT_MAX_DATA;
		if (is_done) {
			fill_draft(place, area, &registers, correlation);
			place->draft.snapshot.autograd = *autograd;
			publish(area, lane, position, &place->draft);
		}
		__atomic_store_n(&place->draft.is_taken, 0, __ATOMIC_RELEASE);
	}
}

void snapshot_take(uint32_t correlation, const struct snapshot_autograd *autograd)
{
	if (shared->snapshots.is_probed) {
		gpusample_probe_site(correlation, autograd);
		return;
	}
	int saved_errno = errno;
	take_own_snapshot(&shared->snapshots, correlation, autograd);
	errno = saved_errno;
}
