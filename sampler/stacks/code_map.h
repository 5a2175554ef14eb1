/*
 * Which code lies at which address of one process. Snapshots are read a little after they were
 * taken, and in between a library may have been unloaded, and another put in its place.
 */
#pragma once

#include "sampler/code/code_modules.h"
#include "symbolize/host/unwind.h"

enum rule_source {
	RULE_OF_TABLE,
	RULE_OF_GO_SWITCH, /* it holds on the goroutine's stack */
	/* These two are guesses. */
	RULE_OF_EPILOGUE,
	RULE_OF_FRAME_POINTER
};

struct code_place {
	struct code_module *module;
	uint64_t address; /* the file's own; for generated code the process's */
	uint64_t version; /* of generated code: it changes with the code */
	struct unwind_rule rule;
	enum rule_source source;
	uint64_t read_in_round; /* of generated code, plus 1 */
	/* For the user of the map: prologue_frame_size plus 1, once that was needed. */
	uint32_t frame_size;
	bool ends_call;
	bool is_interpreter, is_evaluator, is_collector; /* of Python */
	bool waits_on_condition;
	int64_t location_ids[ROLE_INTERPRETER + 1]; /* for the user of the map; by role */
};

/* All zeroes but the first two is ready. */
struct code_map {
	struct code_modules *modules;
	struct process *process;

	uint64_t round;
	VEC(struct code_region *) regions;
	uint64_t asked_at, next_search_at;
	bool has_sought_memory;
	int memory_fd;
};

void code_map_deinit(struct code_map *map);
/* The next questions are about this moment, on the monotonic clock. */
void code_map_turn_to(struct code_map *map, uint64_t time);
/*
 * With `is_in_call`, `address` is the last byte before a return address. Gives NULL where no code
 * is known, and where it is not known which of two libraries was there. A place lasts for the
 * round.
 */
struct error *code_map_find(struct code_map *map, uint64_t address, bool is_in_call,
			    struct code_place **ret);
/* After all snapshots that were waiting have been read. */
void code_map_end_round(struct code_map *map);
