/*
 * Go calls C on the thread's stack, while its own frames are on the goroutine's. runtime.asmcgocall
 * leaves two words above its return address: how much of that stack is in use, and the goroutine,
 * whose second word is the stack's top (asm_amd64.s and runtime2.go in Go's runtime).
 */
#pragma once

#include "bpf/snapshot_draft.h"

#define GO_WORDS_IN_A_STEP 16

DRAFT_STEP(go_seek_switch)
{
	for (int i = 0; i < GO_WORDS_IN_A_STEP; i++) {
		if (draft->position >= draft->end)
			return 0;
		if (draft_word(draft, draft->position) - draft->cgo.start < draft->cgo.size)
			return 0;
		draft->position += 8;
	}
	return 1;
}

DRAFT_STEP(go_copy_page)
{
	struct snapshot *snapshot = &draft->snapshot;
	__u64 page = snapshot->goroutine_sp / SNAPSHOT_PAGE_SIZE + draft->position;
	if (draft->position >= draft->end || snapshot->page_count >= draft_most_pages(draft) ||
	    !draft_read(draft, draft_data(draft, snapshot->data_size), page * SNAPSHOT_PAGE_SIZE,
			SNAPSHOT_PAGE_SIZE))
		return 0;
	snapshot->page_numbers[snapshot->page_count++ & (SNAPSHOT_MAX_PAGES - 1)] =
		SNAPSHOT_GOROUTINE_PAGE + draft->position++;
	snapshot->data_size += SNAPSHOT_PAGE_SIZE;
	return 1;
}

/* Right after the thread's stack has been copied, and with `draft->cgo` set. */
DRAFT_INLINE void go_copy_goroutine(struct snapshot_draft *draft)
{
	struct snapshot *snapshot = &draft->snapshot;
	if (!snapshot->page_count || snapshot->page_count >= draft_most_pages(draft))
		return;
	draft->position = snapshot->sp % SNAPSHOT_PAGE_SIZE / 8 * 8;
	draft->end = snapshot->data_size - 16;
	DRAFT_REPEAT(go_seek_switch, draft);
	__u64 at = draft->position + 8, slot = at / SNAPSHOT_PAGE_SIZE, top = 0;
	FORGET(slot);
	if (draft->position >= draft->end ||
	    !draft_read(draft, &top, draft_word(draft, at + 8) + 8, sizeof(top)))
		return;
	snapshot->cgo_sp =
		draft_stack_base(draft) + at % SNAPSHOT_PAGE_SIZE +
		(__u64)snapshot->page_numbers[slot & (SNAPSHOT_MAX_PAGES - 1)] * SNAPSHOT_PAGE_SIZE;
	snapshot->goroutine_sp = top - draft_word(draft, at);
	draft->is_contiguous = draft->position = 0;
	draft->end =
		(top - 1) / SNAPSHOT_PAGE_SIZE - snapshot->goroutine_sp / SNAPSHOT_PAGE_SIZE + 1;
	DRAFT_REPEAT(go_copy_page, draft);
}
