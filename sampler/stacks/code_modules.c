#include "sampler/stacks/code_modules.h"

#include <inttypes.h>

#include "base/clock.h"
#include "sampler/ipc/protocol.h"
#include "sampler/python/python_runtime.h"
#include "sampler/stacks/code_image.h"
#include "sampler/stacks/debug_files.h"
#include "sampler/stacks/debuginfod.h"
#include "symbolize/host/demangle.h"

#define DOWNLOAD_PATIENCE (10 * SECOND)
/* Stacks that come faster, for more than a moment, would fill their buffer while a library is read.
 */
#define CALM_PACE (250 * MICROSECOND)
#define SHORTEST_BURST (8 * CALM_PACE)
#define BURST_AFTERMATH (200 * MILLISECOND)
#define LONGEST_POSTPONEMENT (5 * SECOND)

struct known_location {
	uint64_t address, role; /* the key */
	int64_t id;
	struct code_module *module;
	bool is_named;
};

static void end_download(struct code_module *module)
{
	int file, supplement;
	debug_download_end(TAKE(module->download), &file, &supplement);
	char build_id[BUILD_ID_SIZE];
	if (debug_file_accept(file, module->file.build_id, &module->separate))
		module->debug.separate = &module->separate;
	if (!module->debug.separate || !debug_file_supplement_name(&module->separate, build_id))
		close_descriptor(&supplement);
	else if (debug_file_accept(supplement, build_id, &module->supplement))
		module->debug.supplement = &module->supplement;
}

void code_modules_deinit(struct code_modules *store)
{
	table_each(struct code_module, module, &store->modules) {
		if (module->download)
			end_download(module);
		if (module->cfi)
			dwarf_cfi_end(module->cfi);
		debug_info_deinit(&module->debug);
		if (module->debug.separate)
			host_module_deinit(&module->separate);
		if (module->debug.supplement)
			host_module_deinit(&module->supplement);
		host_module_deinit(&module->file);
		table_deinit(&module->locations);
	}
	table_deinit(&store->modules);
	vec_free(&store->frames);
}

static bool try_file(struct host_module *file, int fd)
{
	struct error *error = host_module_init(file, fd);
	if (error)
		host_module_deinit(file);
	error_free(error);
	return !error;
}

static void open_file(struct code_module *module, const struct process *process,
		      const struct mapping *mapping)
{
	module->readable = module->has_code =
		try_file(&module->file, process_open_mapping(process, mapping));
	if (module->readable || (!mapping->inode && strcmp(mapping->path, "[vdso]") != 0))
		return;
	module->readable = try_file(&module->file, code_image_open(process, mapping));
	/* A package that was installed again leaves the same contents in a new file. */
	struct host_module twin;
	if (module->readable && *module->file.build_id &&
	    debug_file_accept(process_open_file(process, mapping->path), module->file.build_id,
			      &twin)) {
		host_module_deinit(&module->file);
		module->file = twin;
		module->has_code = true;
	}
}

static struct error *open_module(struct code_modules *store, const struct process *process,
				 const struct mapping *mapping, struct code_module *module)
{
	open_file(module, process, mapping);
	module->debug.module = &module->file;
	if (module->readable) {
		(void)fstat(module->file.fd, &module->status);
		module->cfi = dwarf_getcfi_elf(module->file.elf);
		module->holds_python = python_is_in(&module->file);
	}
	TRY_ALLOC(module->path = arena_string(&store->modules.arena,
					      mapping->inode || module->readable ? mapping->path
										 : "[anonymous]"));
	const char *name = path_base(module->path);
	if (starts_with(name, "libcupti") || starts_with(name, AGENT_FILE_NAME))
		module->role = MODULE_PROFILER;
	else if (starts_with(name, "libcuda.so"))
		module->role = MODULE_DRIVER;
	module->id = writer_insert(store->session->writer, module, .path = module->path,
				   .build_id = module->file.build_id);
	return NULL;
}

bool code_module_is_outdated(const struct code_module *module)
{
	struct stat now;
	return module->readable && fstat(module->file.fd, &now) == 0 &&
	       (now.st_size != module->status.st_size ||
		now.st_mtim.tv_sec != module->status.st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != module->status.st_mtim.tv_nsec);
}

struct error *code_modules_find(struct code_modules *store, const struct process *process,
				const struct mapping *mapping, struct code_module **ret)
{
	/* The third number counts the contents that the file has had. */
	uint64_t key[] = { mapping->device, mapping->inode, 0,
			   strcmp(mapping->path, "[vdso]") == 0 };
	for (;; key[2]++) {
		bool added;
		TRY_ALLOC(*ret = table_put(&store->modules, key, sizeof(key), sizeof(**ret),
					   &added));
		if (added)
			return open_module(store, process, mapping, *ret);
		if (!code_module_is_outdated(*ret))
			return NULL;
	}
}

static struct error *seek_debug_files(struct code_modules *store, const struct process *process,
				      struct code_module *module)
{
	module->has_sought_debug_files = true;
	size_t size;
	uint64_t offset;
	const struct host_module *file = &module->file;
	if (!host_module_section(file, ".debug_info", &size, &offset)) {
		if (!debug_file_find(process, file, module->path, &module->separate)) {
			struct error *error =
				debug_download_start(file->build_id, &module->download);
			return error ? session_warn(
					       store->session, ON_ALL_DATA | IN_STACKS,
					       error_wrap(error, "No debug files are downloaded"))
				     : NULL;
		}
		file = module->debug.separate = &module->separate;
	}
	if (debug_file_find_supplement(process, file, module->path, &module->supplement))
		module->debug.supplement = &module->supplement;
	return NULL;
}

static struct error *write_frame(struct code_modules *store, const struct process *process,
				 const struct code_module *module,
				 const struct known_location *location,
				 const struct host_frame *frame)
{
	char unnamed[NAME_MAX + 32];
	snprintf(unnamed, sizeof(unnamed), "%s+0x%" PRIx64, path_base(module->path),
		 location->address);
	/* The full table of symbols has versions in its names. */
	AUTO_FREE char *symbol = frame->symbol ? strndup(frame->symbol, strcspn(frame->symbol, "@"))
					       : strdup(unnamed);
	AUTO_FREE char *name = symbol ? demangle(symbol) : NULL;
	TRY_ALLOC(name);
	(void)writer_insert(store->session->writer, frame, .location_id = location->id,
			    .function = name, .file = frame->file, .line = frame->line,
			    .role = (int64_t)location->role);
	return session_keep_source(store->session, process, frame->file, 0);
}

static struct error *write_frames(struct code_modules *store, const struct process *process,
				  struct known_location *location)
{
	struct code_module *module = location->module;
	if (location->is_named || module->download)
		return NULL;
	location->is_named = true;
	if (!module->readable || code_module_is_outdated(module))
		return write_frame(store, process, module, location, &(struct host_frame){ 0 });
	TRY(debug_info_lookup(&module->debug, location->address, &store->frames));
	vec_each(frame, &store->frames)
		TRY(write_frame(store, process, module, location, frame));
	return NULL;
}

struct error *naming_queue_add(struct naming_queue *queue, struct code_module *module,
			       uint64_t address, enum frame_role role, int64_t *location_id_ret)
{
	struct known_location key = { address, role, .module = module };
	struct known_location *location = table_put(
		&module->locations, &key, offsetof(struct known_location, id), sizeof(key), NULL);
	TRY_ALLOC(location);
	if ((*location_id_ret = location->id))
		return NULL;
	*location = key;
	*location_id_ret = location->id =
		writer_insert(queue->store->session->writer, location, .module_id = module->id,
			      .address = (int64_t)address);
	return vec_add(&queue->locations, location);
}

void naming_queue_note_stack(struct naming_queue *queue, uint64_t time)
{
	queue->store->busy_until = MAX(queue->store->busy_until, time);
	if (queue->store->busy_until < time + BURST_AFTERMATH)
		queue->store->busy_until += CALM_PACE;
}

static bool gives_way_to_burst(struct naming_queue *queue)
{
	uint64_t now = clock_now();
	if (!queue->locations.count || queue->store->busy_until < now + SHORTEST_BURST)
		return false;
	if (!queue->put_off_at)
		queue->put_off_at = now;
	return now < queue->put_off_at + LONGEST_POSTPONEMENT;
}

struct error *naming_queue_work(struct naming_queue *queue, uint64_t deadline)
{
	if (deadline != UINT64_MAX && gives_way_to_burst(queue))
		return NULL;
	while (queue->done < queue->locations.count && clock_now() < deadline) {
		struct known_location *location = queue->locations.items[queue->done++];
		struct code_module *module = location->module;
		if (module->readable && !module->has_sought_debug_files &&
		    !code_module_is_outdated(module))
			TRY(seek_debug_files(queue->store, queue->process, module));
		TRY(write_frames(queue->store, queue->process, location));
	}
	if (queue->done == queue->locations.count)
		queue->done = queue->locations.count = queue->put_off_at = 0;
	return NULL;
}

struct error *naming_queue_take_downloads(struct naming_queue *queue, bool is_last)
{
	struct code_modules *store = queue->store;
	uint64_t deadline = is_last ? clock_now() + DOWNLOAD_PATIENCE : 0;
	table_each(struct code_module, module, &store->modules) {
		if (!module->download)
			continue;
		bool has_ended = debug_download_wait(module->download, deadline);
		if (!has_ended && !is_last)
			continue;
		end_download(module);
		table_each(struct known_location, location, &module->locations)
			TRY(write_frames(store, queue->process, location));
		if (!has_ended)
			TRY(session_warn(
				store->session, ON_ALL_DATA | IN_STACKS,
				error_advise(
					error_new(
						"The debug file of %s was not downloaded in time.",
						path_base(module->path)),
					"Record for longer, fetch it first with debuginfod-find, or unset DEBUGINFOD_URLS.")));
	}
	return NULL;
}
