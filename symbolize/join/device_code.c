#include "symbolize/join/device_code.h"

void device_code_deinit(struct device_code *code)
{
	table_each(struct call_routes, routes, &code->routes)
		call_routes_deinit(routes);
	table_deinit(&code->routes);
	table_deinit(&code->frames);
	table_deinit(&code->inlined_calls);
	table_each(struct sass_text, text, &code->texts)
		sass_text_deinit(text);
	table_deinit(&code->texts);
	cubin_divisions_deinit(&code->divisions);
	cubin_calls_deinit(&code->calls);
	cubin_lines_deinit(&code->lines);
	cubin_deinit(&code->cubin);
}

struct error *device_code_divides(struct device_code *code, const struct cubin_function *owner,
				  uint64_t offset, enum division_kind *ret)
{
	if (!code->divisions.ptx.cubin)
		TRY(cubin_divisions_init(&code->divisions, &code->cubin));
	*ret = cubin_divides_at(&code->divisions, owner, offset);
	return NULL;
}

struct sass_text *device_code_text(struct device_code *code, const struct cubin_function *owner)
{
	return table_put(&code->texts, &owner->section, sizeof(owner->section),
			 sizeof(struct sass_text), NULL);
}

struct call_key {
	uint64_t section;
	const char *caller, *callee;
};

struct call_lines {
	uint32_t first;
	bool has_others;
};

static struct error *read_calls(struct device_code *code, const struct cubin_function *owner)
{
	uint64_t size = cubin_code_size(&code->cubin, owner->section);
	for (uint64_t offset = 0; offset < size; offset += SASS_INSTRUCTION_SIZE) {
		struct cubin_frame chain[CUBIN_MAX_FRAMES];
		for (size_t i = cubin_lines_lookup(&code->lines, owner, offset, chain); --i;) {
			struct call_key key = { owner->section, chain[i].symbol,
						chain[i - 1].symbol };
			struct call_lines *lines = table_put(&code->inlined_calls, &key,
							     sizeof(key), sizeof(*lines), NULL);
			TRY_ALLOC(lines);
			lines->first = lines->first ?: chain[i].line;
			lines->has_others |= chain[i].line && chain[i].line != lines->first;
		}
	}
	return NULL;
}

struct error *device_code_repeats_call(struct device_code *code, const struct cubin_function *owner,
				       const struct cubin_frame *caller,
				       const struct cubin_frame *callee, bool *ret)
{
	/* A section by itself is the key that says that it has been read. */
	bool is_new;
	TRY_ALLOC(table_put(&code->inlined_calls, &owner->section, sizeof(owner->section), 0,
			    &is_new));
	if (is_new)
		TRY(read_calls(code, owner));
	struct call_key key = { owner->section, caller->symbol, callee->symbol };
	const struct call_lines *lines = table_find(&code->inlined_calls, &key, sizeof(key));
	*ret = lines && lines->has_others;
	return NULL;
}
