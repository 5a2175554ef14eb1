#include "symbolize/join/namesakes.h"

#include <limits.h>

#include "base/text.h"
#include "symbolize/host/demangle.h"

/* The kernels of one name. */
struct namesakes {
	char first_file[NAME_MAX + 1];
	bool has_several_files;
};

/* nvcc names a source file as HASH_LENGTH_FILE_..., with _ for each dot. Gives false without one.
 */
static bool find_file(const char *symbol, char ret[NAME_MAX + 1])
{
	static const char *const marks[] = { "__nv_static_", "_GLOBAL__N_", "_INTERNAL_" };
	const size_t hash_length = 8;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		const char *at = strstr(symbol, marks[i]);
		if (!at)
			continue;
		at += strlen(marks[i]);
		at += i == 0 ? strspn(at, "0123456789") : 0;
		at += strspn(at, "_");
		if (strspn(at, "0123456789abcdef") != hash_length || at[hash_length] != '_')
			continue;
		char *file;
		size_t length = strtoul(at + hash_length + 1, &file, 10);
		if (*file++ != '_' || !length || length > NAME_MAX || length > strlen(file))
			continue;
		*(char *)mempcpy(ret, file, length) = '\0';
		char *dot = strrchr(ret, '_');
		if (dot)
			*dot = '.';
		return true;
	}
	return false;
}

static struct error *add_file(struct profile *profile, const char *symbol, const char *plain,
			      const char *file)
{
	struct kernel *kernel = profile_kernel(profile, symbol);
	AUTO_FREE char *name = text_format("%s [%s]", plain, file);
	AUTO_FREE char *short_name = name ? shorten_name(name) : NULL;
	TRY_ALLOC(kernel && short_name);
	TRY_ALLOC(kernel->name = table_intern(&profile->strings, name));
	TRY_ALLOC(kernel->short_name = table_intern(&profile->strings, short_name));
	return NULL;
}

struct error *name_namesakes_apart(struct profile *profile, const struct recording *recording)
{
	/* Those of earlier recordings count too: each rank may have run one of the two. */
	struct candidate {
		const char *symbol;
		struct namesakes *namesakes;
	};
	AUTO_VEC VEC(struct candidate) candidates = { 0 };
	table_each(struct kernel, kernel, &profile->kernels)
		TRY(vec_add(&candidates, (struct candidate){ kernel->symbol }));
	vec_each(row, &recording->kernel)
		TRY(vec_add(&candidates, (struct candidate){ row->symbol }));

	CLEANUP(table_deinit) struct table by_name = { 0 };
	char file[NAME_MAX + 1];
	vec_each(candidate, &candidates) {
		if (!find_file(candidate->symbol, file))
			continue;
		AUTO_FREE char *name = demangle(candidate->symbol);
		TRY_ALLOC(name);
		struct namesakes *same = candidate->namesakes =
			table_put(&by_name, name, strlen(name), sizeof(*same), NULL);
		TRY_ALLOC(same);
		if (!*same->first_file)
			memcpy(same->first_file, file, sizeof(file));
		same->has_several_files |= strcmp(same->first_file, file) != 0;
	}
	vec_each(candidate, &candidates) {
		if (candidate->namesakes && candidate->namesakes->has_several_files &&
		    find_file(candidate->symbol, file))
			TRY(add_file(profile, candidate->symbol, table_key(candidate->namesakes),
				     file));
	}
	return NULL;
}

bool kernel_has_name(const struct kernel *kernel, const char *name)
{
	return name == kernel->name ||
	       (starts_with(kernel->name, name) && starts_with(kernel->name + strlen(name), " ["));
}
