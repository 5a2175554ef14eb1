#include "report/output/json.h"

#include "base/text.h"

json_t *json_bytes(const char *text, size_t size)
{
	AUTO_FREE char *valid = text_valid_utf8(text, size);
	return valid ? json_string_nocheck(valid) : NULL;
}

json_t *json_text(const char *text)
{
	return json_bytes(text, strlen(text));
}

json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)count);
}

json_t *json_known(double number)
{
	return number > 0 ? json_integer((json_int_t)(number + 0.5)) : json_null();
}

json_t *json_rank(const char *rank)
{
	uint64_t number;
	return text_parse_uint(rank, &number) ? json_count(number) : json_null();
}

json_t *json_launches(const struct profile *profile, uint64_t launches)
{
	return profile_knows_launches(profile) ? json_count(launches) : json_null();
}

json_t *json_warnings(const struct profile *profile)
{
	json_t *list = json_array();
	table_each(struct profile_warning, warning, &profile->warnings)
		json_push(&list, json_pack("{so so}", "message", json_text(warning->message),
					   "remedy", json_text(warning->remedy)));
	return list;
}

void json_push(json_t **array, json_t *value)
{
	if (json_array_append_new(*array, value) < 0)
		json_decref(TAKE(*array));
}

void json_put(json_t **object, const char *key, json_t *value)
{
	AUTO_FREE char *valid = text_valid_utf8(key, strlen(key));
	if (json_object_set_new(*object, valid, value) < 0)
		json_decref(TAKE(*object));
}

struct destination {
	FILE *out;
	bool is_html;
};

/* Jansson hands over whole characters, and has escaped those below the space. */
static int write_escaped(const char *text, size_t size, void *context)
{
	const struct destination *to = context;
	const char *plain = text, *end = text + size;
	while (text < end) {
		struct character next = text_character(text, (size_t)(end - text));
		if ((!next.is_printable && *text != '\n') || (to->is_html && *text == '<')) {
			fwrite(plain, 1, (size_t)(text - plain), to->out);
			fprintf(to->out, "\\u%04x", next.code);
			plain = text + next.length;
		}
		text += next.length;
	}
	/* A failed write shows when the stream is closed. */
	fwrite(plain, 1, (size_t)(end - plain), to->out);
	return 0;
}

static struct error *dump(json_t *value, size_t flags, struct destination to)
{
	AUTO_JSON json_t *owned = value;
	TRY_ALLOC(owned && json_dump_callback(owned, write_escaped, &to,
					      flags | JSON_REAL_PRECISION(6)) == 0);
	return NULL;
}

struct error *json_print(json_t *value, FILE *out)
{
	TRY(dump(value, JSON_INDENT(2), (struct destination){ out }));
	fputc('\n', out);
	return NULL;
}

struct error *json_embed(json_t *value, FILE *out)
{
	return dump(value, JSON_COMPACT | JSON_ENCODE_ANY, (struct destination){ out, true });
}
