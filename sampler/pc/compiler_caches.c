#include "sampler/pc/compiler_caches.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#include "sampler/os/environment.h"

enum {
	/* vLLM's is the deepest: HASH/rank/part/inductor_cache/triton/device/HASH. */
	DEEPEST = 8,
	MOST_NAMES = 1 << 20
};

struct cache_folder {
	const char *path;
	const char *prefix; /* of the names to follow */
	unsigned depth;
};

/* What the target's tools take their folders from. */
struct surroundings {
	struct environment environment;
	char working_folder[PATH_MAX], home[PATH_MAX];
};

void compiler_caches_deinit(struct compiler_caches *walk)
{
	if (walk->listing)
		closedir(TAKE(walk->listing));
	vec_free(&walk->folders);
	table_deinit(&walk->visited);
	arena_deinit(&walk->paths);
}

/* NULL if it is unset or empty. */
static const char *variable(const struct surroundings *around, const char *name)
{
	const char *value = environment_get(&around->environment, name);
	return value && *value ? value : NULL;
}

static void find_home(struct surroundings *around, const struct process *process)
{
	enum {
		MOST_USERS = 100000
	};
	const char *home = variable(around, "HOME");
	AUTO_CLOSE int fd = home ? -1 : process_open_file(process, "/etc/passwd");
	AUTO_BYTES struct bytes text = { 0 };
	if (fd >= 0)
		error_free(file_read_fd(fd, (size_t)MOST_USERS * 100, &text));
	FILE *users = text.size ? fmemopen(text.data, text.size, "r") : NULL;
	for (const struct passwd *user; users && !home && (user = fgetpwent(users));)
		home = user->pw_uid == process->user ? user->pw_dir : NULL;
	snprintf(around->home, sizeof(around->home), "%s", home ?: "");
	if (users)
		(void)fclose(users);
}

static struct error *add_folder(struct compiler_caches *walk, const char *path, const char *prefix,
				unsigned depth)
{
	TRY_ALLOC(path);
	return vec_add(&walk->folders, (struct cache_folder){ path, prefix, depth });
}

/* Triton builds its launchers as CACHE/HASH/NAME.so, which shows a cache that was chosen later. */
static struct error *add_mapped_caches(struct compiler_caches *walk, const struct process *process)
{
	vec_each(mapping, &process->mappings) {
		const char *name = path_base(mapping->path);
		if (!mapping->executable ||
		    !(starts_with(name, "__triton_launcher.") || starts_with(name, "cuda_utils.")))
			continue;
		const char *end = name > mapping->path ? memrchr(mapping->path, '/',
								 (size_t)(name - mapping->path) - 1)
						       : NULL;
		if (end && end > mapping->path)
			TRY(add_folder(walk,
				       arena_copy(&walk->paths, mapping->path,
						  (size_t)(end - mapping->path)),
				       "", DEEPEST - 1));
	}
	return NULL;
}

static struct error *add_caches(struct compiler_caches *walk, const struct surroundings *around)
{
	static const struct {
		const char *variable, *below;
	} caches[] = {
		{ "TRITON_CACHE_DIR", "" },
		{ "TORCHINDUCTOR_CACHE_DIR", "" },
		{ "CUPY_CACHE_DIR", "" },
		{ "TRITON_HOME", "/.triton/cache" },
		{ "VLLM_CACHE_ROOT", "/torch_compile_cache" },
		{ "XDG_CACHE_HOME", "/vllm/torch_compile_cache" },
		{ "HOME", "/.triton/cache" },
		{ "HOME", "/.cupy/kernel_cache" },
		{ "HOME", "/.cache/vllm/torch_compile_cache" },
	};
	static const char *const temporary_variables[] = { "TMPDIR", "TEMP", "TMP" };
	const char *temporary = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(temporary_variables) && !temporary; i++)
		temporary = variable(around, temporary_variables[i]);
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
		const char *base = strcmp(caches[i].variable, "HOME") == 0
					   ? around->home
					   : variable(around, caches[i].variable);
		if (base && *base)
			TRY(add_folder(walk,
				       arena_format(&walk->paths, "%s/%s%s",
						    *base == '/' ? "" : around->working_folder,
						    base, caches[i].below),
				       "", 0));
	}
	/* The rest of the name is the user's, as Python sees it. */
	return add_folder(walk, arena_string(&walk->paths, temporary ?: "/tmp"), "torchinductor_",
			  0);
}

static struct error *begin(struct compiler_caches *walk, const struct process *process)
{
	walk->begun = true;
	struct surroundings around = { 0 };
	/* Without these, the default places are still worth a look. */
	error_free(environment_read(process, &around.environment));
	(void)!readlinkat(process->folder_fd, "cwd", around.working_folder,
			  sizeof(around.working_folder) - 1);
	find_home(&around, process);
	struct error *error = add_caches(walk, &around) ?: add_mapped_caches(walk, process);
	environment_deinit(&around.environment);
	return error;
}

/* Most of them do not exist. One may lie in another, or be named twice. */
static struct error *open_next(struct compiler_caches *walk, const struct process *process)
{
	const struct cache_folder *folder = &walk->folders.items[walk->opened_folders++];
	AUTO_CLOSE int fd = process_open_folder(process, folder->path);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	uint64_t key[] = { status.st_dev, status.st_ino };
	bool added;
	TRY_ALLOC(table_put(&walk->visited, key, sizeof(key), 0, &added));
	if (added && (walk->listing = fdopendir(fd)))
		take_descriptor(&fd);
	return NULL;
}

static struct error *read_name(struct compiler_caches *walk, const char **ret)
{
	const struct cache_folder folder = walk->folders.items[walk->opened_folders - 1];
	const struct dirent *entry = readdir(walk->listing);
	if (!entry) {
		closedir(TAKE(walk->listing));
		return NULL;
	}
	walk->seen_names++;
	bool is_cubin = ends_with(entry->d_name, ".cubin");
	bool may_be_folder = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN ||
			     (entry->d_type == DT_LNK && *folder.prefix);
	if (entry->d_name[0] == '.' || !starts_with(entry->d_name, folder.prefix) ||
	    !(is_cubin || (may_be_folder && folder.depth < DEEPEST)))
		return NULL;
	const char *path = arena_format(&walk->paths, "%s/%s", folder.path, entry->d_name);
	if (!is_cubin)
		return add_folder(walk, path, "", folder.depth + 1);
	TRY_ALLOC(*ret = path);
	return NULL;
}

struct error *compiler_caches_step(struct compiler_caches *walk, const struct process *process,
				   const char **ret)
{
	*ret = NULL;
	if (!walk->begun)
		return begin(walk, process);
	if (compiler_caches_is_done(walk))
		return NULL;
	return walk->listing ? read_name(walk, ret) : open_next(walk, process);
}

bool compiler_caches_is_done(const struct compiler_caches *walk)
{
	return walk->begun && (walk->seen_names >= MOST_NAMES ||
			       (!walk->listing && walk->opened_folders == walk->folders.count));
}
