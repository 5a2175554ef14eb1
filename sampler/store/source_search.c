#include "sampler/store/source_search.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/table.h"
#include "base/text.h"
#include "symbolize/join/library_files.h"

/* What Bazel tells compilers that their working folder is. */
#define BAZEL_FOLDER "/proc/self/cwd/"

struct search {
	const struct process *process;
	const char *path;
	const struct source_clues *clues;
	struct table folders; /* that were tried */
	struct found_source *found;
	char *misfit, *rival; /* the first of each */
};

bool source_path_is_relative(const char *path)
{
	return path && *path && *path != '<' && (*path != '/' || starts_with(path, BAZEL_FOLDER));
}

bool source_may_lie_near(const char *module)
{
	return *module == '/' && owner_of_module(module) == OWNER_USER &&
	       !starts_with(module, "/usr/bin/");
}

void found_source_deinit(struct found_source *found)
{
	free(TAKE(found->path));
	bytes_deinit(&found->text);
	error_free(TAKE(found->warning));
}

static void search_deinit(struct search *search)
{
	table_deinit(&search->folders);
	free(search->misfit);
	free(search->rival);
}

static struct error *try_folder(struct search *search, const char *folder, size_t length)
{
	AUTO_FREE char *path = text_format("%.*s/%s", (int)length, folder, search->path);
	TRY_ALLOC(path);
	AUTO_CLOSE int fd = process_open_file(search->process, path);
	AUTO_BYTES struct bytes text = { 0 };
	if (fd >= 0)
		error_free(file_read_fd(fd, LARGEST_SOURCE, &text));
	if (!text.data)
		return NULL;
	struct found_source *found = search->found;
	if (!source_clues_fit(search->clues, &text))
		search->misfit = search->misfit ?: TAKE(path);
	else if (!found->path)
		*found = (struct found_source){ TAKE(path), { TAKE(text.data), text.size } };
	else if (text.size != found->text.size ||
		 memcmp(text.data, found->text.data, text.size) != 0)
		search->rival = search->rival ?: TAKE(path);
	return NULL;
}

/* The first `length` bytes of `path` are a folder. Tries that, and all above it. */
static struct error *try_upwards(struct search *search, const char *path, size_t length)
{
	for (const char *end = path + length; end; end = memrchr(path, '/', (size_t)(end - path))) {
		bool added;
		TRY_ALLOC(table_put(&search->folders, path, (size_t)(end - path), 0, &added));
		if (!added)
			break;
		TRY(try_folder(search, path, (size_t)(end - path)));
	}
	return NULL;
}

static struct error *try_around(struct search *search, const char *module)
{
	return source_may_lie_near(module)
		       ? try_upwards(search, module, (size_t)(path_base(module) - module) - 1)
		       : NULL;
}

static struct error *try_working_folder(struct search *search, const char *folder)
{
	return folder && folder[0] == '/'
		       ? try_upwards(search, folder, folder[1] ? strlen(folder) : 0)
		       : NULL;
}

/* Parts of the toolchain that are linked into any program, and Bazel's dependencies. */
static bool would_be_missed(const char *path)
{
	static const char *const others[] = { "*sysdeps/*", "*libgcc/*", "*libstdc++-v3/*", "*.S",
					      "*.stub.c",   "*tmpxft_*", "external/*" };
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (fnmatch(others[i], path, 0) == 0)
			return false;
	}
	return !file_is_library(path);
}

static struct error *explain(const struct search *search, const char *path)
{
	struct error *cause =
		search->rival ? error_new("both %s and %s could be it", search->found->path,
					  search->rival)
		: search->misfit
			? error_new("%s does not match the code", search->misfit)
			: error_new(
				  "it is not in or above the program's folder or the working folder");
	return error_advise(
		error_wrap(cause, "There is no source text for %.500s, whose path is relative",
			   path),
		"Record in the folder that it was built in, with the sources as they were then. Or build with absolute paths, without -fdebug-prefix-map.");
}

struct error *source_search(const struct process *process, const char *module, const char *path,
			    const struct source_clues *clues, struct found_source *ret)
{
	*ret = (struct found_source){ 0 };
	CLEANUP(search_deinit) struct search search = { process, path, clues, .found = ret };
	search.path += starts_with(path, BAZEL_FOLDER) ? strlen(BAZEL_FOLDER) : 0;
	while (starts_with(search.path, "./"))
		search.path += 1 + strspn(search.path + 1, "/");
	if (module)
		TRY(try_around(&search, module));
	vec_each(mapping, &process->mappings) {
		if (!module && mapping->executable)
			TRY(try_around(&search, mapping->path));
	}
	char own[PATH_MAX];
	TRY(try_working_folder(&search, process->working_folder));
	TRY(try_working_folder(&search, getcwd(own, sizeof(own))));
	if (ret->path && !search.rival)
		return NULL;
	struct error *warning = would_be_missed(search.path) ? explain(&search, path) : NULL;
	found_source_deinit(ret);
	ret->warning = warning;
	return NULL;
}
