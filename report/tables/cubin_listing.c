#include "report/tables/cubin_listing.h"

#include "base/output_file.h"
#include "report/output/json.h"
#include "report/output/name_cell.h"
#include "symbolize/host/demangle.h"

struct walk {
	const struct cubin_listing *listing;
	struct error *(*visit)(const struct selected_cubin *, void *context);
	void *context;
	size_t visited;
	bool last_matched;
};

/* As it is mangled, as it is demangled, or without result, template arguments and parameters. */
static struct error *is_named(const char *symbol, const char *wanted, bool *ret)
{
	symbol = cubin_callee_symbol(symbol);
	*ret = strcmp(symbol, wanted) == 0;
	if (*ret || starts_with(wanted, "_Z") || !starts_with(symbol, "_Z"))
		return NULL;
	/* Demangling is slow, and a plain identifier is spelled out in the symbol. */
	if (!wanted[strcspn(wanted, "(<: ")] && !strstr(symbol, wanted))
		return NULL;
	AUTO_FREE char *name = demangle(symbol);
	TRY_ALLOC(name);
	AUTO_FREE char *short_name = shorten_name(name);
	TRY_ALLOC(short_name);
	size_t length = strlen(wanted);
	*ret = strcmp(name, wanted) == 0 ||
	       (starts_with(short_name, wanted) &&
		(!short_name[length] || strcmp(short_name + length, "<…>") == 0));
	return NULL;
}

static struct error *may_define(const struct cubin_file *file, const struct fatbin_entry *entry,
				const char *wanted, bool *ret)
{
	AUTO_BYTES struct bytes names = { 0 };
	TRY(cubin_file_names(file, entry, &names));
	*ret = false;
	fatbin_each_name(name, &names)
	{
		if (!*ret)
			TRY(is_named(name, wanted, ret));
	}
	return NULL;
}

static struct error *visit_entry(struct walk *walk, const struct fatbin_entry *entry)
{
	const struct cubin_listing *listing = walk->listing;
	const char *wanted = listing->selection.function;
	/* Cubins that define one function stand together, and then a look ahead is wasted. */
	bool likely = true;
	if (wanted && !walk->last_matched)
		TRY(may_define(listing->file, entry, wanted, &likely));
	if (!likely)
		return NULL;
	CLEANUP(cubin_deinit) struct cubin cubin;
	TRY(cubin_file_load(listing->file, entry, &cubin));
	AUTO_FREE bool *selected = calloc(cubin.functions.count + 1, sizeof(*selected));
	TRY_ALLOC(selected);
	bool any = !wanted;
	for (size_t i = 0; i < cubin.functions.count; i++) {
		selected[i] = true;
		if (wanted)
			TRY(is_named(cubin.functions.items[i].symbol, wanted, &selected[i]));
		any |= selected[i];
	}
	walk->last_matched = any;
	if (!any)
		return NULL;
	walk->visited++;
	return walk->visit(&(struct selected_cubin){ listing, entry,
						     cubin_file_number(listing->file, entry),
						     &cubin, selected },
			   walk->context);
}

static struct error *visit_all(struct walk *walk)
{
	const struct cubin_file *file = walk->listing->file;
	struct cubin_selection selection = walk->listing->selection;
	TRY(cubin_file_require(file, selection.architecture));
	vec_each(entry, &file->entries) {
		if (architecture_filter_passes(selection.architecture, entry) &&
		    (!selection.number || selection.number == cubin_file_number(file, entry)))
			TRY(visit_entry(walk, entry));
	}
	if (walk->visited)
		return NULL;
	return error_advise(
		selection.function
			? error_new("no chosen cubin of %s defines %s", file->path,
				    selection.function)
			: error_new("%s has no cubin %zu%s", file->path, selection.number,
				    selection.architecture.number ? " for that architecture" : ""),
		"gpusample cubin list FILE --functions shows what it holds.");
}

struct error *cubin_listing_each(const struct cubin_listing *listing,
				 struct error *(*visit)(const struct selected_cubin *,
							void *context),
				 void *context)
{
	return visit_all(&(struct walk){ listing, visit, context });
}

static const char *const packing_names[] = {
	[FATBIN_PLAIN] = "plain", [FATBIN_LZ4] = "lz4", [FATBIN_ZSTD] = "zstd"
};

static struct short_text architecture_of(const struct selected_cubin *item)
{
	return cubin_architecture_name(item->entry->architecture, item->entry->variant);
}

static const char *kind_of(const struct cubin_function *function)
{
	if (function->is_kernel)
		return "kernel";
	return cubin_is_compiler_routine(function->symbol) ? "routine" : "function";
}

static size_t count_kernels(const struct cubin *cubin)
{
	size_t kernels = 0;
	vec_each(function, &cubin->functions)
		kernels += function->is_kernel;
	return kernels;
}

static bool has_lines(const struct cubin *cubin)
{
	return cubin_section(cubin, ".debug_line");
}

static struct error *name_functions(const struct cubin *cubin, struct short_names *names)
{
	vec_each(function, &cubin->functions) {
		AUTO_FREE char *name = demangle(cubin_callee_symbol(function->symbol));
		TRY_ALLOC(name);
		TRY(short_names_add(names, name));
	}
	return short_names_finish(names);
}

static struct error *print_row(const struct selected_cubin *item, void *context)
{
	const struct cubin *cubin = item->cubin;
	FILE *out = item->listing->out;
	bool *has_header = context;
	if (!*has_header)
		fprintf(out, "%5s  %-8s %12s  %-7s %7s  %s\n", "CUBIN", "ARCH", "BYTES", "PACKING",
			"KERNELS", "LINES");
	*has_header = true;
	fprintf(out, "%5zu  %-8s %12s  %-7s %7zu  %s\n", item->number, architecture_of(item).text,
		text_count(cubin->image.size).text, packing_names[item->entry->compression],
		count_kernels(cubin), has_lines(cubin) ? "yes" : "no");
	CLEANUP(short_names_deinit) struct short_names names = { 0 };
	if (item->listing->with_functions)
		TRY(name_functions(cubin, &names));
	vec_each(function, &cubin->functions) {
		if (!item->listing->with_functions ||
		    !item->selected[cubin_function_number(cubin, function)])
			continue;
		AUTO_FREE char *name = demangle(cubin_callee_symbol(function->symbol));
		TRY_ALLOC(name);
		/* An embedded callee stands below its kernel. */
		int indent = fprintf(out, "%5s  %-8s %12s  %s", "", kind_of(function),
				     text_count(function->size).text,
				     cubin_owner(cubin, function) == function ? "" : "  ");
		name_cell_print((struct name_cell){ .name = name, .names = &names }, indent, out);
	}
	return NULL;
}

static json_t *function_json(const struct cubin *cubin, const struct cubin_function *function)
{
	const char *symbol = cubin_callee_symbol(function->symbol);
	AUTO_FREE char *name = demangle(symbol);
	return json_pack("{so so ss so so so}", "symbol", json_text(symbol), "name",
			 name ? json_text(name) : NULL, "kind", kind_of(function), "owner",
			 json_text(cubin_owner(cubin, function)->symbol), "offset",
			 json_count(function->offset), "size", json_count(function->size));
}

static json_t *cubin_json(const struct selected_cubin *item)
{
	const struct cubin *cubin = item->cubin;
	json_t *object =
		json_pack("{so ss so ss so sb}", "number", json_count(item->number), "architecture",
			  architecture_of(item).text, "size", json_count(cubin->image.size),
			  "packing", packing_names[item->entry->compression], "kernels",
			  json_count(count_kernels(cubin)), "lines", has_lines(cubin));
	if (!item->listing->with_functions)
		return object;
	json_t *functions = json_array();
	vec_each(function, &cubin->functions) {
		if (item->selected[cubin_function_number(cubin, function)])
			json_push(&functions, function_json(cubin, function));
	}
	json_put(&object, "functions", functions);
	return object;
}

static struct error *add_row(const struct selected_cubin *item, void *rows)
{
	json_push(rows, cubin_json(item));
	return NULL;
}

static struct error *print_json(const struct cubin_listing *listing,
				struct error *(*add)(const struct selected_cubin *, void *rows))
{
	AUTO_JSON json_t *rows = json_array();
	TRY(cubin_listing_each(listing, add, &rows));
	return json_print(
		json_pack("{so so}", "file", json_text(listing->file->path), "cubins", TAKE(rows)),
		listing->out);
}

struct error *cubin_listing_list(const struct cubin_listing *listing)
{
	return listing->json ? print_json(listing, add_row)
			     : cubin_listing_each(listing, print_row, &(bool){ false });
}

/* A failure stays with the stream. */
static struct error *write_image(const void *argument, FILE *out)
{
	const struct bytes *image = argument;
	(void)fwrite(image->data, 1, image->size, out);
	return NULL;
}

/* `rows` is NULL without --json. The name is longer than the input's, which is thus never replaced.
 */
static struct error *extract_one(const struct selected_cubin *item, void *rows)
{
	const struct cubin_listing *listing = item->listing;
	const char *folder = listing->folder ?: "";
	AUTO_FREE char *path = NULL;
	if (asprintf(&path, "%s%s%s.%zu.%s.cubin", folder,
		     !*folder || ends_with(folder, "/") ? "" : "/", path_base(listing->file->path),
		     item->number, architecture_of(item).text) < 0)
		return &error_no_memory;
	struct output output = { path, .write = write_image, .argument = &item->cubin->image };
	readers_narrow_to_file(&output.readers, listing->file->path);
	struct error *error = output_write(&output);
	if (error)
		return error_advise(error, "Choose a folder with -o.");
	if (!rows) {
		fprintf(listing->out, "%s\n", path);
		return NULL;
	}
	json_t *row = cubin_json(item);
	json_put(&row, "path", json_text(path));
	json_push(rows, row);
	return NULL;
}

struct error *cubin_listing_extract(const struct cubin_listing *listing)
{
	return listing->json ? print_json(listing, extract_one)
			     : cubin_listing_each(listing, extract_one, NULL);
}
