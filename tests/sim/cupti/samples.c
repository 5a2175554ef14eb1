/*
 * The way of samples from the SMs to the client. They stay sums of SM time for each kernel until
 * the client asks for them, so the cost does not depend on the sampling period.
 */
#include "base/random.h"
#include "tests/sim/cupti/parts.h"

#define OVERFLOW_AFTER (500 * MILLISECOND)
#define TAIL_SHARE 0.04
#define DROPPED_SHARE 0.005
#define NON_USER_SHARE 0.005
#define NOT_ISSUED_SHARE 0.94

struct work {
	const struct sim_kernel *kernel;
	uint32_t correlation;
	double sm_ns;
};

struct record {
	const struct sim_kernel *kernel;
	const struct sim_instruction *instruction;
	uint32_t correlation;
	uint64_t range;
	uint32_t samples[STALL_COUNT];
};

/* Of struct work: not yet decoded, decoded, and held back until Disable. */
static struct table collected, decoded, tail;
/* Records wait here from `head` on; the first `staged` of them also show in the config buffer. */
static VEC(struct record) backlog;
static size_t head, staged;
static uint64_t dropped, non_user;
static uint64_t range = 1, next_wake, draws;
static uint64_t overflow_at;
static bool overflow_spent, overflowed;
/* The client's copy of each function name, by our own. */
static struct table names;
/* They are the client's to free, but few clients do; this keeps leak checkers quiet. */
static VEC(char *) names_given;

static double uniform(void)
{
	uint64_t state = (sim.options.seed << 40) + draws++;
	return (double)(random_next(&state) >> 11) / (double)(UINT64_C(1) << 53);
}

/* Right on average, however small `value` is. */
static uint64_t round_randomly(double value)
{
	return (uint64_t)(value + uniform());
}

static void add_work(struct table *table, struct work work)
{
	uint64_t key[] = { (uintptr_t)work.kernel, work.correlation };
	struct work *sum = sim_allocated(table_put(table, key, sizeof(key), sizeof(*sum), NULL));
	work.sm_ns += sum->sm_ns;
	*sum = work;
}

static void decode(void)
{
	table_each(struct work, work, &collected) {
		/* Serialized kernels have been waited for, so nothing of them comes late. */
		double late = sim.serialized ? 0 : work->sm_ns * TAIL_SHARE;
		if (late > 0)
			add_work(&tail, (struct work){ work->kernel, 0, late });
		work->sm_ns -= late;
		add_work(&decoded, *work);
	}
	table_deinit(&collected);
}

static void wake_decoder(uint64_t now)
{
	if (now < next_wake)
		return;
	decode();
	uint64_t period = MAX(settings.wake_ms, 1) * MILLISECOND;
	next_wake += ((now - next_wake) / period + 1) * period;
}

void samples_start(uint64_t now)
{
	next_wake = now + settings.wake_ms * MILLISECOND;
	if (sim.options.overflow_once && !overflow_at)
		overflow_at = now + OVERFLOW_AFTER;
}

void samples_collect(const struct sim_run *run, uint64_t from, uint64_t to)
{
	if (overflow_at && !overflow_spent && to > overflow_at)
		overflowed = overflow_spent = true;
	if (overflowed || (sim.serialized && run->graph_id))
		return;
	while (from < to) {
		wake_decoder(from);
		uint64_t until = MIN(to, next_wake);
		add_work(&collected,
			 (struct work){ run->kernel, sim.serialized ? run->correlation : 0,
					(double)sim_sm_time(run, from, until) });
		from = until;
	}
}

/* Lays `count` evenly spaced points, from a random start, over the kernel's weights. */
static void spread(const struct work *work, uint64_t count)
{
	double per_weight = (double)count / (double)work->kernel->total_weight, phase = uniform();
	uint64_t weight = 0, placed = 0;
	vec_each(instruction, &work->kernel->instructions) {
		struct record record = {
			work->kernel, instruction, work->correlation, range, { 0 }
		};
		uint64_t before = placed;
		for (size_t stall = 0; stall < STALL_COUNT; stall++) {
			weight += instruction->weights[stall];
			uint64_t reached = (uint64_t)((double)weight * per_weight + phase);
			record.samples[stall] = (uint32_t)MIN(reached - placed, UINT32_MAX);
			placed = reached;
		}
		if (placed > before)
			sim_must(vec_add(&backlog, record));
	}
}

static void make_records(void)
{
	table_each(struct work, work, &decoded) {
		/* At 1 GHz a cycle is a nanosecond. */
		uint64_t count =
			round_randomly(work->sm_ns / (double)(UINT64_C(1) << settings.period_log2));
		uint64_t lost = round_randomly((double)count * DROPPED_SHARE);
		dropped += lost;
		non_user += round_randomly((double)count * NON_USER_SHARE);
		if (count > lost)
			spread(work, count - lost);
	}
	table_deinit(&decoded);
}

static char *client_name(const char *name)
{
	char **copy = sim_allocated(table_put(&names, &name, sizeof(name), sizeof(*copy), NULL));
	if (!*copy) {
		*copy = sim_allocated(strdup(name));
		sim_must(vec_add(&names_given, *copy));
	}
	return *copy;
}

static void check_names(void)
{
	table_each(char *, copy, &names) {
		const char *name;
		memcpy(&name, table_key(copy), sizeof(name));
		/* free() writes its own links over the start of the text. */
		if (*copy && strcmp(*copy, name) != 0) {
			sim_breach("the functionName %s was freed or changed", name);
			*copy = NULL;
		}
	}
}

static uint32_t add_reason(CUpti_PCSamplingPCData *pc, uint32_t index, uint32_t samples)
{
	if (!samples || !(settings.reasons >> index & 1))
		return 0;
	pc->stallReason[pc->stallReasonCount++] = (CUpti_PCSamplingStallReason){ index, samples };
	return samples;
}

static uint64_t record_samples(const struct record *record)
{
	uint64_t sum = 0;
	for (size_t stall = 0; stall < STALL_COUNT; stall++)
		sum += record->samples[stall];
	return sum;
}

static void write_record(CUpti_PCSamplingData *data, size_t slot, const struct record *record,
			 bool handed_over)
{
	bool wide = sim.options.cupti_version >= VERSION_WIDE_PC_RECORDS;
	size_t stride = wide ? sizeof(CUpti_PCSamplingPCData)
			     : offsetof(CUpti_PCSamplingPCData, correlationId);
	CUpti_PCSamplingPCData *pc = (void *)((char *)data->pPcData + slot * stride);
	if (!pc->stallReason) {
		sim_breach("a PC record has no stallReason array");
		return;
	}
	pc->cubinCrc = record->kernel->cubin_crc;
	pc->pcOffset = record->instruction->offset;
	pc->functionIndex = record->instruction->function_index;
	pc->functionName = client_name(record->instruction->function);
	if (wide)
		pc->correlationId = record->correlation;
	pc->stallReasonCount = 0;
	for (enum sim_stall stall = 0; stall < STALL_COUNT; stall++) {
		uint32_t index = stall_index(stall), count = record->samples[stall];
		bool issued = stall == STALL_SELECTED || stall == STALL_NOT_SELECTED;
		uint32_t base = add_reason(pc, index, count);
		uint32_t twin = add_reason(pc, index + 1,
					   issued ? 0 : (uint32_t)(count * NOT_ISSUED_SHARE));
		if (handed_over && (base || twin))
			sim_note_delivered(record->instruction, stall_short_name(index), base,
					   twin);
	}
}

static void clear_counts(CUpti_PCSamplingData *data)
{
	data->totalSamples = data->droppedSamples = data->nonUsrKernelsTotalSamples = 0;
	data->totalNumPcs = 0;
	data->remainingNumPcs = backlog.count - head;
	data->rangeId = head < backlog.count ? backlog.items[head].range : range;
	data->hardwareBufferFull = overflowed;
}

static void drop_backlog(void)
{
	head = backlog.count = staged = 0;
}

/* Gives the number of samples in the records. */
static uint64_t hand_over(CUpti_PCSamplingData *data, bool one_range)
{
	clear_counts(data);
	uint64_t samples = 0;
	for (; head < backlog.count && data->totalNumPcs < data->collectNumPcs; head++) {
		const struct record *record = &backlog.items[head];
		if (one_range && record->range != data->rangeId)
			break;
		write_record(data, data->totalNumPcs++, record, true);
		samples += record_samples(record);
	}
	data->remainingNumPcs = backlog.count - head;
	data->totalSamples = samples + dropped + non_user;
	data->droppedSamples = dropped;
	data->nonUsrKernelsTotalSamples = non_user;
	sim.dropped_samples += dropped;
	sim.non_user_samples += non_user;
	dropped = non_user = staged = 0;
	if (head == backlog.count)
		drop_backlog();
	return samples;
}

void samples_end_range(void)
{
	CUpti_PCSamplingData *config = settings.buffer;
	if (overflowed)
		return;
	decode();
	make_records();
	if (!staged)
		clear_counts(config);
	for (; head + staged < backlog.count && staged < config->collectNumPcs; staged++) {
		write_record(config, staged, &backlog.items[head + staged], false);
		config->totalSamples += record_samples(&backlog.items[head + staged]);
	}
	config->totalNumPcs = staged;
	config->remainingNumPcs = backlog.count - head - staged;
	range++;
}

CUptiResult samples_deliver(CUpti_PCSamplingData *output)
{
	check_names();
	wake_decoder(sim_advance());
	if (overflowed) {
		drop_backlog();
		clear_counts(output);
	} else {
		if (!backlog.count)
			make_records();
		hand_over(output, true);
	}
	if (output != settings.buffer)
		clear_counts(settings.buffer);
	return overflowed ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

void samples_write_tail(void)
{
	check_names();
	if (overflowed) {
		drop_backlog();
		clear_counts(settings.buffer);
		return;
	}
	decode();
	table_each(struct work, work, &tail)
		add_work(&decoded, *work);
	make_records();
	sim.tail_samples += hand_over(settings.buffer, false);
	for (; head < backlog.count; head++)
		sim.discarded_samples += record_samples(&backlog.items[head]);
	settings.buffer->remainingNumPcs = 0;
}

void samples_clear(void)
{
	table_deinit(&collected);
	table_deinit(&decoded);
	table_deinit(&tail);
	table_deinit(&names);
	drop_backlog();
	dropped = non_user = 0;
	overflowed = false;
	range = 1;
}
