#include "sampler/code/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <zlib.h>

#include "base/cursor.h"

#define DEBUG_ROOT "/usr/lib/debug"

bool debug_file_accept(int fd, const char *build_id, struct host_module *ret)
{
	if (fd < 0 || !host_module_try(ret, fd))
		return false;
	bool fits = strcmp(ret->build_id, build_id) == 0;
	if (!fits)
		host_module_deinit(ret);
	return fits;
}

/* Our own folder serves too, as for a container. The target chooses nothing of that path but
 * digits. */
static bool find_by_build_id(const struct process *process, const char *build_id,
			     struct host_module *ret)
{
	if (!*build_id)
		return false;
	char path[sizeof(DEBUG_ROOT) + BUILD_ID_SIZE + 32];
	snprintf(path, sizeof(path), DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
	return debug_file_accept(process_open_file(process, path), build_id, ret) ||
	       debug_file_accept(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), build_id, ret);
}

static bool has_checksum(const struct host_module *file, uint32_t checksum)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(file->elf, &size);
	return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

static int folder_length(const char *path)
{
	return (int)(path_base(path) - path);
}

bool debug_file_find(const struct process *process, const struct host_module *module,
		     const char *path, struct host_module *ret)
{
	static const struct {
		const char *root, *subfolder;
	} places[] = { { "", "" }, { "", ".debug/" }, { DEBUG_ROOT, "" } };
	if (find_by_build_id(process, module->build_id, ret))
		return true;
	GElf_Word checksum;
	const char *name = dwelf_elf_gnu_debuglink(module->elf, &checksum);
	for (size_t i = 0; name && i < ARRAY_SIZE(places); i++) {
		char candidate[PATH_MAX];
		snprintf(candidate, sizeof(candidate), "%s%.*s%s%s", places[i].root,
			 folder_length(path), path, places[i].subfolder, name);
		if (strcmp(candidate, path) == 0 ||
		    !debug_file_accept(process_open_file(process, candidate), module->build_id,
				       ret))
			continue;
		if (*module->build_id || has_checksum(ret, checksum))
			return true;
		host_module_deinit(ret);
	}
	return false;
}

const char *debug_file_supplement_name(const struct host_module *file,
				       char build_id_ret[BUILD_ID_SIZE])
{
	size_t size = 0;
	uint64_t offset;
	const void *section = host_module_section(file, ".gnu_debugaltlink", &size, &offset);
	if (!section)
		return NULL;
	struct cursor link = cursor_over(section, size);
	const char *name = cursor_string(&link);
	format_build_id(link.data + link.position, cursor_left(&link), build_id_ret);
	return link.failed || !*build_id_ret ? NULL : name;
}

bool debug_file_find_supplement(const struct process *process, const struct host_module *file,
				const char *path, struct host_module *ret)
{
	char build_id[BUILD_ID_SIZE], candidate[PATH_MAX];
	const char *name = debug_file_supplement_name(file, build_id);
	if (!name)
		return false;
	snprintf(candidate, sizeof(candidate), "%.*s%s", *name == '/' ? 0 : folder_length(path),
		 path, name);
	if (find_by_build_id(process, build_id, ret) ||
	    debug_file_accept(process_open_file(process, candidate), build_id, ret))
		return true;
	/* Fedora's links are relative to the debug file's own place, and lead to this folder. */
	snprintf(candidate, sizeof(candidate), DEBUG_ROOT "/.dwz/%s", path_base(name));
	return debug_file_accept(process_open_file(process, candidate), build_id, ret);
}
