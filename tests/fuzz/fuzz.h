/* A parser under test. libFuzzer drives it for long, and replay.c for a moment in every test run.
 */
#pragma once

#include <stdbool.h>

#include "base/file.h"

struct fuzz_target {
	/* Calls fuzz_seed for each sound input. It is called once, and before `feed`. */
	void (*make_seeds)(void);
	/* False if the input was refused. A finding ends the process. */
	bool (*feed)(const uint8_t *data, size_t size);
};

extern const struct fuzz_target fuzz_table, fuzz_fatbin, fuzz_cubin, fuzz_sass, fuzz_inductor,
	fuzz_module, fuzz_snapshot, fuzz_messages, fuzz_recording;

/* The driver has this one. */
void fuzz_seed(const void *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define REQUIRE_OK(call) fuzz_require_ok(__FILE__, __LINE__, call)
_Noreturn void fuzz_fail(const char *file, int line, const char *what);
void fuzz_require_ok(const char *file, int line, const struct error *error);
/* Frees the error, which must have a message and must not be a lack of memory. */
bool fuzz_passed(struct error *error);

/* The file `name` in the folder that an environment variable names. */
struct bytes fuzz_read(const char *variable, const char *name);
void fuzz_seed_built(const char *name);
/* A copy with `padding` zero bytes behind it, and no more, so that ASan sees a read past it. */
struct bytes fuzz_copy(const void *data, size_t size, size_t padding);
/* A file in memory with these bytes. The next call closes it. */
const char *fuzz_file(const void *data, size_t size);
/* Gives this name, after it has removed what an earlier input left under it. */
#define FUZZ_RECORDING "fuzz.data"
const char *fuzz_fresh_recording(void);
/* A stream that discards what it gets. */
FILE *fuzz_sink(void);
/* Reads the whole text, if there is one, so that ASan sees a bad pointer. */
void fuzz_touch(const char *text);
