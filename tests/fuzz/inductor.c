/* A wrapper that Inductor wrote, and an entry of its cache. */
#include "symbolize/python/inductor_wrapper.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/inductor_samples.h"

static void make_seeds(void)
{
	fuzz_seed(SAMPLE_WRAPPER, sizeof(SAMPLE_WRAPPER) - 1);
	fuzz_seed(SAMPLE_ENTRY, sizeof(SAMPLE_ENTRY) - 1);
}

static size_t count_frames(const char *text, struct cursor entry)
{
	CLEANUP(inductor_wrapper_deinit) struct inductor_wrapper wrapper = { 0 };
	REQUIRE_OK(inductor_read_wrapper(&wrapper, text));
	REQUIRE_OK(inductor_read_entry(&wrapper, entry));
	size_t count = 0;
	vec_each(call, &wrapper.calls) {
		REQUIRE(inductor_call_at(&wrapper, call->last_line) == call);
		fuzz_touch(call->operators);
		struct traceback_frame frame;
		for (const char *rest = call->traceback; traceback_next(&rest, &frame); count++)
			REQUIRE(frame.line);
	}
	return count;
}

static bool feed(const uint8_t *data, size_t size)
{
	AUTO_BYTES struct bytes text = fuzz_copy(data, size, 1);
	REQUIRE(inductor_entry_key(cursor_over(data, size)).size <= size);
	return count_frames(text.data, cursor_over(SAMPLE_ENTRY, sizeof(SAMPLE_ENTRY) - 1)) +
	       count_frames(SAMPLE_WRAPPER, cursor_over(data, size));
}

const struct fuzz_target fuzz_inductor = { make_seeds, feed };
