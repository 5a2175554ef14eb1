/*
 * The names of NVTX ranges and domains, each kept once, in a table of fixed size. Nothing here
 * locks or allocates, so it also works in the child of a fork.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	/* Longer names are cut. */
	RANGE_NAME_SIZE = 256
};

struct range_name {
	const char *text; /* NAME, NAME@DOMAIN, or @DOMAIN for a domain itself */
	bool is_wanted;	  /* by --capture-range */
	_Atomic uint32_t announced_in;
};

/* NAME or NAME@DOMAIN; the first matches in every domain. Call before any name is made. */
void range_names_want(const char *name);
/* These never fail: past the bound, names share one entry. `domain` is NULL for the default one. */
struct range_name *range_name_of(const char *text, const struct range_name *domain);
struct range_name *range_domain_of(const char *text);
/* NULL unless `handle` came from one of the two. */
struct range_name *range_name_check(const void *handle);

/* Forgets which names the recorder knows. */
void range_names_reset(void);
/* Counts an entry into the range, for the steps. Call while the channel is open. */
void range_name_count(struct range_name *name);
/* The name's number for the recorder, which is told the text if it does not know it yet. */
uint16_t range_name_announce(struct range_name *name);
