/*
 * The samples of each GPU within its kernels, so that the page can show one rank's own lines and
 * stalls. Ranks times instructions can be too many, and then they are summed in coarser classes.
 */
#pragma once

#include "report/html/page_columns.h"
#include "symbolize/join/profile.h"

/* What a part tells apart within a kernel, besides the stall. As DETAIL in web/model/own_rows.js.
 */
enum sample_detail {
	DETAIL_INSTRUCTION,
	DETAIL_PATH,
	DETAIL_KERNEL,
	DETAIL_NONE, /* no parts are kept */
};

struct sample_part {
	uint32_t place, kernel, stall;
	uint32_t instruction, path; /* their indexes; 0 where the detail lacks them */
	uint64_t samples, not_issued;
};

/* All zeroes is an empty one. */
struct page_samples {
	VEC(struct sample_part) parts;
	size_t merged; /* how many belong to recordings that have ended */
	enum sample_detail detail;
};

struct error *page_samples_add(struct page_samples *samples, uint32_t place,
			       const struct kernel *kernel, const struct instruction *instruction,
			       struct stall_count count);
/* After each recording. Gives up detail until at most `most_parts` are left. */
void page_samples_merge(struct page_samples *samples, size_t most_parts);

/* The page's number of a kernel's instruction or path, by its index; -1 if the page lacks it. */
typedef int64_t page_number(const void *context, uint32_t kernel, uint32_t index);
/* `number` is asked for what the detail tells apart. The parts are used up. */
void page_samples_write(struct page_samples *samples, page_number *number, const void *context,
			struct page_columns *columns);
