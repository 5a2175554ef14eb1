#include "tests/support/made_run.h"

#include <math.h>

#include "base/clock.h"
#include "base/random.h"
#include "profile/health.h"
#include "profile/writer.h"

#define DRIFT_MEMORY 0.7

enum {
	OUTLIER_FACTOR = 50,
	MOST_CALLERS = 5,
	USUAL_SLICES = 20,
	USUAL_THREADS = 128,
	DURATION_CLASSES = 32,
};

struct maker {
	const struct made_run *run;
	struct writer *writer;
	uint64_t *seed;
	double factor;
};

static double uniform(uint64_t *seed)
{
	return ((double)(random_next(seed) >> 11) + 0.5) * 0x1p-53;
}

static double normal(uint64_t *seed)
{
	double radius = sqrt(-2 * log(uniform(seed)));
	return radius * cos(2 * M_PI * uniform(seed));
}

static int64_t add_stack(struct writer *writer, const char *const callers[MOST_CALLERS])
{
	int64_t stack = 0;
	for (size_t i = 0; i < MOST_CALLERS && callers[i]; i++) {
		int64_t location = writer_insert(writer, location, .module_id = 1);
		bool is_module = strstr(callers[i], " (");
		(void)writer_insert(writer, frame, .location_id = location, .function = callers[i],
				    .file = is_module ? "Model" : NULL,
				    .role = is_module ? ROLE_MODULE : ROLE_NATIVE);
		stack = writer_insert(writer, stack, .parent_id = stack, .location_id = location);
	}
	return stack;
}

static void add_launches(const struct maker *maker, const struct made_kernel *kernel)
{
	struct writer *writer = maker->writer;
	int64_t id = writer_insert(writer, kernel, .symbol = kernel->symbol);
	int64_t shape = writer_insert(writer, shape, .gpu_id = 1, .kernel_id = id,
				      .grid = { kernel->blocks ?: 1, 1, 1 },
				      .block = { kernel->threads ?: USUAL_THREADS, 1, 1 },
				      .registers = kernel->registers);
	int64_t stack = add_stack(writer, kernel->callers), cells[DURATION_CLASSES + 1] = { 0 };
	int64_t slices = maker->run->slices ?: USUAL_SLICES, slice = 0;
	double drift = normal(maker->seed);
	for (int64_t launch = 0; launch < kernel->launches; launch++) {
		for (; slice < launch * slices / kernel->launches; slice++)
			drift = DRIFT_MEMORY * drift +
				sqrt(1 - DRIFT_MEMORY * DRIFT_MEMORY) * normal(maker->seed);
		double drawn = kernel->mean_ns * maker->factor *
			       exp(kernel->spread * normal(maker->seed) + kernel->drift * drift);
		drawn *= uniform(maker->seed) < kernel->outlier_chance ? OUTLIER_FACTOR : 1;
		int64_t ns = maker->run->is_untimed ? 0 : llround(drawn);
		int64_t class = ns ? duration_class((uint64_t)ns) : CLASS_UNTIMED;
		if (!cells[class + 1])
			cells[class + 1] =
				writer_insert(writer, cell, .shape_id = shape, .origin_id = shape,
					      .duration_class = class);
		writer_add(writer, cell_sum, cells[class + 1], stack, slice, 1, ns);
		if (ns)
			writer_add(writer, duration, shape, duration_bucket((uint64_t)ns), 1, ns);
	}
}

static void add_samples(struct writer *writer, const struct made_kernel *kernel)
{
	int64_t function = writer_insert(writer, function, .gpu_id = 1, .symbol = kernel->symbol);
	writer_add(writer, sample, function, 0, 1, kernel->samples - kernel->barrier_samples);
	writer_add(writer, sample, function, 16, 2, kernel->barrier_samples);
}

static void add_host_work(struct writer *writer, int64_t amount)
{
	static const char *const kinds[][2] = {
		{ "cpu", ACTIVITY_RUNNING },	      { "sync", ACTIVITY_SYNCHRONISING },
		{ "idle", ACTIVITY_BLOCKED },	      { "time", "[copy host to device]" },
		{ "bytes", "[copy host to device]" },
	};
	for (size_t i = 0; amount && i < ARRAY_SIZE(kinds); i++) {
		int64_t cell = writer_insert(writer, host_cell, .process_id = 1, .gpu_id = i >= 2,
					     .metric = kinds[i][0], .activity = kinds[i][1]);
		writer_add(writer, host_sum, cell, 1, 0, amount + (int64_t)i, 1, 1);
	}
}

/* It has no launches, and so stands in no table. */
static int64_t add_optimizer(struct writer *writer)
{
	int64_t kernel = writer_insert(writer, kernel, .symbol = "adam", .name = "adam");
	return writer_insert(writer, shape, .gpu_id = 1, .kernel_id = kernel);
}

static void add_steps(const struct maker *maker)
{
	const struct made_steps *steps = &maker->run->steps;
	struct writer *writer = maker->writer;
	int64_t shape = steps->is_optimizers ? add_optimizer(writer) : 1;
	int64_t stack = add_stack(writer, steps->idle_callers), launches = 0, last_us = 0;
	int64_t cell = writer_insert(writer, host_cell, .process_id = 1, .gpu_id = 1,
				     .metric = "idle", .activity = ACTIVITY_BLOCKED);
	for (const struct made_kernel *kernel = maker->run->kernels; kernel->symbol; kernel++)
		launches += kernel->launches;
	for (int64_t i = 0; i < steps->count; i++) {
		double factor = maker->factor * exp(steps->spread * normal(maker->seed)) / 1e3;
		int64_t slice = i * (maker->run->slices ?: USUAL_SLICES) / steps->count;
		int64_t compute = llround(steps->compute_ns * factor);
		int64_t communication = llround(steps->communication_ns * factor);
		int64_t transfer = llround(steps->transfer_ns * factor);
		int64_t idle = llround(steps->idle_ns * factor);
		int64_t us = compute + communication + transfer + idle;
		writer_add(writer, step_sum, shape, true, slice, 1, us, compute, communication,
			   transfer, MAX(launches / steps->count, 1), 1,
			   .time_jitter_us = i ? llabs(us - last_us) : 0, .in_order = 1);
		writer_add(writer, busy, 1, slice, 1000 * us, 1000 * us, 1000 * (us - idle),
			   1000 * communication);
		writer_add(writer, host_sum, cell, stack, slice, 1000 * idle, 0, 1);
		last_us = us;
	}
}

struct error *made_run_write(const struct made_run *run, const char *path, uint64_t *seed)
{
	struct writer *writer;
	TRY(writer_open(path, &writer));
	writer_set_meta(writer, "secrets", "kept");
	writer_set_meta(writer, "label", "%s", run->label ?: "");
	writer_set_meta(writer, "started", "%s", run->started ?: "");
	(void)writer_insert(writer, process, .pid = 1, .command = run->command ?: "./train",
			    .driver_version = run->driver, .rank = run->rank);
	(void)writer_insert(writer, gpu, .process_id = 1, .name = run->gpu ?: "Made-up GPU",
			    .sm_count = 16, .architecture = 90, .pc_interval = run->pc_interval);
	(void)writer_insert(writer, module, .path = run->library ?: "libblas.so.1",
			    .build_id = "0123456789");
	(void)writer_insert(writer, stall, .name = run->stall ?: "long_scoreboard");
	(void)writer_insert(writer, stall, .name = "barrier");
	struct maker maker = { run, writer, seed, exp(run->spread * normal(seed)) };
	for (const struct made_kernel *kernel = run->kernels; kernel->symbol; kernel++) {
		if (kernel->launches)
			add_launches(&maker, kernel);
		if (kernel->samples)
			add_samples(writer, kernel);
	}
	add_host_work(writer, run->host_amount);
	if (run->sm_mhz) {
		writer_add(writer, health, 1, HEALTH_SM_MHZ, 0, 1, run->sm_mhz);
		writer_add(writer, health, 1, HEALTH_THERMAL, 0, 1,
			   run->is_hot ? HEALTH_WHOLE_SHARE : 0);
	}
	if (run->steps.count)
		add_steps(&maker);
	struct error *error = writer_finish(writer, 5 * SECOND);
	writer_close(writer);
	return error;
}
