/* Long names in tables: on a terminal of 80 columns, in a pipe, and for scripts. */
#include <unistr.h>

#include "tests/support/made_run.h"
#include "tests/system/harness.h"

SYSTEM_SUITE(long_names);

enum {
	LONG_NAME = 13763
};

/* The functor comes after thousands of characters that the instances share. */
static const char *instance(const char *function, const char *functor)
{
	return format("void at::native::%s<4, Policy%0*d, at::native::%s<float> >(int, float*)",
		      function, LONG_NAME, 0, functor);
}

static void write_run(const char *path, double factor, const char *started)
{
	struct made_kernel kernels[3] = { 0 };
	for (size_t i = 0; i < 2; i++) {
		const char *functor = i ? "Tanh" : "Gelu";
		kernels[i] =
			(struct made_kernel){ instance("vectorized_elementwise_kernel", functor),
					      { "main",
						instance("launch_vectorized_kernel", functor) },
					      .blocks = 4096,
					      .threads = 128,
					      .launches = 900,
					      .registers = 32,
					      .mean_ns = factor * 400000,
					      .spread = 0.01,
					      .samples = 9000,
					      .barrier_samples = (int64_t)(factor * 1000) };
	}
	uint64_t seed = 1;
	cr_assert_null(made_run_write(
		&(struct made_run){ .started = started,
				    .steps = { .count = 900, .compute_ns = factor * 800000 },
				    .kernels = kernels },
		path, &seed));
}

static size_t widest_line(const char *text)
{
	size_t widest = 0;
	for (size_t length; *text; text += length + (text[length] != '\0')) {
		length = strcspn(text, "\r\n");
		widest = MAX(widest, u8_mbsnlen((const uint8_t *)text, length));
	}
	return widest;
}

Test(long_names, tables_tell_instances_apart_within_their_room)
{
	write_run("1.data", 1, "2025-03-01T00:00:00Z");
	write_run("2.data", 1, "2025-03-02T00:00:00Z");
	write_run("3.data", 1, "2025-03-03T00:00:00Z");
	write_run("4.data", 2, "2025-03-04T00:00:00Z");
	static const char *const commands[] = {
		"stats 1.data",
		"stats 1.data --by shape",
		"stats 1.data --by caller",
		"stats 1.data --by line",
		"stats 1.data --by instruction",
		"annotate 1.data",
		"diff 3.data 4.data",
		"trend ?.data",
	};
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		write_text(
			"command",
			format("stty cols 80 2>/dev/null\nNO_COLOR=1 \"$GPUSAMPLE\" %s 2>/dev/null",
			       commands[i]));
		const char *outputs[] = { output_of("script -qec 'sh command' /dev/null"),
					  output_of("sh command") };
		for (size_t is_piped = 0; is_piped < 2; is_piped++) {
			const char *text = outputs[is_piped];
			assert_contains(text, "Gelu");
			assert_contains(text, "Tanh");
			cr_expect_leq(widest_line(text), is_piped ? 240 : 80, "%s", text);
		}
	}
	const char *summary = output_of("\"$GPUSAMPLE\" summary 1.data --json");
	assert_contains(summary, "Gelu");
	assert_contains(summary, "Tanh");
	const char *whole = instance("vectorized_elementwise_kernel", "Gelu");
	assert_contains(output_of("\"$GPUSAMPLE\" stats 1.data --json"), whole);
	assert_contains(output_of("\"$GPUSAMPLE\" stats 1.data --csv"), whole);
}
