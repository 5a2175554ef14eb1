#include "sampler/stacks/code_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/python/python_runtime.h"
#include "symbolize/host/epilogue.h"

#define SEARCH_INTERVAL (4 * MILLISECOND)

enum {
	/* The bytes after a place in generated code that show whether the code has changed. */
	WATCHED_CODE = 56
};

/* An executable mapping that a stack has passed through. */
struct code_region {
	struct mapping mapping; /* without its path */
	struct code_module *module;
	uint64_t file_offset; /* of its start, in the module's file */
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
	if (map->has_sought_memory)
		close_descriptor(&map->memory_fd);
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

/*
 * Programs move their code to huge pages by mapping anonymous memory over it. Gives the mapping
 * with which such a program's file begins, or NULL.
 */
static const struct mapping *find_moved_code(const struct process *process,
					     const struct mapping *mapping, uint64_t *offset_ret)
{
	const struct mapping *first = mapping;
	while (!first->inode || first->offset) {
		if (first == process->mappings.items || first[-1].end != first->start)
			return NULL;
		first--;
	}
	struct host_module file;
	if (!host_module_try(&file, process_open_mapping(process, first)))
		return NULL;
	uint64_t base;
	bool is_moved =
		host_module_address(&file, 0, &base) &&
		host_module_code_offset(&file, base + mapping->start - first->start, offset_ret);
	host_module_deinit(&file);
	return is_moved ? first : NULL;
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
	region->file_offset = mapping->offset;
	if (!mapping->inode && (!*mapping->path || starts_with(mapping->path, "[anon")))
		mapping = find_moved_code(map->process, mapping, &region->file_offset) ?: mapping;
	TRY(code_modules_find(map->modules, map->process, mapping, &region->module));
	TRY(vec_add(&map->regions, region));
	*ret = TAKE(region);
	return NULL;
}

/* Reading another kind of mapping could bring pages back from the GPU. */
struct code_span {
	int fd;
	uint64_t start, end; /* as the file counts */
};

static size_t read_span(const void *context, uint64_t address, void *ret, size_t size)
{
	const struct code_span *span = context;
	if (address < span->start || address >= span->end)
		return 0;
	ssize_t count = pread(span->fd, ret, MIN(size, span->end - address), (off_t)address);
	return count < 0 ? 0 : (size_t)count;
}

/* `last` is the place's address as the span counts. */
static void guess_rule(struct code_place *place, const struct code_span *span, uint64_t last,
		       bool is_in_call)
{
	place->rule = epilogue_rule_at(read_span, span, last + is_in_call, is_in_call);
	place->source = place->rule.cfa.kind ? RULE_OF_EPILOGUE : RULE_OF_FRAME_POINTER;
	if (place->source == RULE_OF_FRAME_POINTER)
		place->rule = frame_pointer_rule();
}

/* A compiler may put new code in the place of old at any time, so this is done in each round. */
static void describe_generated(struct code_map *map, const struct mapping *mapping,
			       struct code_place *place, bool is_in_call)
{
	if (!map->has_sought_memory)
		map->memory_fd = openat(map->process->folder_fd, "mem", O_RDONLY | O_CLOEXEC);
	map->has_sought_memory = true;
	struct code_span span = { map->memory_fd, mapping->start, mapping->end };
	uint8_t code[LONGEST_CALL + WATCHED_CODE] = { 0 };
	uint64_t first = place->address + 1 - LONGEST_CALL,
		 missing = MAX(first, span.start) - first;
	bool is_read = read_span(&span, first + missing, code + missing, sizeof(code) - missing),
	     is_known = place->read_in_round;
	uint64_t version = XXH3_64bits(code, sizeof(code));
	place->read_in_round = map->round + 1;
	if (is_known && (!is_read || version == place->version))
		return;
	*place = (struct code_place){ place->module, place->address, version,
				      .read_in_round = place->read_in_round,
				      .ends_call = !is_read || unwind_is_call(code) };
	guess_rule(place, &span, place->address, is_in_call);
}

/* Gives false if the address is not Go's. */
static bool describe_go(struct code_place *place, bool is_in_call)
{
	struct go_function function;
	if (!go_function_at(&place->module->go, place->address, &function))
		return false;
	if (is_in_call && function.start == place->module->cgo_switch.start)
		place->source = RULE_OF_GO_SWITCH;
	if (place->source == RULE_OF_GO_SWITCH || !function.switches_stacks)
		place->rule = function.rule;
	/* A goroutine starts with a return address that no call has left. */
	place->rule.is_outermost = function.rule.is_outermost;
	place->ends_call |= function.rule.is_outermost;
	return true;
}

static bool has_pthreads(const struct code_module *module)
{
	const char *name = path_base(module->path);
	return module->readable && (starts_with(name, "libc.so") || starts_with(name, "libc-") ||
				    starts_with(name, "libpthread"));
}

static struct error *describe_place(const struct code_region *region, struct code_place *place,
				    bool is_in_call)
{
	struct code_module *module = place->module;
	const struct mapping *mapping = &region->mapping;
	uint64_t offset = place->address += region->file_offset - mapping->start;
	/* What cannot be looked at gets the benefit of the doubt, and ends the stack. */
	place->ends_call = true;
	if (!module->readable || code_module_is_outdated(module) ||
	    !host_module_address(&module->file, offset, &place->address))
		return NULL;
	place->rule = unwind_rule_at(module->cfi, place->address);
	uint8_t code[LONGEST_CALL];
	if (module->has_code && !place->rule.is_signal_frame &&
	    host_module_read(&module->file, place->address + 1 - sizeof(code), code, sizeof(code)))
		place->ends_call = unwind_is_call(code);
	struct code_span span = { module->file.fd, region->file_offset,
				  region->file_offset + mapping->end - mapping->start };
	if (!place->rule.cfa.kind && !place->rule.is_outermost && module->has_code &&
	    !describe_go(place, is_in_call))
		guess_rule(place, &span, offset, is_in_call);
	place->is_interpreter = python_owns_file(module->path);
	if (!module->holds_python && !has_pthreads(module))
		return NULL;
	const char *symbol;
	TRY(host_module_symbol_at(&module->file, place->address, &symbol));
	place->waits_on_condition = symbol && (strstr(symbol, "pthread_cond_timedwait") ||
					       strstr(symbol, "pthread_cond_wait"));
	if (!module->holds_python)
		return NULL;
	place->is_evaluator = python_is_evaluator(symbol);
	place->is_collector = python_is_collector(&module->collector, symbol, place->address);
	return place->is_interpreter
		       ? NULL
		       : python_owns_address(&module->file, place->address, &place->is_interpreter);
}

static struct error *find_place(struct code_map *map, struct code_region *region, uint64_t address,
				bool is_in_call, struct code_place **ret)
{
	bool added;
	uint64_t key = address << 1 | is_in_call;
	struct code_place *place = *ret =
		table_put(&region->places, &key, sizeof(key), sizeof(*place), &added);
	TRY_ALLOC(place);
	if (added)
		*place = (struct code_place){ region->module, address };
	if (!region->module->is_generated)
		return added ? describe_place(region, place, is_in_call) : NULL;
	if (place->read_in_round != map->round + 1)
		describe_generated(map, &region->mapping, place, is_in_call);
	return NULL;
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
		TRY(find_place(map, *region, address, is_in_call, &place));
		/*
		 * A return address follows a call, and in the wrong library it seldom does. A JVM's
		 * interpreter pushes one and jumps.
		 */
		if (is_in_call && !place->ends_call && !place->module->is_generated)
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
