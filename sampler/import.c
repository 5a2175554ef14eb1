#include "sampler/import.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

#include "cubin/lines.h"
#include "sampler/pc/cubin_store.h"
#include "symbolize/host/demangle.h"

#define WRONG_CUBIN "Give the very cubin that was sampled: offsets differ between builds."

struct candidate_cubin {
	struct cubin cubin;
	struct cubin_lines lines;
	const char *path;
	bool is_needed; /* some function is in no other */
	struct stored_cubin *stored;
};

struct definition {
	struct candidate_cubin *holder;
	const struct cubin_function *function;
};

struct imported_function {
	const char *name;
	const struct table_sample *furthest, *misaligned;
	VEC(struct definition) definitions;
	struct function_row row;
};

struct importer {
	const struct import_options *options;
	struct sample_table *table;
	struct table functions; /* of struct imported_function, by name */
	VEC(struct candidate_cubin *) cubins;
	struct table plain_names; /* to struct imported_function *, by neutral_spelling */
	struct session session;
	struct cubin_store store;
	struct process self;
};

static struct imported_function *find_function(struct importer *importer, const char *name)
{
	return table_find(&importer->functions, name, strlen(name));
}

/* NVIDIA's tools write "const float *" where ours write "float const*". Gives the new length. */
static size_t neutral_spelling(char *name)
{
	static const char word[] = "const";
	char *out = name;
	for (const char *in = name; *in;) {
		size_t size = 0;
		while (isalnum((unsigned char)in[size]) || in[size] == '_')
			size++;
		bool is_dropped = *in == ' ' || (size == strlen(word) && starts_with(in, word));
		size = MAX(size, 1);
		if (!is_dropped)
			out = (char *)memmove(out, in, size) + size;
		in += size;
	}
	return (size_t)(out - name);
}

static struct error *add_plain_name(struct importer *importer, struct imported_function *function)
{
	AUTO_FREE char *name = strdup(function->name);
	TRY_ALLOC(name);
	struct imported_function **slot = table_put(&importer->plain_names, name,
						    neutral_spelling(name), sizeof(void *), NULL);
	TRY_ALLOC(slot);
	*slot = function;
	return NULL;
}

static struct error *list_functions(struct importer *importer)
{
	table_each(struct table_sample, sample, &importer->table->samples) {
		struct imported_function *function =
			table_put(&importer->functions, sample->function, strlen(sample->function),
				  sizeof(*function), NULL);
		TRY_ALLOC(function);
		function->name = sample->function;

		if (!function->furthest || sample->offset > function->furthest->offset)
			function->furthest = sample;
		if (!function->misaligned && sample->offset % SASS_INSTRUCTION_SIZE)
			function->misaligned = sample;
	}
	table_each(struct imported_function, function, &importer->functions) {
		if (!starts_with(function->name, "_Z"))
			TRY(add_plain_name(importer, function));
	}
	return NULL;
}

/* A table may name a function as people read it, with or without its parameters. */
static struct error *match(struct importer *importer, const char *symbol,
			   struct imported_function **ret)
{
	*ret = find_function(importer, symbol);
	symbol = cubin_callee_symbol(symbol);
	if (!*ret)
		*ret = find_function(importer, symbol);
	if (*ret || !table_count(&importer->plain_names) || !starts_with(symbol, "_Z"))
		return NULL;
	AUTO_FREE char *name = demangle(symbol);
	TRY_ALLOC(name);
	AUTO_FREE char *short_name = shorten_name(name);
	TRY_ALLOC(short_name);
	*ret = find_function(importer, name);
	struct imported_function **respelled =
		table_find(&importer->plain_names, name, neutral_spelling(name));
	if (!*ret)
		*ret = respelled ? *respelled : find_function(importer, short_name);
	return NULL;
}

static void free_candidate(struct candidate_cubin *candidate)
{
	cubin_lines_deinit(&candidate->lines);
	cubin_deinit(&candidate->cubin);
	free(candidate);
}

/* Keeps the cubin only if it defines one of the table's functions. */
static struct error *consider(struct importer *importer, const struct cubin_file *file,
			      const struct fatbin_entry *entry)
{
	TRY(vec_reserve(&importer->cubins, importer->cubins.count + 1));
	struct candidate_cubin *candidate = calloc(1, sizeof(*candidate));
	TRY_ALLOC(candidate);
	importer->cubins.items[importer->cubins.count++] = candidate;
	candidate->path = file->path;
	TRY(cubin_file_load(file, entry, &candidate->cubin));
	bool used = false;
	vec_each(defined, &candidate->cubin.functions) {
		struct imported_function *function;
		TRY(match(importer, defined->symbol, &function));
		if (function)
			TRY(vec_add(&function->definitions,
				    (struct definition){ candidate, defined }));
		used |= function != NULL;
	}
	/* Whoever reads the recording is told of a damaged line table. */
	if (used)
		error_free(cubin_lines_init(&candidate->lines, &candidate->cubin));
	else
		free_candidate(importer->cubins.items[--importer->cubins.count]);
	return NULL;
}

static struct error *read_cubins(struct importer *importer, const char *path)
{
	struct architecture_filter filter = importer->options->architecture;
	CLEANUP(cubin_file_deinit) struct cubin_file file;
	TRY(cubin_file_init(&file, path));
	TRY(cubin_file_require(&file, filter));
	vec_each(entry, &file.entries) {
		if (architecture_filter_passes(filter, entry) &&
		    entry->architecture >= OLDEST_ARCHITECTURE)
			TRY(consider(importer, &file, entry));
	}
	return NULL;
}

static uint64_t room_in(const struct definition *definition)
{
	uint64_t size = cubin_code_size(&definition->holder->cubin, definition->function->section);
	return size - MIN(size, definition->function->offset);
}

static bool is_same(const struct definition *a, const struct definition *b)
{
	return strcmp(a->function->symbol, b->function->symbol) == 0 &&
	       cubin_lines_same_code(&a->holder->lines, a->function, &b->holder->lines,
				     b->function);
}

static bool is_copy(const struct definition *definition)
{
	return cubin_owner(&definition->holder->cubin, definition->function) !=
	       definition->function;
}

/* A name means a copy inside a kernel only if no section goes by that name. */
static void prefer_owners(struct imported_function *function)
{
	size_t kept = 0;
	vec_each(definition, &function->definitions) {
		if (!is_copy(definition))
			function->definitions.items[kept++] = *definition;
	}
	if (kept)
		function->definitions.count = kept;
}

/* Leaves the different definitions that the table's offsets fit into. */
static struct error *sift(struct importer *importer, struct imported_function *function)
{
	const char *table_path = importer->options->table_path;
	const struct definition first = function->definitions.items[0];
	const struct table_sample *odd = function->misaligned, *furthest = function->furthest;
	if (odd)
		return error_advise(
			error_new("%s: row %zu: no instruction begins at offset %" PRIu64,
				  table_path, odd->row, odd->offset),
			"Offsets count bytes, so they are multiples of 16. For hexadecimal ones without 0x, add --offsets hex.");
	size_t kept = 0;
	vec_each(definition, &function->definitions) {
		unsigned architecture = definition->holder->cubin.architecture;
		if (architecture != first.holder->cubin.architecture)
			return error_advise(
				error_new("%.100s is built for both sm_%u and sm_%u",
					  function->name, first.holder->cubin.architecture,
					  architecture),
				"Say which was sampled, as in --arch sm_%u.", architecture);
		bool is_new = furthest->offset < room_in(definition);
		for (size_t i = 0; is_new && i < kept; i++)
			is_new = !is_same(&function->definitions.items[i], definition);
		if (is_new)
			function->definitions.items[kept++] = *definition;
	}
	function->definitions.count = kept;
	if (kept)
		return NULL;
	return error_advise(error_new("%s: row %zu: offset %" PRIu64
				      " is past the end of %.100s, which has %" PRIu64
				      " bytes in %s",
				      table_path, furthest->row, furthest->offset, function->name,
				      room_in(&first), first.holder->path),
			    WRONG_CUBIN);
}

/* A device function that several cubins define ran in one whose kernels were sampled. */
static void prefer_needed_cubins(struct importer *importer)
{
	table_each(struct imported_function, function, &importer->functions) {
		if (function->definitions.count == 1)
			function->definitions.items[0].holder->is_needed = true;
	}
	table_each(struct imported_function, function, &importer->functions) {
		size_t kept = 0;
		vec_each(definition, &function->definitions) {
			if (definition->holder->is_needed && !definition->function->is_kernel)
				function->definitions.items[kept++] = *definition;
		}
		if (kept)
			function->definitions.count = kept;
	}
}

static struct error *note_doubts(struct importer *importer,
				 const struct imported_function *function)
{
	size_t count = function->definitions.count;
	if (count == 1 || !importer->options->cubin_paths.count)
		return NULL;
	const char *cause = "it is in none of the cubins.";
	if (count && is_copy(function->definitions.items))
		cause = "it is copied into several kernels. Name the kernel in the table, and count offsets from its start.";
	else if (count)
		cause = "several different functions have that name. Give only the sampled cubin; gpusample cubin extract writes each to a file.";
	const char *note = arena_format(&importer->table->strings.arena,
					"%.100s has no source lines: %s", function->name, cause);
	TRY_ALLOC(note);
	return vec_add(&importer->table->notes, note);
}

static struct error *place_functions(struct importer *importer)
{
	TRY(list_functions(importer));
	vec_each(path, &importer->options->cubin_paths)
		TRY(read_cubins(importer, *path));
	if (importer->options->cubin_paths.count && !importer->cubins.count)
		return error_advise(
			error_new(
				"no cubin for sm_70 or later defines a function of the table, such as %.100s",
				((struct table_sample *)table_at(&importer->table->samples, 0))
					->function),
			"gpusample cubin list FILE --functions shows what a file defines.");
	table_each(struct imported_function, function, &importer->functions) {
		prefer_owners(function);
		if (function->definitions.count)
			TRY(sift(importer, function));
	}
	prefer_needed_cubins(importer);
	table_each(struct imported_function, function, &importer->functions)
		TRY(note_doubts(importer, function));
	return NULL;
}

static struct error *keep_cubin(struct importer *importer, struct candidate_cubin *candidate)
{
	if (candidate->stored)
		return NULL;
	const struct bytes *image = &candidate->cubin.image;
	struct bytes copy = { malloc(image->size), image->size };
	TRY_ALLOC(copy.data);
	memcpy(copy.data, image->data, image->size);
	TRY(cubin_store_add(&importer->store, &copy, &candidate->stored));
	if (!candidate->stored)
		return error_new("the cubins are too large for one recording");
	AUTO_FREE char *path = realpath(candidate->path, NULL);
	return cubin_store_keep(&importer->store, candidate->stored, &importer->self, path ?: "");
}

static int64_t describe(struct importer *importer)
{
	const struct import_options *options = importer->options;
	struct writer *writer = importer->session.writer;
	char now[32] = "";
	struct tm parts;
	if (gmtime_r(&(time_t){ time(NULL) }, &parts))
		(void)strftime(now, sizeof(now), "%Y-%m-%dT%H:%M:%SZ", &parts);
	writer_set_meta(writer, "started", "%s", now);
	writer_set_meta(writer, "imported", "%s", options->table_path);
	writer_set_meta(writer, "version", "%s", options->version);
	writer_set_meta(writer, "invocation", "%s", options->invocation);
	writer_set_meta(writer, "label", "%s", options->label ? options->label : "");
	int64_t process_id = writer_insert(writer, process, .command = options->table_path);
	return writer_insert(writer, gpu, .process_id = process_id,
			     .architecture = importer->cubins.count
						     ? importer->cubins.items[0]->cubin.architecture
						     : options->architecture.number,
			     .pc_interval = (int64_t)options->pc_interval);
}

static struct error *write_recording(struct importer *importer)
{
	struct writer *writer = importer->session.writer;
	int64_t gpu_id = describe(importer);
	table_each(struct imported_function, function, &importer->functions) {
		struct function_row *row = &function->row;
		*row = (struct function_row){ .gpu_id = gpu_id,
					      .symbol = function->name,
					      .ambiguous = function->definitions.count > 1 };
		if (function->definitions.count == 1) {
			const struct definition *definition = function->definitions.items;
			TRY(keep_cubin(importer, definition->holder));
			row->cubin_id = definition->holder->stored->id;
			row->symbol = definition->function->symbol;
			row->symbol_index = definition->function->symbol_index;
		}
		writer_put(writer, function, row);
	}
	table_each(struct table_sample, sample, &importer->table->samples) {
		int64_t function_id = find_function(importer, sample->function)->row.id, stall_id;
		TRY(session_stall(&importer->session, sample->stall, &stall_id));
		writer_add(writer, sample, function_id, (int64_t)sample->offset, stall_id,
			   (int64_t)sample->samples, (int64_t)sample->not_issued);
		writer_add(writer, function_sum, function_id, 0, (int64_t)sample->samples);
	}
	return writer_finish(writer, 0);
}

static struct error *run(struct importer *importer)
{
	TRY(place_functions(importer));
	if (importer->session.keep_sources)
		TRY(process_init(&importer->self, getpid()));
	TRY(writer_open(importer->options->path, &importer->session.writer));
	struct error *error = write_recording(importer);
	if (error)
		writer_discard(importer->session.writer);
	return error;
}

struct error *import_table(const struct import_options *options, struct sample_table *table,
			   size_t *function_count_ret)
{
	struct importer importer = { .options = options,
				     .table = table,
				     .session.keep_sources =
					     options->keep_sources && options->cubin_paths.count,
				     .store.session = &importer.session };
	struct error *error = run(&importer);
	*function_count_ret = table_count(&importer.functions);
	if (importer.self.pid)
		process_deinit(&importer.self);
	cubin_store_deinit(&importer.store);
	session_deinit(&importer.session);
	vec_each(candidate, &importer.cubins)
		free_candidate(*candidate);
	vec_free(&importer.cubins);
	table_each(struct imported_function, function, &importer.functions)
		vec_free(&function->definitions);
	table_deinit(&importer.functions);
	table_deinit(&importer.plain_names);
	return error;
}
