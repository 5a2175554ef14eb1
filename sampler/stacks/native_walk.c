#include "sampler/stacks/native_walk.h"

#include "bpf/snapshot_parts.h"
#include "symbolize/host/prologue.h"

enum {
	CACHE_LINE = 64,
	PREFETCHED_BYTES = 128 * 1024,
	/* After a guess: the frames in a row that have a table, and were left by a call. */
	PROOFS = 3,
	LARGEST_GUESSED_FRAME = 16 * 1024
};

struct native_walk native_walk_begin(struct code_map *map, const struct snapshot *snapshot)
{
	/* Another core wrote the copy, and the walk would wait for each line of it in turn. */
	for (size_t at = 0; at < MIN(snapshot->data_size, PREFETCHED_BYTES); at += CACHE_LINE)
		__builtin_prefetch(snapshot_data(snapshot) + at);
	code_map_turn_to(map, snapshot->time);
	return (struct native_walk){ map, snapshot,
				     .state.values = { [UNWIND_SP] = snapshot->sp,
						       [UNWIND_BP] = snapshot->bp,
						       [UNWIND_BX] = snapshot->bx,
						       [UNWIND_IP] = snapshot->ip } };
}

/*
 * Code that keeps no frame pointer leaves that of an outer frame in the register, and to follow it
 * would skip the frames between. The owner's return address would lie on the way then, and lead to
 * the same caller. `caller_sp` is where the frame pointer leads.
 */
static struct error *has_rival(struct native_walk *walk, uint64_t caller_sp, bool *ret)
{
	uint64_t word, sp = walk->state.values[UNWIND_SP];
	*ret = caller_sp - sp > LARGEST_GUESSED_FRAME;
	for (; !*ret && sp < walk->state.values[UNWIND_BP]; sp += sizeof(word)) {
		const struct mapping *mapping =
			snapshot_read(walk->snapshot, sp, &word)
				? process_mapping_at(walk->map->process, word)
				: NULL;
		struct code_place *place = NULL;
		if (mapping && mapping->executable)
			TRY(code_map_find(walk->map, word - 1, true, &place));
		struct unwind_state rival = walk->state;
		rival.values[UNWIND_SP] = sp + sizeof(word);
		*ret = place && place->ends_call &&
		       unwind_step(&place->rule, snapshot_read, walk->snapshot, &rival) &&
		       rival.values[UNWIND_SP] == caller_sp;
	}
	return NULL;
}

/*
 * /proc gives no frame pointer, so it is 0 until a frame has saved it. The prologue says where it
 * points, unless the function has grown its frame since. Then it is the next place above which a
 * return address lies, and that is a guess.
 */
static struct error *find_frame_pointer(struct native_walk *walk)
{
	struct code_place *place = walk->place;
	if (!place->frame_size)
		place->frame_size = 1 + prologue_frame_size(&place->module->file,
							    place->module->cfi, place->address);
	uint64_t first = walk->state.values[UNWIND_SP] + place->frame_size - 1, word;
	for (uint64_t at = first; at - first < LARGEST_GUESSED_FRAME &&
				  snapshot_read(walk->snapshot, at + sizeof(word), &word);
	     at += sizeof(word)) {
		const struct mapping *mapping = process_mapping_at(walk->map->process, word);
		struct code_place *caller = NULL;
		if (mapping && mapping->executable)
			TRY(code_map_find(walk->map, word - 1, true, &caller));
		if (caller) {
			walk->state.values[UNWIND_BP] = at;
			walk->proofs_needed = at == first ? walk->proofs_needed : PROOFS;
			break;
		}
	}
	return NULL;
}

static bool lacks_frame_pointer(const struct native_walk *walk)
{
	const struct code_place *place = walk->place;
	return !walk->state.values[UNWIND_BP] && place->source == RULE_OF_TABLE &&
	       place->rule.cfa.kind == VALUE_OF_REGISTER && place->rule.cfa.base == UNWIND_BP &&
	       !code_module_is_outdated(place->module);
}

static struct error *step(struct native_walk *walk)
{
	if (lacks_frame_pointer(walk))
		TRY(find_frame_pointer(walk));
	const struct code_place *place = walk->place;
	struct unwind_state caller = walk->state;
	walk->end = 0;
	if (place->source == RULE_OF_GO_SWITCH) {
		if (caller.values[UNWIND_SP] != walk->snapshot->cgo_sp)
			return NULL;
		caller.values[UNWIND_SP] = walk->snapshot->goroutine_sp;
	}
	bool is_refused = !unwind_step(&place->rule, snapshot_read, walk->snapshot, &caller);
	if (!is_refused && place->source == RULE_OF_FRAME_POINTER)
		TRY(has_rival(walk, caller.values[UNWIND_SP], &is_refused));
	if (is_refused)
		return NULL;
	walk->state = caller;
	walk->end = caller.values[UNWIND_SP];
	return NULL;
}

struct error *native_walk_next(struct native_walk *walk)
{
	const struct code_place *callee = TAKE(walk->place);
	if (walk->count && !walk->end)
		return NULL;
	walk->address = walk->state.values[UNWIND_IP] - walk->state.after_call;
	TRY(code_map_find(walk->map, walk->address, walk->state.after_call, &walk->place));
	struct code_place *place = walk->place;
	if (!place)
		return NULL;
	/* With -X perf, Python enters its evaluator through a trampoline for each function. */
	if (callee && callee->is_evaluator && place->module->is_generated)
		place->is_interpreter = true;
	walk->count++;
	walk->is_complete = place->rule.is_outermost;
	bool is_guess = place->source == RULE_OF_EPILOGUE || place->source == RULE_OF_FRAME_POINTER;
	if (walk->proofs_needed && !is_guess)
		walk->proofs_needed--;
	if (!walk->proofs_needed || walk->is_complete)
		walk->certain = walk->count;
	if (is_guess)
		walk->proofs_needed = PROOFS;
	return step(walk);
}
