#include "sampler/stacks/code_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/python/python_runtime.h"

#define SEARCH_INTERVAL (4 * MILLISECOND)

/* An executable mapping that a stack has passed through. */
struct code_region {
	struct mapping mapping; /* without its path */
	struct code_module *module;
	struct table places;
	uint64_t checked_at, checked_in_round, evidence;
	/* Once it is found unmapped, it serves the snapshots from before that up to this round. */
	bool is_gone;
	uint64_t last_round;
};

static void free_region(struct code_region *region)
{
	table_deinit(&region->places);
	free(region);
}

void code_map_deinit(struct code_map *map)
{
	vec_each(region, &map->regions)
		free_region(*region);
	vec_free(&map->regions);
}

void code_map_turn_to(struct code_map *map, uint64_t time)
{
	uint64_t now = clock_now();
	map->asked_at = MIN(time, now);
}

void code_map_end_round(struct code_map *map)
{
	size_t kept = 0;
	vec_each(region, &map->regions) {
		if ((*region)->is_gone && (*region)->last_round <= map->round)
			free_region(*region);
		else
			map->regions.items[kept++] = *region;
	}
	map->regions.count = kept;
	map->round++;
	map->next_search_at = 0;
}

/*
 * It changes when the mapping does. This takes microseconds; reading all mappings of a PyTorch
 * process takes milliseconds, in which its threads may have to wait for mmap.
 */
static uint64_t gather_evidence(const struct code_map *map, const struct code_region *region,
				uint64_t now)
{
	char name[64], path[PATH_MAX];
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, region->mapping.start,
		 region->mapping.end);
	ssize_t length = readlinkat(map->process->folder_fd, name, path, sizeof(path));
	if (length < 0)
		return 1 + now / SECOND;
	/* Another file of the same name leaves its mark on the one that it replaced. */
	struct stat status = { 0 };
	(void)fstat(region->module->file.fd, &status);
	return XXH3_64bits_withSeed(path, (size_t)length,
				    (uint64_t)status.st_ctim.tv_sec * SECOND +
					    (uint64_t)status.st_ctim.tv_nsec);
}

static struct error *check_region(struct code_map *map, struct code_region *region)
{
	/* Once a round in any case: a time namespace shifts the target's clock against ours. */
	if (region->checked_at > map->asked_at && region->checked_in_round == map->round)
		return NULL;
	region->checked_at = clock_now();
	region->checked_in_round = map->round;
	uint64_t evidence = gather_evidence(map, region, region->checked_at);
	if (evidence == region->evidence)
		return NULL;
	region->evidence = evidence;
	TRY(process_refresh_mappings(map->process));
	const struct mapping *was = &region->mapping,
			     *is = process_mapping_at(map->process, was->start);
	region->is_gone = !is || !is->executable || is->start != was->start ||
			  is->end != was->end || is->offset != was->offset ||
			  is->device != was->device || is->inode != was->inode ||
			  code_module_is_outdated(region->module);
	region->last_round = map->round + 1;
	return NULL;
}

/* Gives NULL if no code is mapped there. The list of mappings may be old: check the region. */
static struct error *add_region(struct code_map *map, uint64_t address, struct code_region **ret)
{
	*ret = NULL;
	const struct mapping *mapping = process_mapping_at(map->process, address);
	if ((!mapping || !mapping->executable) && clock_now() >= map->next_search_at) {
		TRY(process_refresh_mappings(map->process));
		mapping = process_mapping_at(map->process, address);
		/* Addresses that are nowhere must not make us read the list again and again. */
		if (!mapping || !mapping->executable)
			map->next_search_at = clock_now() + SEARCH_INTERVAL;
	}
	if (!mapping || !mapping->executable)
		return NULL;
	AUTO_FREE struct code_region *region = calloc(1, sizeof(*region));
	TRY_ALLOC(region);
	region->mapping = *mapping;
	region->mapping.path = NULL;
	TRY(code_modules_find(map->modules, map->process, mapping, &region->module));
	TRY(vec_add(&map->regions, region));
	*ret = TAKE(region);
	return NULL;
}

static struct error *describe_place(struct code_place *place)
{
	struct code_module *module = place->module;
	/* What cannot be looked at gets the benefit of the doubt, and ends the stack. */
	place->ends_call = true;
	if (!module->readable || code_module_is_outdated(module) ||
	    !host_module_address(&module->file, place->address, &place->address))
		return NULL;
	place->rule = unwind_rule_at(module->cfi, place->address);
	uint8_t code[LONGEST_CALL];
	if (module->has_code && !place->rule.is_signal_frame &&
	    host_module_read(&module->file, place->address + 1 - sizeof(code), code, sizeof(code)))
		place->ends_call = unwind_is_call(code);
	place->is_interpreter = python_owns_file(module->path);
	if (!module->holds_python)
		return NULL;
	const char *symbol;
	TRY(host_module_symbol_at(&module->file, place->address, &symbol));
	place->is_evaluator = python_is_evaluator(symbol);
	return place->is_interpreter
		       ? NULL
		       : python_owns_address(&module->file, place->address, &place->is_interpreter);
}

static struct error *find_place(struct code_region *region, uint64_t address,
				struct code_place **ret)
{
	bool added;
	TRY_ALLOC(*ret = table_put(&region->places, &address, sizeof(address), sizeof(**ret),
				   &added));
	if (!added)
		return NULL;
	(*ret)->module = region->module;
	(*ret)->address = address - region->mapping.start + region->mapping.offset;
	return describe_place(*ret);
}

static bool holds(const struct code_region *region, uint64_t address)
{
	return address >= region->mapping.start && address < region->mapping.end;
}

/* Makes sure that the map has the region that is at the address now, if there is one. */
static struct error *update_at(struct code_map *map, uint64_t address)
{
	struct code_region *region = NULL;
	vec_each(candidate, &map->regions) {
		if (holds(*candidate, address) && !(*candidate)->is_gone)
			region = *candidate;
	}

	for (int attempt = 0; attempt < 3; attempt++) {
		if (!region || region->is_gone)
			TRY(add_region(map, address, &region));
		if (region)
			TRY(check_region(map, region));
		if (!region || !region->is_gone)
			break;
	}
	return NULL;
}

struct error *code_map_find(struct code_map *map, uint64_t address, bool is_in_call,
			    struct code_place **ret)
{
	*ret = NULL;
	TRY(update_at(map, address));
	vec_each(region, &map->regions) {
		if (!holds(*region, address))
			continue;
		struct code_place *place;
		TRY(find_place(*region, address, &place));
		/* A return address follows a call, and in the wrong library it seldom does. */
		if (is_in_call && !place->ends_call)
			continue;
		if (*ret &&
		    ((*ret)->module != place->module || (*ret)->address != place->address)) {
			*ret = NULL;
			break;
		}
		*ret = place;
	}
	return NULL;
}
