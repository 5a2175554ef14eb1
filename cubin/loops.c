/*
 * Havlak's loops (TOPLAS 19(4), 1997): a header with those of its descendants in a depth-first
 * search that lead back to it. They are the natural loops where each loop has one entry.
 */
#include "cubin/loops.h"

#define UNREACHED UINT32_MAX

struct node {
	flow_numbers successors, predecessors;
	/* Its place in the search, and the first place after those of its descendants. */
	uint32_t place, end;
	uint32_t successors_seen;
};

struct graph {
	struct node *nodes;
	size_t count;
	flow_numbers order, stack;
};

static void graph_deinit(struct graph *graph)
{
	for (size_t i = 0; graph->nodes && i < graph->count; i++) {
		vec_free(&graph->nodes[i].successors);
		vec_free(&graph->nodes[i].predecessors);
	}
	free(graph->nodes);
	vec_free(&graph->order);
	vec_free(&graph->stack);
}

static struct error *connect(struct graph *graph, uint32_t from, uint32_t to)
{
	TRY(vec_add(&graph->nodes[from].successors, to));
	return vec_add(&graph->nodes[to].predecessors, from);
}

/* Calls are stepped over: two calls of one function would otherwise make a cycle. */
static struct error *add_edges(struct graph *graph, const struct flow *flow)
{
	for (uint32_t number = 0; number < graph->count; number++) {
		graph->nodes[number].place = UNREACHED;
		if (number && flow->steps.items[number - 1].calls_function)
			TRY(connect(graph, number - 1, number));
		flow_each_predecessor(edge, flow, number) {
			const struct flow_step *from = &flow->steps.items[edge->from];
			bool returns = from->control.transfer == TRANSFER_RETURN &&
				       !(from->control.is_conditional && edge->from + 1 == number);
			if (!returns && !from->calls_function)
				TRY(connect(graph, edge->from, number));
		}
	}
	return NULL;
}

static struct error *enter(struct graph *graph, uint32_t number)
{
	if (number >= graph->count || graph->nodes[number].place != UNREACHED)
		return NULL;
	graph->nodes[number].place = (uint32_t)graph->order.count;
	TRY(vec_add(&graph->order, number));
	return vec_add(&graph->stack, number);
}

static struct error *search(struct graph *graph, uint32_t start)
{
	TRY(enter(graph, start));
	while (graph->stack.count) {
		struct node *node = &graph->nodes[graph->stack.items[graph->stack.count - 1]];
		if (node->successors_seen < node->successors.count) {
			TRY(enter(graph, node->successors.items[node->successors_seen++]));
			continue;
		}
		node->end = (uint32_t)graph->order.count;
		graph->stack.count--;
	}
	return NULL;
}

static bool descends(const struct graph *graph, uint32_t number, uint32_t ancestor)
{
	uint32_t place = graph->nodes[number].place;
	return place >= graph->nodes[ancestor].place && place < graph->nodes[ancestor].end;
}

/* Takes the newest loop's instructions from its parent, going back from the header. */
static struct error *fill_loop(struct loops *loops, struct graph *graph)
{
	int32_t index = (int32_t)loops->list.count - 1;
	struct loop *loop = &loops->list.items[index];
	loops->innermost[loop->header] = index;
	TRY(vec_add(&graph->stack, loop->header));
	while (graph->stack.count) {
		uint32_t number = graph->stack.items[--graph->stack.count];
		loop->length++;
		loop->first = MIN(loop->first, number);
		loop->last = MAX(loop->last, number);
		vec_each(before, &graph->nodes[number].predecessors) {
			if (!descends(graph, *before, loop->header) ||
			    loops->innermost[*before] != loop->parent)
				continue;
			loops->innermost[*before] = index;
			TRY(vec_add(&graph->stack, *before));
		}
	}
	return NULL;
}

static struct error *add_loop_at(struct loops *loops, struct graph *graph, uint32_t header)
{
	struct loop loop = { header, .first = header, .parent = loops->innermost[header] };
	bool has_latch = false;
	vec_each(before, &graph->nodes[header].predecessors) {
		if (descends(graph, *before, header)) {
			has_latch = true;
			loop.latch = MAX(loop.latch, *before);
		}
	}
	loop.depth = loop.parent == NO_LOOP ? 1 : loops->list.items[loop.parent].depth + 1;
	if (!has_latch || loop.depth > DEEPEST_LOOP)
		return NULL;
	TRY(vec_add(&loops->list, loop));
	return fill_loop(loops, graph);
}

struct error *loops_init(struct loops *loops, const struct flow *flow)
{
	size_t count = flow->steps.count;
	*loops = (struct loops){ .innermost = calloc(count + 1, sizeof(int32_t)) };
	CLEANUP(graph_deinit)
	struct graph graph = { calloc(count + 1, sizeof(struct node)), count };
	TRY_ALLOC(loops->innermost && graph.nodes);
	TRY(add_edges(&graph, flow));
	for (uint32_t number = 0; number < count; number++) {
		loops->innermost[number] = NO_LOOP;
		if (flow->steps.items[number].starts_function)
			TRY(search(&graph, number));
	}
	vec_each(number, &graph.order)
		TRY(add_loop_at(loops, &graph, *number));
	return NULL;
}

void loops_deinit(struct loops *loops)
{
	vec_free(&loops->list);
	free(TAKE(loops->innermost));
}
