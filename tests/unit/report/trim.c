#include "report/stretches/trim.h"

#include "base/clock.h"
#include "tests/support/child.h"

enum {
	KERNELS = 99,
	RANKS = 8
};

static void add(struct run_stretches *stretches, struct kept_stretch stretch)
{
	for (size_t i = 0; i <= KERNELS; i++)
		cr_assert_null(
			vec_add(&stretch.events,
				(struct event){ i < KERNELS ? EVENT_KERNEL : EVENT_THREAD }));
	cr_assert_null(vec_add(&stretches->list, stretch));
}

Test(trim, a_stall_outlasts_its_echoes_on_other_ranks_and_waits_for_requests)
{
	static const struct kernel collective = { .symbol = "ncclDevKernel_AllReduce" };
	CLEANUP(run_stretches_deinit) struct run_stretches stretches = { 0 };
	for (size_t rank = 0; rank < RANKS; rank++) {
		add(&stretches, (struct kept_stretch){ STRETCH_ORDINARY, rank });
		add(&stretches, (struct kept_stretch){ STRETCH_GAP, rank, .duration_ns = 9 * SECOND,
						       .state = HOST_AWAITING });
		add(&stretches,
		    rank == RANKS - 1
			    ? (struct kept_stretch){ STRETCH_GAP, rank, .duration_ns = SECOND - 1 }
			    : (struct kept_stretch){ STRETCH_KERNEL, rank, .duration_ns = SECOND,
						     .kernel = &collective });
		cr_assert_null(run_stretches_trim(&stretches, 600, rank + 1));
	}
	size_t whole[STRETCH_KINDS] = { 0 };
	vec_each(stretch, &stretches.list) {
		whole[stretch->kind] += !stretch->is_trimmed;
		cr_expect_eq(stretch->events.count, stretch->is_trimmed ? 1 : KERNELS + 1);
		cr_expect_eq(stretch->events.items[stretch->events.count - 1].kind, EVENT_THREAD);
	}
	cr_expect_not(stretches.list.items[stretches.list.count - 1].is_trimmed);
	cr_expect_eq(whole[STRETCH_ORDINARY], 4);
	cr_expect_eq(whole[STRETCH_GAP], 1);
	cr_expect_eq(whole[STRETCH_KERNEL], 1);
}
