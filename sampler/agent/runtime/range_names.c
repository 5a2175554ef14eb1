#include "sampler/agent/runtime/range_names.h"

#include "base/hash.h"
#include "base/util.h"
#include "sampler/agent/runtime/channel.h"

enum {
	OTHER,
	OTHER_WANTED,
	FIRST_FREE
};

enum {
	SLOTS = AGENT_MAX_RANGE_NAMES * 2,
	/* The rest is kept for domains, without which pushes and pops could not be paired. */
	MOST_RANGES = AGENT_MAX_RANGE_NAMES - 256,
	FULL_NAME_SIZE = 2 * RANGE_NAME_SIZE,
};

static char wanted[FULL_NAME_SIZE];
static struct range_name names[AGENT_MAX_RANGE_NAMES];
static _Atomic uint16_t slots[SLOTS];
static atomic_uint count = FIRST_FREE, recording_number = 1;
/* Room for the worst case. Pages that are never written take no memory. */
static char texts[AGENT_MAX_RANGE_NAMES * FULL_NAME_SIZE];
static atomic_size_t texts_used;

void range_names_want(const char *name)
{
	snprintf(wanted, sizeof(wanted), "%s", name);
	names[OTHER].text = "[other ranges]";
	names[OTHER_WANTED] = (struct range_name){ wanted, true };
}

/* Gives 0 if the table holds `limit` names already. */
static uint16_t add(const char *text, size_t length, bool is_wanted, unsigned limit)
{
	unsigned number = count;
	do {
		if (number >= limit)
			return 0;
	} while (!atomic_compare_exchange_weak(&count, &number, number + 1));
	names[number].text =
		memcpy(texts + atomic_fetch_add(&texts_used, length + 1), text, length + 1);
	names[number].is_wanted = is_wanted;
	return (uint16_t)number;
}

static struct range_name *intern(const char *text, bool is_wanted, unsigned limit)
{
	size_t length = strlen(text);
	uint16_t added = 0;
	for (size_t at = XXH3_64bits(text, length) % SLOTS;; at = (at + 1) % SLOTS) {
		uint16_t found = slots[at];
		if (!found && !added && !(added = add(text, length, is_wanted, limit)))
			return &names[is_wanted ? OTHER_WANTED : OTHER];
		if (!found && atomic_compare_exchange_strong(&slots[at], &found, added))
			return &names[added];
		if (strcmp(names[found].text, text) == 0)
			return &names[found];
	}
}

static char *append(char *out, const char *text)
{
	out = mempcpy(out, text, strnlen(text, RANGE_NAME_SIZE - 1));
	*out = '\0';
	return out;
}

struct range_name *range_name_of(const char *text, const struct range_name *domain)
{
	char full[FULL_NAME_SIZE];
	char *end = append(full, *text ? text : "[unnamed range]");
	bool is_wanted = *wanted && strcmp(full, wanted) == 0;
	if (domain && domain->text[0] == '@') {
		append(end, domain->text);
		is_wanted |= strcmp(full, wanted) == 0;
	}
	return intern(full, is_wanted, MOST_RANGES);
}

struct range_name *range_domain_of(const char *text)
{
	char full[FULL_NAME_SIZE] = "@";
	append(full + 1, text);
	return intern(full, false, AGENT_MAX_RANGE_NAMES);
}

struct range_name *range_name_check(const void *handle)
{
	size_t offset = (uintptr_t)handle - (uintptr_t)names;
	return offset < count * sizeof(names[0]) ? &names[offset / sizeof(names[0])] : NULL;
}

void range_names_reset(void)
{
	recording_number++;
}

uint16_t range_name_announce(struct range_name *name)
{
	struct message_range_name message = { (uint32_t)(name - names) };
	if (message.name == OTHER)
		channel_count(COUNTER_UNNAMED_RANGES, 1);
	if (name->announced_in != recording_number &&
	    channel_send(MESSAGE_RANGE_NAME, &message, sizeof(message), name->text))
		name->announced_in = recording_number;
	return (uint16_t)message.name;
}

void range_name_count(struct range_name *name)
{
	if (name != &names[OTHER])
		atomic_fetch_add_explicit(&shared->range_entries[range_name_announce(name)], 1,
					  memory_order_relaxed);
}
