#include "cubin/flow.h"

#include "base/table.h"

enum {
	INDIRECT_BRANCH_TARGETS = 0x34,
	/* These keep the work on any cubin in proportion to its size. */
	MOST_VISITS = 1 << 15,
	LEAST_VISITS = 64,
	VISITS_PER_STEP = 256,
	MOST_EDGES_PER_STEP = 16,
	ANY_NUMBER = UINT8_MAX,
};

static const struct sass_control *control_at(const struct flow *flow, uint32_t number)
{
	return &flow->steps.items[number].control;
}

static bool is_full(const struct flow *flow)
{
	return flow->edges.count >= flow->steps.count * MOST_EDGES_PER_STEP;
}

static struct error *add_edge(struct flow *flow, uint64_t from, uint64_t to)
{
	if (from >= flow->steps.count || to >= flow->steps.count || is_full(flow))
		return NULL;
	TRY(vec_add(&flow->edges,
		    (struct flow_edge){ (uint32_t)from, flow->steps.items[to].first_edge }));
	flow->steps.items[to].first_edge = (uint32_t)flow->edges.count;
	return NULL;
}

static struct error *add_jump_tables(struct flow *flow, struct cursor tables)
{
	struct {
		uint32_t branch, unused, count;
	} table;
	while (cursor_read(&tables, &table, sizeof(table))) {
		for (uint32_t target;
		     table.count-- && cursor_read(&tables, &target, sizeof(target));)
			TRY(add_edge(flow, table.branch / SASS_INSTRUCTION_SIZE,
				     target / SASS_INSTRUCTION_SIZE));
	}
	return NULL;
}

static struct error *add_indirect_branches(struct flow *flow, const struct cubin *cubin,
					   const struct cubin_function *owner)
{
	struct cursor attributes = cubin_attributes(cubin, owner), tables;
	while (cubin_next_attribute(&attributes, INDIRECT_BRANCH_TARGETS, &tables))
		TRY(add_jump_tables(flow, tables));
	return NULL;
}

/* A callee's returns lead to the instruction after each of its calls. */
static struct error *add_returns(struct flow *flow, const struct cubin_function *callee,
				 uint32_t call)
{
	uint64_t end =
		MIN((callee->offset + callee->size) / SASS_INSTRUCTION_SIZE, flow->steps.count);
	for (uint64_t number = callee->offset / SASS_INSTRUCTION_SIZE;
	     number < end && !is_full(flow); number++) {
		number = flow->steps.items[number].next_return;
		if (number < end)
			TRY(add_edge(flow, number, call + 1));
	}
	return NULL;
}

static void find_returns(struct flow *flow)
{
	uint32_t next = (uint32_t)flow->steps.count;
	for (uint32_t number = next; number--;) {
		next = control_at(flow, number)->transfer == TRANSFER_RETURN ? number : next;
		flow->steps.items[number].next_return = next;
	}
}

static void find_functions(struct flow *flow, const struct cubin *cubin,
			   const struct cubin_function *owner)
{
	const struct cubin_function *end = cubin->functions.items + cubin->functions.count;
	for (const struct cubin_function *function = owner;
	     function < end && function->section == owner->section; function++) {
		uint64_t number = function->offset / SASS_INSTRUCTION_SIZE;
		if (number < flow->steps.count)
			flow->steps.items[number].starts_function = true;
	}
}

static struct error *add_successors(struct flow *flow, const struct cubin *cubin,
				    const struct cubin_function *owner, uint32_t number)
{
	const struct sass_control *control = control_at(flow, number);
	if (!control->transfer || control->is_conditional)
		TRY(add_edge(flow, number, number + 1));
	if (control->transfer == TRANSFER_BRANCH || control->transfer == TRANSFER_CALL)
		TRY(add_edge(flow, number, control->target / SASS_INSTRUCTION_SIZE));
	if (control->transfer != TRANSFER_CALL)
		return NULL;
	/* ptxas also leaves loops by a call that never returns. */
	const struct cubin_function *callee = cubin_function_at(cubin, owner, control->target);
	flow->steps.items[number].calls_function = callee->offset == control->target;
	return callee->offset == control->target ? add_returns(flow, callee, number) : NULL;
}

static void find_blocks(struct flow *flow)
{
	for (uint32_t number = 1; number < flow->steps.count; number++) {
		struct flow_step *step = &flow->steps.items[number];
		const struct flow_edge *edge = flow_edge_at(flow, step->first_edge);
		bool continues = edge && !edge->next_edge && edge->from == number - 1 &&
				 !step[-1].control.transfer;
		step->block = continues ? step[-1].block : number;
	}
}

struct error *flow_init(struct flow *flow, const struct cubin *cubin,
			const struct cubin_function *owner)
{
	*flow = (struct flow){ 0 };
	const uint8_t *instruction;
	for (uint64_t offset = 0; (instruction = cubin_instruction(cubin, owner->section, offset));
	     offset += SASS_INSTRUCTION_SIZE)
		TRY(vec_add(&flow->steps, (struct flow_step){ sass_control_of(
						  instruction, cubin->architecture, offset) }));
	flow->visits_left = MOST_VISITS + VISITS_PER_STEP * flow->steps.count;
	find_returns(flow);
	find_functions(flow, cubin, owner);
	for (uint32_t number = 0; number < flow->steps.count; number++)
		TRY(add_successors(flow, cubin, owner, number));
	TRY(add_indirect_branches(flow, cubin, owner));
	find_blocks(flow);
	return NULL;
}

void flow_deinit(struct flow *flow)
{
	vec_free(&flow->steps);
	vec_free(&flow->edges);
}

/*
 * A place on the way back. A scoreboard counts its holders, and a wait that lets some remain counts
 * on their finishing in order. So the newest `spared` holders are not waited for, and an earlier
 * wait has left no more than `pending` unfinished.
 */
struct visit {
	uint32_t number;
	uint16_t spared, pending;
};

/* Queues the instructions before `visit`. The table is both the queue and the set of visits. */
static struct error *go_back(struct flow *flow, struct table *visits, struct visit visit)
{
	flow_each_predecessor(edge, flow, visit.number) {
		struct visit earlier = { edge->from, visit.spared, visit.pending };
		if (!flow->walk_visits_left) {
			flow->was_cut_short = true;
			break;
		}
		flow->walk_visits_left--;
		flow->visits_left -= flow->visits_left > 0;
		TRY_ALLOC(table_put(visits, &earlier, sizeof(earlier), 0, NULL));
	}
	return NULL;
}

static struct visit visit_of(const void *entry)
{
	struct visit visit;
	memcpy(&visit, table_key(entry), sizeof(visit));
	return visit;
}

/* On every way back from `start`, the instructions of unit `wanted` up to the first of unit `last`.
 */
static struct error *find_units(struct flow *flow, uint32_t start, enum sass_unit wanted,
				enum sass_unit last, flow_numbers *found)
{
	CLEANUP(table_deinit) struct table visits = { 0 };
	TRY(go_back(flow, &visits, (struct visit){ start }));
	table_each(void, entry, &visits) {
		struct visit visit = visit_of(entry);
		enum sass_unit unit = control_at(flow, visit.number)->unit;
		if (unit == wanted)
			TRY(vec_add(found, visit.number));
		if (unit != last)
			TRY(go_back(flow, &visits, visit));
	}
	return NULL;
}

/* The likeliest kind of cause comes first. */
enum holder_kind {
	FITTING_RESULT,
	FITTING_OPERANDS,
	OTHER_HOLDER,
	HOLDER_KINDS
};

struct holders {
	enum flow_wait wait;
	flow_numbers of_kind[HOLDER_KINDS];
};

static void holders_deinit(struct holders *holders)
{
	for (size_t i = 0; i < HOLDER_KINDS; i++)
		vec_free(&holders->of_kind[i]);
}

static struct error *add_holder(struct flow *flow, struct holders *holders, uint32_t number,
				uint8_t scoreboard)
{
	const struct sass_control *control = control_at(flow, number);
	bool fits = control->unit == UNIT_UNKNOWN ||
		    sass_unit_is_far(control->unit) == (holders->wait == WAIT_LONG_SCOREBOARD);
	enum holder_kind kind = !fits			       ? OTHER_HOLDER
				: control->writes & scoreboard ? FITTING_RESULT
							       : FITTING_OPERANDS;
	if (control->unit != UNIT_COMMIT)
		return vec_add(&holders->of_kind[kind], number);
	/* Copies hold no scoreboard for their data: the commit does, for all since the last one. */
	TRY(vec_add(&holders->of_kind[OTHER_HOLDER], number));
	return find_units(flow, number, UNIT_COPY, UNIT_COMMIT, &holders->of_kind[kind]);
}

static struct error *find_holders(struct flow *flow, uint32_t waiter, uint8_t scoreboard,
				  uint8_t spared, struct holders *holders)
{
	CLEANUP(table_deinit) struct table visits = { 0 };
	TRY(go_back(flow, &visits, (struct visit){ waiter, spared, ANY_NUMBER }));
	table_each(void, entry, &visits) {
		struct visit visit = visit_of(entry);
		const struct sass_control *control = control_at(flow, visit.number);
		if ((control->writes | control->reads) & scoreboard) {
			if (visit.spared)
				visit.spared--;
			else
				TRY(add_holder(flow, holders, visit.number, scoreboard));
			visit.pending -= visit.pending != ANY_NUMBER;
		}
		if (control->awaits & scoreboard ||
		    (control->drains & scoreboard && !control->is_conditional))
			continue;
		if (control->counts_down & scoreboard && !control->is_conditional)
			visit.pending = MIN(visit.pending, control->may_remain);
		if (visit.pending > visit.spared)
			TRY(go_back(flow, &visits, visit));
	}
	return NULL;
}

static struct error *find_awaited(struct flow *flow, uint32_t waiter, uint8_t mask,
				  struct holders *holders)
{
	const struct sass_control *control = control_at(flow, waiter);
	for (unsigned i = 0; i < SCOREBOARDS; i++) {
		uint8_t scoreboard = 1 << i;
		if ((mask | control->drains) & scoreboard)
			TRY(find_holders(flow, waiter, scoreboard, 0, holders));
		else if (control->counts_down & scoreboard)
			TRY(find_holders(flow, waiter, scoreboard, control->may_remain, holders));
	}
	return NULL;
}

static struct error *scoreboard_causes(struct flow *flow, uint32_t waiter, enum flow_wait wait,
				       flow_numbers *ret)
{
	CLEANUP(holders_deinit) struct holders holders = { wait };
	TRY(find_awaited(flow, waiter, control_at(flow, waiter)->awaits, &holders));
	/* A DEPBAR issues and then blocks, so its wait is seen on the next instruction. */
	flow_each_predecessor(edge, flow, waiter)
		TRY(find_awaited(flow, edge->from, 0, &holders));
	for (size_t kind = 0; kind < HOLDER_KINDS && !ret->count; kind++) {
		vec_each(number, &holders.of_kind[kind])
			TRY(vec_add(ret, *number));
	}
	return NULL;
}

/* A warp that has issued a barrier waits on the next instruction, or on a later one. */
static struct error *nearest_of_unit(struct flow *flow, uint32_t waiter, enum sass_unit unit,
				     flow_numbers *ret)
{
	bool follows_one = false;
	flow_each_predecessor(edge, flow, waiter)
		follows_one |= control_at(flow, edge->from)->unit == unit;
	if (control_at(flow, waiter)->unit == unit && !follows_one)
		return vec_add(ret, waiter);
	return find_units(flow, waiter, unit, unit, ret);
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

struct error *flow_causes(struct flow *flow, uint32_t waiter, enum flow_wait wait,
			  flow_numbers *ret)
{
	ret->count = 0;
	flow->was_cut_short = false;
	flow->walk_visits_left = MIN(MAX(flow->visits_left, LEAST_VISITS), MOST_VISITS);
	if (waiter >= flow->steps.count)
		return NULL;
	if (wait == WAIT_BARRIER || wait == WAIT_FENCE)
		TRY(nearest_of_unit(flow, waiter, wait == WAIT_BARRIER ? UNIT_BARRIER : UNIT_FENCE,
				    ret));
	else
		TRY(scoreboard_causes(flow, waiter, wait, ret));
	vec_sort(ret, by_number);
	vec_keep(number, ret, number == ret->items || *number != number[-1]);
	return NULL;
}
