/* From a GPU's gaps and a thread's log to the metric idle and the verdict. */
#include "base/clock.h"
#include "report/analysis/findings/summary.h"
#include "sampler/cpu/idle_gaps.h"
#include "sampler/store/stack_tree.h"
#include "tests/support/child.h"

static struct session session;
static struct stack_tree tree = { &session };
static struct gap_trackers trackers = { &session, 1, true, true };
static struct thread_log thread;
static struct busy_tracker busy;
static struct run loaded;

static struct error *on_gap(void *unused, const struct gap *gap, uint64_t from, uint64_t to)
{
	return gap_charge(&trackers, gap, gap->cause.thread ? &thread : NULL, from, to);
}

static void begin(void)
{
	enter_scratch_folder();
	assert_ok(writer_open("idle.data", &session.writer));
	(void)writer_insert(session.writer, process, .pid = 1);
	(void)writer_insert(session.writer, gpu, .process_id = 1);
	busy.on_gap = on_gap;
	assert_ok(coverage_add(&busy.coverage, (struct coverage_change){ 0, true, true }));
}

static void end(void)
{
	run_deinit(&loaded);
	busy_tracker_deinit(&busy);
	thread_log_deinit(&thread);
	stack_tree_deinit(&tree);
	session_deinit(&session);
	leave_scratch_folder();
}

TestSuite(idle, .init = begin, .fini = end);

static uint32_t stack(const char *name)
{
	int64_t location_id, stack_id = 0;
	assert_ok(stack_tree_label(&tree, ROLE_NATIVE, name, &location_id));
	assert_ok(stack_tree_descend(&tree, location_id, &stack_id));
	return (uint32_t)stack_id;
}

/* Times are in microseconds here. */
static void work(uint64_t start, uint64_t stop, struct cause cause)
{
	assert_ok(busy_tracker_add(
		&busy, 1, (struct gpu_run){ start * MICROSECOND, stop * MICROSECOND, cause }));
}

static void enter(uint64_t at, enum thread_state state)
{
	assert_ok(thread_log_enter(&thread, at * MICROSECOND, state));
}

static void witness(thread_stacks *stacks, uint64_t at, const char *name, uint32_t level)
{
	assert_ok(thread_log_add_stack(
		stacks, (struct thread_stack){ at * MICROSECOND, stack(name), level }));
}

static void load(uint64_t duration)
{
	duration *= MICROSECOND;
	assert_ok(busy_tracker_tick(&busy, duration, duration, duration));
	assert_ok(busy_tracker_settle(&busy, session.writer, UINT64_MAX));
	assert_ok(writer_finish(session.writer, duration));
	assert_ok(run_load(&loaded, (const char *[]){ "idle.data", NULL }));
}

static uint64_t idle_in(const char *name, const char *activity)
{
	table_each(struct share, share, &profile_kernel(&loaded.profile, activity)->shares) {
		if (strcmp(share->stack->frames[0]->name, name) == 0)
			return share->amounts[METRIC_IDLE].value / MICROSECOND;
	}
	return 0;
}

static void assert_bound(const char *expected)
{
	CLEANUP(summary_deinit) struct summary summary;
	assert_ok(summary_init(&summary, &loaded));
	cr_assert_str_eq(summary.bound, expected);
}

Test(idle, a_gap_is_split_by_the_threads_states_and_samples_outside_it_have_no_vote)
{
	work(1000, 2000, (struct cause){ 0 });
	work(12000, 13000, (struct cause){ 7, stack("launch") });
	enter(3000, THREAD_RUNNING);
	witness(&thread.blocks, 5999, "read", 0);
	enter(6000, THREAD_BLOCKED);
	enter(10000, THREAD_RUNNING);
	enter(11000, THREAD_PREEMPTED);
	enter(12500, THREAD_RUNNING);
	witness(&thread.ticks, 4000, "decode", 0);
	witness(&thread.ticks, 12600, "log", 0);
	load(13000);
	assert_equal(idle_in("launch", ACTIVITY_BEFORE_LAUNCH), 1000);
	assert_equal(idle_in("decode", ACTIVITY_RUNNING), 4000);
	assert_equal(idle_in("read", ACTIVITY_BLOCKED), 4000);
	assert_equal(idle_in("decode", ACTIVITY_PREEMPTED), 1000);
	assert_equal(loaded.profile.totals[METRIC_IDLE], 10 * MILLISECOND);
	assert_bound("host");
}

Test(idle, a_long_wait_without_a_stack_is_not_given_to_short_ones)
{
	work(1, 100, (struct cause){ 0 });
	work(60000, 60001, (struct cause){ 7 });
	for (uint64_t at = 100; at < 900; at += 100) {
		enter(at, THREAD_RUNNING);
		if (at == 100 || at == 500)
			witness(&thread.blocks, at + 1, at == 100 ? "certain" : "lock",
				at == 100 ? 0 : 3);
		enter(at + 50, THREAD_BLOCKED);
	}
	enter(900, THREAD_RUNNING);
	enter(10000, THREAD_BLOCKED);
	load(60001);
	assert_equal(idle_in("certain", ACTIVITY_BLOCKED), 50);
	assert_equal(idle_in("lock", ACTIVITY_BLOCKED), 7 * 50);
	assert_equal(idle_in("[unattributed]", ACTIVITY_BLOCKED), 50000);
}

Test(idle, untraced_time_is_not_idle_and_nor_is_the_backlog_after_it)
{
	assert_ok(coverage_add(&busy.coverage,
			       (struct coverage_change){ 2 * MILLISECOND, true, false }));
	assert_ok(coverage_add(&busy.coverage,
			       (struct coverage_change){ 10 * MILLISECOND, true, true }));
	work(1000, 2500, (struct cause){ 0 });
	work(11500, 12000, (struct cause){ 0, stack("launch") });
	load(12000);
	assert_equal(idle_in("launch", ACTIVITY_BEFORE_LAUNCH), 1000);
	assert_equal(loaded.profile.totals[METRIC_IDLE], MILLISECOND);
}

static void load_regular_launches(uint64_t gap)
{
	for (uint64_t i = 0; i < 100; i++)
		work(1 + i * (100 + gap), 101 + i * (100 + gap), (struct cause){ 0 });
	load(101 + 99 * (100 + gap));
}

Test(idle, many_short_gaps_mean_that_launches_bound_the_job)
{
	load_regular_launches(50);
	assert_bound("launches");
}

Test(idle, unless_they_are_very_short)
{
	load_regular_launches(5);
	assert_bound("gpu");
}
