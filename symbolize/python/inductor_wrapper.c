#include "symbolize/python/inductor_wrapper.h"

#include "symbolize/python/pickle.h"

enum {
	LONGEST_LINE = 4096,
	LONGEST_OPERATORS = 400,
	LONGEST_TRACEBACK = 16 << 10,
};

void inductor_wrapper_deinit(struct inductor_wrapper *wrapper)
{
	vec_free(&wrapper->calls);
	arena_deinit(&wrapper->texts);
}

/* Appends "aten.add" as "aten::add". What follows a second dot is the overload. */
static void append_operator(char names[LONGEST_OPERATORS], const char *text, size_t length)
{
	size_t used = strlen(names), scope = MIN(strcspn(text, "."), length);
	const char *name = text + MIN(scope + 1, length);
	size_t name_length = MIN(strcspn(name, "."), length - (size_t)(name - text));
	if (!length || ends_with(names, "..."))
		return;
	if (used + length + strlen(" + ::") + sizeof(" + ...") > LONGEST_OPERATORS)
		snprintf(names + used, LONGEST_OPERATORS - used, "%s...", used ? " + " : "");
	else
		snprintf(names + used, LONGEST_OPERATORS - used, "%s%.*s%s%.*s", used ? " + " : "",
			 (int)scope, text, name_length ? "::" : "", (int)name_length, name);
}

/*
 * get_kernel_metadata in torch/_inductor/utils.py writes this comment above each call of a GPU's
 * kernel or a library's. It also stands above a kernel's definition, but there without indent.
 */
static const char *operator_list(const char *line, size_t length)
{
	static const char mark[] = "], Original ATen: [";
	size_t indent = strspn(line, " ");
	const char *list =
		indent && line[indent] == '#' ? memmem(line, length, mark, strlen(mark)) : NULL;
	return list ? list + strlen(mark) : NULL;
}

static void name_fused(const char *list, char names[LONGEST_OPERATORS])
{
	char copy[LONGEST_LINE], *rest;
	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(list, "]\n"), list);
	*names = '\0';
	for (const char *name = strtok_r(copy, ", ", &rest); name;
	     name = strtok_r(NULL, ", ", &rest))
		append_operator(names, name, strlen(name));
}

/*
 * Whether the line is the call itself, and not a preparation. A library's kernel runs one operator,
 * though its comment also lists those that made its inputs.
 */
static bool ends_call(const char *line, char names[LONGEST_OPERATORS])
{
	const char *direct = strstr(line, "torch.ops.");
	if (line[strspn(line, " ")] == '#' || starts_with(line + strspn(line, " "), "assert"))
		return false;
	if (strstr(line, ".run("))
		return true;
	if (!direct && !strstr(line, "extern_kernels.") && !strstr(line, " aten."))
		return false;
	*names = '\0';
	if (direct) {
		direct += strlen("torch.ops.");
		append_operator(names, direct, strcspn(direct, "("));
	}
	return true;
}

static struct error *add_call(struct inductor_wrapper *wrapper, uint64_t first, uint64_t last,
			      const char *names)
{
	const char *kept = arena_string(&wrapper->texts, names);
	TRY_ALLOC(kept);
	return vec_add(&wrapper->calls, (struct inductor_call){ first, last, kept, "" });
}

struct error *inductor_read_wrapper(struct inductor_wrapper *wrapper, const char *text)
{
	/* _compile_to_module_lines in torch/_inductor/graph.py adds it after the lines were mapped.
	 */
	bool is_in_preamble =
		starts_with(text + (*text == 'r'), "\"\"\"\nCompile-time auto-tuning block");
	char line[LONGEST_LINE], names[LONGEST_OPERATORS];
	uint64_t first = 0, number = 1;
	for (size_t length; *text; text += length + (text[length] == '\n'), number++) {
		length = strcspn(text, "\n");
		snprintf(line, sizeof(line), "%.*s", (int)MIN(length, sizeof(line)), text);
		const char *list = operator_list(text, length);
		if (is_in_preamble) {
			wrapper->unmapped_lines = number;
			is_in_preamble = number == 1 || strcmp(line, "\"\"\"") != 0;
		} else if (list || *line != ' ') {
			if (first)
				TRY(add_call(wrapper, first, number - 1, names));
			first = list ? number : 0;
			name_fused(list ?: "", names);
		} else if (first && ends_call(line, names)) {
			TRY(add_call(wrapper, first, number, names));
			first = 0;
		}
	}
	return first ? add_call(wrapper, first, number - 1, names) : NULL;
}

const struct inductor_call *inductor_call_at(const struct inductor_wrapper *wrapper, uint64_t line)
{
	const struct inductor_call *call = vec_floor(&wrapper->calls, first_line, line);
	return call && line <= call->last_line ? call : NULL;
}

/* Up to and with the name of one of CompiledFxGraph's attributes, or to the end. */
static struct error *skip_to(struct pickle *pickle, const char *attribute, struct pickle_item *item)
{
	do
		TRY(pickle_next(pickle, item));
	while (item->kind != PICKLE_END && !pickle_item_is(item, attribute));
	return NULL;
}

struct cursor inductor_entry_key(struct cursor bytes)
{
	CLEANUP(pickle_deinit) struct pickle pickle = { bytes };
	struct pickle_item item;
	struct error *error = skip_to(&pickle, "cache_key", &item);
	if (!error && item.kind != PICKLE_END)
		error = pickle_next(&pickle, &item);
	struct cursor key = error ? (struct cursor){ 0 } : item.string;
	error_free(error);
	return key;
}

/*
 * `cache_linemap` lists the line at which the code for each node starts, with its traceback. That
 * goes to the next call, unless a later node starts before it.
 */
struct error *inductor_read_entry(struct inductor_wrapper *wrapper, struct cursor bytes)
{
	CLEANUP(pickle_deinit) struct pickle pickle = { bytes };
	AUTO_FREE struct cursor *found = calloc(wrapper->calls.count + 1, sizeof(*found));
	TRY_ALLOC(found);
	struct pickle_item item;
	TRY(skip_to(&pickle, "cache_linemap", &item));
	for (size_t next = 0; item.kind != PICKLE_END;) {
		TRY(pickle_next(&pickle, &item));
		if (item.kind == PICKLE_OTHER)
			continue;
		if (item.kind != PICKLE_INTEGER)
			break;
		while (next < wrapper->calls.count &&
		       wrapper->calls.items[next].last_line <
			       item.integer + wrapper->unmapped_lines)
			next++;
		TRY(pickle_next(&pickle, &item));
		found[next] = item.string;
	}
	for (size_t i = 0; i < wrapper->calls.count; i++) {
		if (found[i].size && found[i].size <= LONGEST_TRACEBACK)
			TRY_ALLOC(wrapper->calls.items[i].traceback = arena_copy(
					  &wrapper->texts, found[i].data, found[i].size));
	}
	return NULL;
}

bool traceback_next(const char **traceback, struct traceback_frame *ret)
{
	static const char start[] = "  File \"", middle[] = "\", line ", end[] = ", in ";
	while (**traceback) {
		const char *line = *traceback, *line_end = strchrnul(line, '\n');
		*traceback = line_end + (*line_end == '\n');
		if (!starts_with(line, start))
			continue;
		const char *file = line + strlen(start);
		const char *file_end =
			memmem(file, (size_t)(line_end - file), middle, strlen(middle));
		char *rest = NULL;
		unsigned long number = file_end ? strtoul(file_end + strlen(middle), &rest, 10) : 0;
		if (!number || number > INT32_MAX || rest >= line_end || !starts_with(rest, end))
			continue;
		rest += strlen(end);
		snprintf(ret->file, sizeof(ret->file), "%.*s", (int)(file_end - file), file);
		snprintf(ret->function, sizeof(ret->function), "%.*s", (int)(line_end - rest),
			 rest);
		ret->line = (uint32_t)number;
		return true;
	}
	return false;
}
