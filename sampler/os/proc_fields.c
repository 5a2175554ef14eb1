#include "sampler/os/proc_fields.h"

#include <ctype.h>

enum {
	STAT_NAME = 2
};

bool process_stat_number(const struct process *process, enum stat_field field, long *ret)
{
	AUTO_BYTES struct bytes text = { 0 };
	error_free(process_read(process, &text, "stat"));
	/* The name may hold blanks and parentheses. */
	const char *at = text.data ? strrchr(text.data, ')') : NULL;
	for (int number = STAT_NAME; at && number < (int)field; number++)
		at = strchr(at + 1, ' ');
	*ret = at ? strtol(at, NULL, 10) : 0;
	return at;
}

uint32_t status_own_id(const struct bytes *status)
{
	unsigned long id = 0;
	for (char *at = (char *)status_field(status, "NSpid"); isdigit((unsigned char)*at);
	     at += strspn(at, " \t"))
		id = strtoul(at, &at, 10);
	return (uint32_t)id;
}
