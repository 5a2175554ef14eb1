#include "sampler/pc/cubin_sources.h"

#include "sampler/store/source_search.h"

enum {
	/* A kernel's first instruction is of its name, or under clang of the brace after it. */
	LONGEST_SIGNATURE = 40
};

struct relative_files {
	struct table clues; /* by path */
	struct table seen;  /* inlined functions, by their file and symbol */
};

static void relative_files_deinit(struct relative_files *files)
{
	table_each(struct source_clues, clues, &files->clues)
		source_clues_deinit(clues);
	table_deinit(&files->clues);
	table_deinit(&files->seen);
}

static struct source_clues *clues_of(struct relative_files *files, const char *path)
{
	return table_put(&files->clues, path, strlen(path), sizeof(struct source_clues), NULL);
}

static struct error *add_kernel(struct relative_files *files, const struct cubin_lines *lines,
				const struct cubin_function *kernel)
{
	struct cubin_frame chain[CUBIN_MAX_FRAMES];
	const struct cubin_frame *entry = &chain[cubin_lines_lookup(lines, kernel, 0, chain) - 1];
	if (!source_path_is_relative(entry->file))
		return NULL;
	struct source_clues *clues = clues_of(files, entry->file);
	TRY_ALLOC(clues);
	return source_clues_add(clues, kernel->symbol,
				entry->line - MIN(entry->line - 1, LONGEST_SIGNATURE), entry->line);
}

static struct error *add_row(struct relative_files *files, const struct cubin_frame *frame)
{
	struct source_clues *clues = clues_of(files, frame->file);
	bool is_new;
	TRY_ALLOC(clues && table_put(&files->seen, (const void *[]){ frame->file, frame->symbol },
				     2 * sizeof(void *), 0, &is_new));
	clues->size = clues->size ?: frame->file_size;
	return source_clues_add(clues, is_new ? frame->symbol : NULL, 1, frame->line);
}

struct error *cubin_sources_keep(struct session *session, const struct process *process,
				 const struct cubin_lines *lines, const char *file)
{
	CLEANUP(relative_files_deinit) struct relative_files files = { 0 };
	vec_each(function, &lines->cubin->functions) {
		if (function->is_kernel)
			TRY(add_kernel(&files, lines, function));
	}
	vec_each(row, &lines->rows) {
		const struct cubin_frame *frame = &row->frame;
		TRY(source_path_is_relative(frame->file)
			    ? add_row(&files, frame)
			    : session_keep_source(session, process, frame->file, frame->file_size));
	}
	table_each(struct source_clues, clues, &files.clues) {
		CLEANUP(found_source_deinit) struct found_source found;
		TRY(source_search(process, file, table_key(clues), clues, &found));
		TRY(session_keep_relative_source(session, table_key(clues), &found.text));
		if (found.warning && !session->has_missed_gpu_source) {
			session->has_missed_gpu_source = true;
			TRY(session_warn(session, ON_SAMPLES | IN_LINES, TAKE(found.warning)));
		}
	}
	return NULL;
}
