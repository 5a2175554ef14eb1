/*
 * The way of samples from the SMs to the client. They stay sums of SM time for each kernel until
 * the client asks for them, so the cost does not depend on the sampling period.
 */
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

static double uniform(void)
{
	static unsigned short state[3];
	static bool is_seeded;
	if (!is_seeded)
		state[1] = (unsigned short)(sim.options.seed + 1);
	is_seeded = true;
	return erand48(state);
}

/* Right on average, however small `value` is. */
static uint64_t round_randomly(double value)
{
	return (uint64_t)(value + uniform());
}

static void add_work(struct table *table, struct work work)
{
	uint64_t key[] = { (uintptr_t)work.kernel, work.correlation };
	struct work *sum = sim_table_put(table, key, sizeof(key), sizeof(*sum));
	work.sm_ns += sum->sm_ns;
	*sum = work;
}

static void decode(struct sampler *sampler)
{
	table_each(struct work, work, &sampler->collected) {
		/* Serialized kernels have been waited for, so nothing of them comes late. */
		double late = sampler->device->serialized ? 0 : work->sm_ns * TAIL_SHARE;
		if (late > 0)
			add_work(&sampler->tail, (struct work){ work->kernel, 0, late });
		work->sm_ns -= late;
		add_work(&sampler->decoded, *work);
	}
	sim_table_clear(&sampler->collected);
}

static void wake_decoder(struct sampler *sampler, uint64_t now)
{
	if (now < sampler->next_wake)
		return;
	decode(sampler);
	uint64_t period = MAX(sampler->settings.wake_ms, 1) * MILLISECOND;
	sampler->next_wake += ((now - sampler->next_wake) / period + 1) * period;
}

void samples_start(struct sampler *sampler, uint64_t now)
{
	sampler->next_wake = now + sampler->settings.wake_ms * MILLISECOND;
	if (sim.options.overflow_always || (sim.options.overflow_once && !sampler->overflow_at)) {
		sampler->overflow_at = now + OVERFLOW_AFTER / (sim.options.overflow_always ? 5 : 1);
		sampler->overflow_spent = false;
	}
}

void samples_collect(const struct sim_run *run, uint64_t from, uint64_t to)
{
	struct sampler *sampler = sampler_of(run->device);
	if (sampler->overflow_at && !sampler->overflow_spent && to > sampler->overflow_at)
		sampler->overflowed = sampler->overflow_spent = true;
	if (sampler->overflowed || (sampler->device->serialized && run->graph_id))
		return;
	while (from < to) {
		wake_decoder(sampler, from);
		uint64_t until = MIN(to, sampler->next_wake);
		add_work(&sampler->collected,
			 (struct work){ run->kernel,
					sampler->device->serialized ? run->correlation : 0,
					(double)sim_sm_time(run, from, until) });
		from = until;
	}
}

/* Lays `count` evenly spaced points, from a random start, over the kernel's weights. */
static void spread(struct sampler *sampler, const struct work *work, uint64_t count)
{
	double per_weight = (double)count / (double)work->kernel->total_weight, phase = uniform();
	uint64_t weight = 0, placed = 0;
	vec_each(instruction, &work->kernel->instructions) {
		struct record record = {
			work->kernel, instruction, work->correlation, sampler->range, { 0 }
		};
		uint64_t before = placed;
		for (size_t stall = 0; stall < STALL_COUNT; stall++) {
			weight += instruction->weights[stall];
			uint64_t reached = (uint64_t)((double)weight * per_weight + phase);
			record.samples[stall] = (uint32_t)MIN(reached - placed, UINT32_MAX);
			placed = reached;
		}
		if (placed > before)
			vec_add(&sampler->backlog, record);
	}
}

static void make_records(struct sampler *sampler)
{
	table_each(struct work, work, &sampler->decoded) {
		/* At 1 GHz a cycle is a nanosecond. */
		uint64_t count = round_randomly(
			work->sm_ns / (double)(UINT64_C(1) << sampler->settings.period_log2));
		if (sim.options.non_user_gemms && strstr(work->kernel->name, "gemm")) {
			sampler->non_user += count;
			continue;
		}
		uint64_t lost = round_randomly((double)count * DROPPED_SHARE);
		sampler->dropped += lost;
		sampler->non_user += round_randomly((double)count * NON_USER_SHARE);
		if (count > lost)
			spread(sampler, work, count - lost);
	}
	sim_table_clear(&sampler->decoded);
}

/* It becomes the client's, as cupti_pcsampling.h says, and is forgotten with the sampler. */
static char *client_name(struct sampler *sampler, const char *name)
{
	char **copy = sim_table_put(&sampler->names, &name, sizeof(name), sizeof(*copy));
	if (!*copy)
		*copy = sim_allocated(strdup(name));
	return *copy;
}

static void check_names(struct sampler *sampler)
{
	table_each(char *, copy, &sampler->names) {
		const char *name;
		memcpy(&name, sim_table_key(copy), sizeof(name));
		/* free() writes its own links over the start of the text. */
		if (*copy && strcmp(*copy, name) != 0) {
			sim_breach("the functionName %s was freed or changed", name);
			*copy = NULL;
		}
	}
}

static uint32_t add_reason(struct sampler *sampler, CUpti_PCSamplingPCData *pc, uint32_t index,
			   uint32_t samples)
{
	if (!samples || !(sampler->settings.reasons >> index & 1))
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

static void write_record(struct sampler *sampler, CUpti_PCSamplingData *data, size_t slot,
			 const struct record *record, bool handed_over)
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
	pc->functionName = client_name(sampler, record->instruction->function);
	if (wide)
		pc->correlationId = record->correlation;
	pc->stallReasonCount = 0;
	for (enum sim_stall stall = 0; stall < STALL_COUNT; stall++) {
		uint32_t index = stall_index(stall), count = record->samples[stall];
		bool issued = stall == STALL_SELECTED || stall == STALL_NOT_SELECTED;
		uint32_t base = add_reason(sampler, pc, index, count);
		uint32_t twin = add_reason(sampler, pc, index + 1,
					   issued ? 0 : (uint32_t)(count * NOT_ISSUED_SHARE));
		if (handed_over && (base || twin))
			sim_note_delivered(record->instruction, stall_short_name(index), base,
					   twin);
	}
}

static void clear_counts(struct sampler *sampler, CUpti_PCSamplingData *data)
{
	data->totalSamples = data->droppedSamples = data->nonUsrKernelsTotalSamples = 0;
	data->totalNumPcs = 0;
	data->remainingNumPcs = sampler->backlog.count - sampler->head;
	data->rangeId = sampler->head < sampler->backlog.count
				? sampler->backlog.items[sampler->head].range
				: sampler->range;
	data->hardwareBufferFull = sampler->overflowed;
}

static void drop_backlog(struct sampler *sampler)
{
	sampler->head = sampler->backlog.count = sampler->staged = 0;
}

/* Gives the number of samples in the records. */
static uint64_t hand_over(struct sampler *sampler, CUpti_PCSamplingData *data, bool one_range)
{
	clear_counts(sampler, data);
	uint64_t samples = 0;
	for (; sampler->head < sampler->backlog.count && data->totalNumPcs < data->collectNumPcs;
	     sampler->head++) {
		const struct record *record = &sampler->backlog.items[sampler->head];
		if (one_range && record->range != data->rangeId)
			break;
		write_record(sampler, data, data->totalNumPcs++, record, true);
		samples += record_samples(record);
	}
	data->remainingNumPcs = sampler->backlog.count - sampler->head;
	data->totalSamples = samples + sampler->dropped + sampler->non_user;
	data->droppedSamples = sampler->dropped;
	data->nonUsrKernelsTotalSamples = sampler->non_user;
	sim.dropped_samples += sampler->dropped;
	sim.non_user_samples += sampler->non_user;
	sampler->dropped = sampler->non_user = sampler->staged = 0;
	if (sampler->head == sampler->backlog.count)
		drop_backlog(sampler);
	return samples;
}

void samples_end_range(struct sampler *sampler)
{
	CUpti_PCSamplingData *config = sampler->settings.buffer;
	if (sampler->overflowed)
		return;
	decode(sampler);
	make_records(sampler);
	if (!sampler->staged)
		clear_counts(sampler, config);
	for (; sampler->head + sampler->staged < sampler->backlog.count &&
	       sampler->staged < config->collectNumPcs;
	     sampler->staged++) {
		write_record(sampler, config, sampler->staged,
			     &sampler->backlog.items[sampler->head + sampler->staged], false);
		config->totalSamples +=
			record_samples(&sampler->backlog.items[sampler->head + sampler->staged]);
	}
	config->totalNumPcs = sampler->staged;
	config->remainingNumPcs = sampler->backlog.count - sampler->head - sampler->staged;
	sampler->range++;
}

CUptiResult samples_deliver(struct sampler *sampler, CUpti_PCSamplingData *output)
{
	check_names(sampler);
	wake_decoder(sampler, sim_advance());
	if (sampler->overflowed) {
		drop_backlog(sampler);
		clear_counts(sampler, output);
	} else {
		if (!sampler->backlog.count)
			make_records(sampler);
		hand_over(sampler, output, true);
	}
	if (output != sampler->settings.buffer)
		clear_counts(sampler, sampler->settings.buffer);
	return sampler->overflowed ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

void samples_write_tail(struct sampler *sampler)
{
	check_names(sampler);
	if (sampler->overflowed) {
		drop_backlog(sampler);
		clear_counts(sampler, sampler->settings.buffer);
		return;
	}
	decode(sampler);
	table_each(struct work, work, &sampler->tail)
		add_work(&sampler->decoded, *work);
	make_records(sampler);
	sim.tail_samples += hand_over(sampler, sampler->settings.buffer, false);
	for (; sampler->head < sampler->backlog.count; sampler->head++)
		sim.discarded_samples += record_samples(&sampler->backlog.items[sampler->head]);
	sampler->settings.buffer->remainingNumPcs = 0;
}

void samples_clear(struct sampler *sampler)
{
	sim_table_clear(&sampler->collected);
	sim_table_clear(&sampler->decoded);
	sim_table_clear(&sampler->tail);
	sim_table_clear(&sampler->names);
	drop_backlog(sampler);
	sampler->dropped = sampler->non_user = 0;
	sampler->overflowed = false;
}
