#include "sampler/flight/culprit.h"

#include "base/util.h"
#include "sampler/store/event_ring.h"

/* Polls are this far apart, and a thread's output takes a while to become a launch. */
#define SLACK (40 * MILLISECOND)
/* With less time on a CPU, a thread that was ready to run was not held up by its own work. */
#define LEAST_OWN_WORK (25 * MILLISECOND)
#define MOST_OF_THE_TIME 0.7
#define RARE_SHARE 0.05

enum {
	/* A few samples of a thread that always runs often agree on a rare place by chance. */
	LEAST_SAMPLES = 2,
	LEAST_SAMPLES_IF_BUSY = 6
};

/* One thread in one gap. */
struct suspect {
	const struct stack_shares *shares;
	const struct stored_event *first, *last; /* `last` is not among them */
	struct thread_key thread;
	uint64_t start, end; /* of its last unbroken activity */
	uint64_t state_ns[HOST_STATES], cpu_ns, samples;
};

static int by_thread_and_time(const void *a, const void *b)
{
	const struct stored_event *left = a, *right = b;
	return COMPARE(left->process_id, right->process_id)
		       ?: COMPARE(left->lane, right->lane)
		       ?: COMPARE(left->start_ns, right->start_ns);
}

static uint64_t time_within(const struct stored_event *event, uint64_t from, uint64_t to)
{
	uint64_t start = MAX(event->start_ns, from), end = MIN(event_end(event), to);
	return end - MIN(start, end);
}

/* Going back from the gap's end, a long wait ends the activity, as does a second long sleep. */
static void find_activity(struct suspect *suspect, uint64_t from, uint64_t to)
{
	suspect->start = suspect->end = 0;
	const struct stored_event *sleep = NULL;
	for (const struct stored_event *event = suspect->last; event-- > suspect->first;) {
		if (event->kind != EVENT_THREAD)
			continue;
		bool is_long = time_within(event, from, to) > SLACK;
		bool waits = event->state == HOST_AWAITING || event->state == HOST_STOPPED;
		bool is_other_sleep = event->state == HOST_SLEEPING &&
				      (sleep ? sleep->stack_id != event->stack_id
					     : suspect->end - suspect->start >= SHORTEST_SPIKE);
		if (is_long && (waits || is_other_sleep))
			break;
		if (waits)
			continue;
		if (is_long && event->state == HOST_SLEEPING)
			sleep = event;
		suspect->end = suspect->end ?: MIN(event_end(event), to);
		suspect->start = MIN(MAX(event->start_ns, from), suspect->end);
	}
}

static void add_up(struct suspect *suspect)
{
	for (const struct stored_event *event = suspect->first; event < suspect->last; event++) {
		uint64_t ns = time_within(event, suspect->start, suspect->end);
		suspect->samples += event->kind == EVENT_SAMPLE &&
				    event->start_ns >= suspect->start &&
				    event->start_ns <= suspect->end;
		suspect->state_ns[event->state == HOST_PREEMPTED ? HOST_RUNNING : event->state] +=
			ns;
		suspect->cpu_ns += MIN(event->cpu_ns, ns);
	}
}

static enum host_state main_state(const struct suspect *suspect)
{
	enum host_state most = HOST_UNKNOWN;
	for (enum host_state state = 0; state < HOST_STATES; state++)
		most = suspect->state_ns[state] > suspect->state_ns[most] ? state : most;
	bool lacked_cpu = suspect->cpu_ns < MIN(LEAST_OWN_WORK, suspect->state_ns[most] / 2);
	return most == HOST_RUNNING && lacked_cpu ? HOST_PREEMPTED : most;
}

static double weight_of(const struct suspect *suspect, const struct stored_event *event,
			enum host_state state)
{
	if (event->state != state)
		return 0;
	if (state != HOST_RUNNING)
		return (double)time_within(event, suspect->start, suspect->end);
	return event->kind == EVENT_SAMPLE && event->start_ns >= suspect->start &&
	       event->start_ns <= suspect->end;
}

/* The nearest ancestor that users see as another stack. */
static int64_t caller_of(const struct stack_tree *tree, int64_t id)
{
	uint64_t own = stack_tree_fingerprint(tree, id);
	while (id && stack_tree_fingerprint(tree, id) == own)
		id = stack_tree_ancestor(tree, id, 1);
	return id;
}

/* By fingerprints: samples of one loop in Python part at the interpreter's frame, above their own.
 */
static struct error *find_main_stack(const struct suspect *suspect, enum host_state state,
				     int64_t *ret)
{
	*ret = 0;
	const struct stack_tree *tree = suspect->shares->tree;
	double total = 0;
	for (const struct stored_event *event = suspect->first; event < suspect->last; event++)
		total += weight_of(suspect, event, state);
	CLEANUP(table_deinit) struct table weights = { 0 };
	size_t most_depth = 0;
	for (const struct stored_event *event = suspect->first; event < suspect->last; event++) {
		double weight = weight_of(suspect, event, state);
		int64_t innermost = 0;
		size_t depth = 0;
		for (int64_t id = event->stack_id; id && weight > 0; id = caller_of(tree, id)) {
			uint64_t key = stack_tree_fingerprint(tree, id);
			double *sum = table_put(&weights, &key, sizeof(key), sizeof(*sum), NULL);
			TRY_ALLOC(sum);
			if ((*sum += weight) >= MOST_OF_THE_TIME * total && !depth++)
				innermost = id;
		}
		if (depth > most_depth) {
			most_depth = depth;
			*ret = innermost;
		}
	}
	return NULL;
}

static double usual_share(const struct suspect *suspect, int64_t stack_id)
{
	return stack_share(suspect->shares, suspect->thread, stack_id,
			   suspect->end - suspect->start);
}

/* The call by which a running thread left its usual ways. The rest of its stack varies. */
static int64_t find_rare_call(const struct suspect *suspect, int64_t stack_id)
{
	int64_t call = 0;
	for (; stack_id && usual_share(suspect, stack_id) < RARE_SHARE;
	     stack_id = stack_tree_ancestor(suspect->shares->tree, stack_id, 1))
		call = stack_id;
	return call;
}

static struct error *describe(struct suspect *suspect, struct culprit *ret)
{
	add_up(suspect);
	*ret = (struct culprit){ suspect->thread, main_state(suspect), .start_ns = suspect->start };
	uint64_t needed =
		usual_share(suspect, 0) > HOME_SHARE ? LEAST_SAMPLES_IF_BUSY : LEAST_SAMPLES;
	if (ret->state == HOST_PREEMPTED ||
	    (ret->state == HOST_RUNNING && suspect->samples < needed))
		return NULL;
	TRY(find_main_stack(suspect, ret->state, &ret->stack_id));
	ret->place_id =
		ret->state == HOST_RUNNING ? find_rare_call(suspect, ret->stack_id) : ret->stack_id;
	/* All that its samples share may be the thread's start, under which it also waits. */
	if (ret->state == HOST_RUNNING &&
	    usual_share(suspect, ret->stack_id) > usual_share(suspect, 0))
		ret->stack_id = 0;
	return NULL;
}

/* The more the likelier; 0 for one that did not hold the GPU up. */
static double blame(const struct suspect *suspect, const struct culprit *culprit, uint64_t from,
		    uint64_t to)
{
	uint64_t length = suspect->end - suspect->start;
	if (to - suspect->end > MAX(SLACK, length / 4) ||
	    length < MIN(SHORTEST_SPIKE, (to - from) / 2) || culprit->state == HOST_AWAITING)
		return 0;
	double covered = (double)length / (double)(to - from);
	if (culprit->state == HOST_PREEMPTED)
		return covered;
	double share = usual_share(suspect, culprit->stack_id);
	return share < HOME_SHARE ? covered * (2 - 2 * share) : 0;
}

struct error *culprit_find(const struct stack_shares *shares, stored_events *events, uint64_t start,
			   uint64_t end, struct thread_key launcher, struct culprit *ret)
{
	*ret = (struct culprit){ launcher, .start_ns = start };
	vec_sort(events, by_thread_and_time);
	double most_blame = 0;
	for (size_t i = 0, next; i < events->count; i = next) {
		const struct stored_event *first = &events->items[i];
		for (next = i; next < events->count && events->items[next].lane == first->lane &&
			       events->items[next].process_id == first->process_id;)
			next++;
		struct suspect whole = { shares,
					 first,
					 events->items + next,
					 { first->process_id, first->lane },
					 start,
					 end },
			       active = whole;
		struct culprit culprit;
		find_activity(&active, start, end);
		TRY(describe(&active, &culprit));
		double own_blame = blame(&active, &culprit, start, end);
		if (own_blame > most_blame) {
			most_blame = own_blame;
			*ret = culprit;
		} else if (most_blame <= 0 && first->process_id == launcher.process_id &&
			   first->lane == launcher.thread) {
			TRY(describe(&whole, ret));
		}
	}
	if (ret->start_ns - start <= SLACK)
		ret->start_ns = start;
	return NULL;
}
