#include "sampler/agent/runtime/cost.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "sampler/agent/runtime/channel.h"
#include "tests/support/child.h"

Test(cost, what_the_background_spends_waiting_does_not_count)
{
	int memory = memfd_create("shared", 0);
	cr_assert(ftruncate(memory, sizeof(*shared)) == 0);
	cr_assert(channel_open(memory, memfd_create("spool", 0)));
	cost_enter_background();
	uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	{
		COST(COUNTER_BACKGROUND_NS);
		struct cost_span nested = cost_begin(COUNTER_HELD_NS);
		clock_sleep(50 * MILLISECOND);
		cost_end(&nested);
		cost_add(COUNTER_HELD_NS, 50 * MILLISECOND);
	}
	uint64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	cr_assert(shared->counters[COUNTER_BACKGROUND_NS] > 0);
	cr_assert(shared->counters[COUNTER_BACKGROUND_NS] <= used);
	assert_equal(shared->counters[COUNTER_HELD_NS], 0);
}
