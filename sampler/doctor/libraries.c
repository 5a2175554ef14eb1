#include "sampler/doctor/libraries.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <sys/mman.h>

#include "sampler/os/child.h"

#define LOADER "/lib64/ld-linux-x86-64.so.2"

/* The lists are the target's, and may have no end. */
enum {
	MOST_ENTRIES = 4096,
	LONGEST_LISTING = 16 << 20
};

static struct error *add_library(struct subject *subject, const char *path, size_t length)
{
	const char *copy = arena_copy(&subject->arena, path, length);
	TRY_ALLOC(copy);
	return vec_add(&subject->libraries, copy);
}

#define PEEK(memory, address, object)                                                              \
	(pread(memory, &(object), sizeof(object), (off_t)(address)) == sizeof(object))

/* The loader leaves it in the program's DT_DEBUG entry, for debuggers. */
static uint64_t first_link_map(const struct process *process, int memory)
{
	uint64_t headers = auxiliary_value(process, AT_PHDR), bias = 0, dynamic = 0;
	uint64_t count = auxiliary_value(process, AT_PHNUM);
	Elf64_Phdr header;
	for (uint64_t i = 0;
	     i < MIN(count, MOST_ENTRIES) && PEEK(memory, headers + i * sizeof(header), header);
	     i++) {
		if (header.p_type == PT_PHDR)
			bias = headers - header.p_vaddr;
		else if (header.p_type == PT_DYNAMIC)
			dynamic = header.p_vaddr;
	}
	Elf64_Dyn entry;
	struct r_debug debug;
	for (uint64_t i = 0;
	     dynamic && i < MOST_ENTRIES &&
	     PEEK(memory, bias + dynamic + i * sizeof(entry), entry) && entry.d_tag != DT_NULL;
	     i++) {
		if (entry.d_tag == DT_DEBUG && PEEK(memory, entry.d_un.d_ptr, debug))
			return (uintptr_t)debug.r_map;
	}
	return 0;
}

static struct error *follow_link_maps(struct subject *subject)
{
	AUTO_CLOSE int memory = openat(subject->process.folder_fd, "mem", O_RDONLY | O_CLOEXEC);
	uint64_t address = memory < 0 ? 0 : first_link_map(&subject->process, memory);
	struct link_map map;
	for (int i = 0; address && i < MOST_ENTRIES && PEEK(memory, address, map); i++) {
		char name[PATH_MAX];
		ssize_t got = pread(memory, name, sizeof(name) - 1, (off_t)(uintptr_t)map.l_name);
		if (got > 0 && name[0])
			TRY(add_library(subject, name, strnlen(name, (size_t)got)));
		address = (uintptr_t)map.l_next;
	}
	return NULL;
}

static struct error *list_loaded_libraries(struct subject *subject)
{
	TRY(follow_link_maps(subject));
	if (subject->libraries.count)
		return NULL;
	/* Mappings are handed out from the top, so this is nearly the order of loading. */
	for (size_t i = subject->process.mappings.count;
	     i-- && subject->libraries.count < MOST_ENTRIES;) {
		const struct mapping *mapping = &subject->process.mappings.items[i];
		if (mapping->executable && mapping->inode)
			TRY(add_library(subject, mapping->path, strlen(mapping->path)));
	}
	return NULL;
}

/* The program itself, or the one that its "#!" line names, also by way of env. */
static const char *find_interpreter(struct subject *subject)
{
	char line[256] = "", *rest;
	AUTO_CLOSE int fd = open(subject->program, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, line, sizeof(line) - 1) < 2 || !starts_with(line, "#!"))
		return subject->program;
	const char *word = strtok_r(line + 2, " \t\n", &rest);
	while (word && (ends_with(word, "/env") || word[0] == '-'))
		word = strtok_r(NULL, " \t\n", &rest);
	word = word ? arena_string(&subject->arena, word) : NULL;
	return (word ? find_on_path(&subject->arena, word) : NULL) ?: subject->program;
}

/* Python loads CUDA from its packages, so their folder stands for the modules that it will load. */
static struct error *add_python_packages(struct subject *subject, const char *interpreter)
{
	if (!starts_with(path_base(interpreter), "python"))
		return NULL;
	const char *pattern =
		arena_format(&subject->arena, "%.*s../lib/python3*/site-packages/",
			     (int)(path_base(interpreter) - interpreter), interpreter);
	TRY_ALLOC(pattern);
	CLEANUP(globfree) glob_t matches = { 0 };
	return glob(pattern, 0, NULL, &matches) == 0
		       ? add_library(subject, matches.gl_pathv[0], strlen(matches.gl_pathv[0]))
		       : NULL;
}

static struct error *list_linked_libraries(struct subject *subject, uint64_t patience_ns)
{
	const char *interpreter = find_interpreter(subject);
	AUTO_CLOSE int output = memfd_create("libraries", MFD_CLOEXEC);
	if (output < 0)
		return error_os(errno, "cannot make a file in memory");
	/* Unlike --list, this way of asking goes on after a library that is missing. */
	AUTO_VEC string_list environment = { 0 };
	TRY(vec_add(&environment, "LD_TRACE_LOADED_OBJECTS=1"));
	for (char **variable = environ; *variable; variable++)
		TRY(vec_add(&environment, *variable));
	TRY(vec_add(&environment, NULL));
	/* The loader would execute a static program, so it is asked first whether this is one. */
	struct child_program loader = { (char *[]){ LOADER, "--verify", (char *)interpreter, NULL },
					environ, (int[]){ -1, output, -1 }, 3, patience_ns };
	int status;
	TRY(child_run(&loader, &status));
	if (status != 0)
		return NULL;
	loader.argv = (char *[]){ LOADER, (char *)interpreter, NULL };
	loader.environment = (char *const *)environment.items;
	TRY(child_run(&loader, &status));

	AUTO_BYTES struct bytes listing = { 0 };
	lseek(output, 0, SEEK_SET);
	TRY(file_read_fd(output, LONGEST_LISTING, &listing));
	/* "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)" */
	char *rest;
	for (char *line = strtok_r(listing.data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		const char *arrow = strstr(line, " => "),
			   *path = arrow ? arrow + strlen(" => ") : line + 1;
		const char *end = strstr(path, " (0x");
		if (end)
			TRY(add_library(subject, path, (size_t)(end - path)));
	}
	return add_python_packages(subject, interpreter);
}

struct error *list_libraries(struct subject *subject, uint64_t patience_ns)
{
	if (subject->kind == SUBJECT_PROCESS)
		return list_loaded_libraries(subject);
	return subject->kind == SUBJECT_COMMAND ? list_linked_libraries(subject, patience_ns)
						: NULL;
}
