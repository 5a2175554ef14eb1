/* The stretches that the page's timeline shows. web/model/stretches.js describes the columns. */
#pragma once

#include "report/html/page_frames.h"
#include "report/run/run.h"

enum {
	/* About 8 bytes each in the page. The longest spike is shown whatever its size. */
	MOST_PAGE_EVENTS = 400000,
	MOST_PAGE_STRETCHES = 200
};

/* By which the page's data refers to a stretch; -1 for NULL. */
static inline int page_stretch_id(const struct run *run, const struct kept_stretch *stretch)
{
	return stretch ? (int)(stretch - run->stretches.list.items) : -1;
}

/* The longest spikes and some ordinary stretches, as far as there is room. */
struct error *page_add_stretches(struct page_frames *frames, const struct run *run);
