#include "sampler/flight/stack_shares.h"

#include <math.h>

#include "base/clock.h"
#include "base/util.h"

#define LEAST_KNOWN_TIME (200 * MILLISECOND)

enum {
	MOST_NODES = 100 * 1000
};

struct node_key {
	struct thread_key thread;
	uint64_t fingerprint;
};

/* That of stack 0 has the thread's totals. */
struct node {
	double blocked_ns, running_ns, samples;
};

void stack_shares_deinit(struct stack_shares *shares)
{
	table_deinit(&shares->nodes);
}

static struct error *add(struct stack_shares *shares, struct thread_key thread, int64_t stack_id,
			 struct node part)
{
	if (table_count(&shares->nodes) > MOST_NODES)
		table_deinit(&shares->nodes);
	for (uint64_t last = 1; last; stack_id = stack_tree_ancestor(shares->tree, stack_id, 1)) {
		struct node_key key = { thread, stack_tree_fingerprint(shares->tree, stack_id) };
		if (key.fingerprint == last)
			continue;
		last = key.fingerprint;
		struct node *node =
			table_put(&shares->nodes, &key, sizeof(key), sizeof(*node), NULL);
		TRY_ALLOC(node);
		node->blocked_ns += part.blocked_ns;
		node->running_ns += part.running_ns;
		node->samples += part.samples;
	}
	return NULL;
}

struct error *stack_shares_add_blocked(struct stack_shares *shares, struct thread_key thread,
				       int64_t stack_id, uint64_t ns)
{
	return add(shares, thread, stack_id, (struct node){ .blocked_ns = (double)ns });
}

struct error *stack_shares_add_running(struct stack_shares *shares, struct thread_key thread,
				       uint64_t ns)
{
	return add(shares, thread, 0, (struct node){ .running_ns = (double)ns });
}

struct error *stack_shares_add_sample(struct stack_shares *shares, struct thread_key thread,
				      int64_t stack_id)
{
	return add(shares, thread, stack_id, (struct node){ .samples = 1 });
}

double stack_share(const struct stack_shares *shares, struct thread_key thread, int64_t stack_id,
		   uint64_t without_ns)
{
	struct node_key all_key = { thread },
			key = { thread, stack_tree_fingerprint(shares->tree, stack_id) };
	const struct node *all = table_find(&shares->nodes, &all_key, sizeof(all_key)),
			  *node = table_find(&shares->nodes, &key, sizeof(key));
	if (!all || !node)
		return 0;
	double there = stack_id ? node->blocked_ns +
					  all->running_ns * node->samples / fmax(all->samples, 1)
				: all->running_ns;
	double rest = all->blocked_ns + all->running_ns - (double)without_ns;
	return rest < LEAST_KNOWN_TIME ? 0 : fmax(there - (double)without_ns, 0) / rest;
}
