/*
 * Recordings that earlier releases made. Beside each fixture stands what its release printed for
 * it, and format-2.sh is the recipe. In format-1.folded, one launch that its release left
 * unattributed stands under its kernel's only caller.
 */
#include "tests/system/harness.h"

SYSTEM_SUITE(formats);

/* The totals are the sums of its tables. */
struct fixture {
	int format;
	const char *metrics; /* of its folded stacks */
	int64_t samples, launches, kernel_ns, transfer_ns;
};

static json_t *answer(const char *arguments)
{
	return json_of(output_of("\"$GPUSAMPLE\" %s", arguments));
}

static int64_t sum_of(const json_t *rows, const char *key)
{
	int64_t sum = 0;
	size_t index;
	const json_t *row;
	json_array_foreach(rows, index, row)
		sum += number_at(row, key);
	return sum;
}

static void assert_prints_as_its_release_did(const struct fixture *fixture)
{
	cr_assert_str_eq(
		output_of(
			"sh -c 'for metric in \"samples --depth line\" \"time --depth kernel\" %s; do "
			"\"$GPUSAMPLE\" export --format folded --metric $metric | LC_ALL=C sort; done'",
			fixture->metrics),
		output_of("cat \"$FIXTURES/format-%d.folded\"", fixture->format));
	json_t *then = json_of(
		       output_of("cat \"$FIXTURES/format-%d.stats.json\"", fixture->format)),
	       *now = stats_rows("--metric samples"), *row, *value;
	size_t index;
	const char *key;
	json_array_foreach(json_object_get(then, "rows"), index, row) {
		json_object_foreach(row, key, value)
			cr_assert(
				json_equal(value, json_object_get(json_array_get(now, index), key)),
				"%s", key);
	}
}

static void assert_tables_are_whole(const struct fixture *fixture)
{
	const json_t *info = answer("info --json"), *totals = json_object_get(info, "totals");
	assert_equal(number_at(json_array_get(json_object_get(info, "recordings"), 0), "format"),
		     fixture->format);
	assert_equal(number_at(totals, "samples"), fixture->samples);
	assert_equal(number_at(totals, "launches"), fixture->launches);
	assert_equal(number_at(totals, "time"), fixture->kernel_ns + fixture->transfer_ns);

	static const char *const groupings[] = { "kernel",	"shape", "line",
						 "instruction", "stall", "caller",
						 "process",	"rank",	 "gpu" };
	for (size_t i = 0; i < ARRAY_SIZE(groupings); i++)
		assert_equal(sum_of(stats_rows(format("--metric samples --by %s", groupings[i])),
				    "value"),
			     fixture->samples);

	const json_t *kernels =
		json_object_get(answer("annotate --json --sass-limit 0"), "kernels");
	assert_equal(sum_of(kernels, "samples"), fixture->samples);
	assert_equal(sum_of(json_object_get(json_array_get(kernels, 0), "lines"), "samples"),
		     number_at(json_array_get(kernels, 0), "samples"));
}

static void assert_exports_are_whole(const struct fixture *fixture)
{
	assert_equal(folded_total(folded("--metric time"), ""),
		     fixture->kernel_ns + fixture->transfer_ns);
	const json_t *profiles =
		json_object_get(answer("export --format speedscope --metric samples"), "profiles");
	assert_equal(number_at(json_array_get(profiles, 0), "endValue"), fixture->samples);
	output_of("\"$GPUSAMPLE\" export --format pprof -o gpu.pb.gz");
	output_of("zgrep -q gather_rows gpu.pb.gz");
	assert_contains(output_of("\"$GPUSAMPLE\" report --sass-limit 0 -o -"),
			"A toy training loop");
}

static void assert_comparisons_are_whole(const struct fixture *fixture)
{
	const json_t *diff =
		answer("diff gpusample.data gpusample.data --json --fail-above 10 -o diff.html");
	assert_equal(sum_of(json_object_get(diff, "rows"), "launches_before"), fixture->launches);
	int64_t kernel_ns = 0;
	size_t index;
	const json_t *all = json_object_get(answer("trend gpusample.data --json -o trend.html"),
					    "series"),
		     *series;
	json_array_foreach(all, index, series) {
		const json_t *point = json_array_get(json_object_get(series, "points"), 0);
		kernel_ns += number_at(point, "launches") * number_at(point, "mean_ns");
	}
	assert_equal(kernel_ns, fixture->kernel_ns);
}

static void assert_reads_whole(const struct fixture *fixture)
{
	output_of("cp \"$FIXTURES/format-%d.data\" gpusample.data", fixture->format);
	assert_prints_as_its_release_did(fixture);
	assert_tables_are_whole(fixture);
	assert_exports_are_whole(fixture);
	assert_comparisons_are_whole(fixture);
	output_of("cmp \"$FIXTURES/format-%d.data\" gpusample.data", fixture->format);
}

Test(formats, format_1_reads_whole)
{
	assert_reads_whole(&(struct fixture){ 1, "launches", 210097, 3844, 864900000 });
}

Test(formats, format_2_reads_whole)
{
	assert_reads_whole(&(struct fixture){ 2, "launches cpu idle sync bytes", 214253, 3920,
					      882000000, 8523680 });
	const json_t *rank = json_array_get(stats_rows("--by rank"), 0);
	assert_equal(number_at(rank, "rank"), 3);
	assert_equal(number_at(rank, "compute_ns"), query("SELECT sum(busy_ns) FROM busy"));
	assert_contains(output_of("\"$GPUSAMPLE\" annotate --json --sass-limit 0"),
			"LDC R1, c[0x0][0x28]");
	assert_contains(output_of("\"$GPUSAMPLE\" info"), "env API_KEY=*** build/demo-simulated");
}

Test(formats, their_ranks_of_an_earlier_run_are_left_out)
{
	output_of(
		"sh -c 'for name in 0.data 0.data.old 3.data; do install -D \"$FIXTURES/format-2.data\" run/$name; done'");
	change_recording("run/0.data", "UPDATE process SET rank = '0'");
	assert_equal(folded_total(folded("run --metric launches"), ""), 2 * 3920);
	change_recording(
		"run/0.data",
		"UPDATE meta SET value = strftime('%Y-%m-%dT%H:%M:%SZ', value, '+1 minute') WHERE key = 'started'");
	assert_equal(folded_total(folded("run --metric launches"), ""), 3920);
}
