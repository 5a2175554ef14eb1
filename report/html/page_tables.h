/* What fills the page's columns. web/model/profile.js describes them. */
#pragma once

#include "report/analysis/analysis.h"
#include "report/html/page_frames.h"
#include "report/html/page_parts.h"

/* The host's stacks, what each is charged with, and the parts of that by place and by time. */
struct error *page_add_shares(struct page_frames *frames, const struct page_parts *parts);
/* The kernels, their shapes and their instructions, to which it adds those without samples. */
struct error *page_add_kernels(struct page_frames *frames, struct analysis *analysis,
			       struct page_parts *parts);
