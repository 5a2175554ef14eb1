#include "sampler/agent/cupti/pc_sampler.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/util.h"
#include "sampler/agent/cupti/call_log.h"
#include "sampler/agent/cupti/function_names.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/state/state.h"

enum {
	/* What Disable cannot fit into the configured buffer is lost, so that one is the larger. */
	STAGING_RECORDS = 16384,
	OUTPUT_RECORDS = 2048,
	MAX_DRAIN_ROUNDS = 1024,
	BATCH = 2048,
};

struct pc_sampler {
	CUcontext context;
	uint32_t device;
	unsigned recording;
	bool running, overflowed, failed;
	/* CUPTI keeps pointers to `staging` and `stall_indices` until Disable has returned. */
	CUpti_PCSamplingData staging, output;
	size_t stall_count;
	uint32_t stall_indices[AGENT_MAX_STALLS];
	bool is_base_reason[AGENT_MAX_STALLS];
	CUpti_PCSamplingPCData records[STAGING_RECORDS + OUTPUT_RECORDS];
	const CUpti_PCSamplingPCData *sorted[STAGING_RECORDS];
	struct sample_record batch[BATCH];
	char stall_names[AGENT_MAX_STALLS][CUPTI_STALL_REASON_STRING_SIZE];
	CUpti_PCSamplingStallReason stall_slots[STAGING_RECORDS + OUTPUT_RECORDS][AGENT_MAX_STALLS];
};

/* Calls cuptiPCSampling<name> with a zeroed parameter struct of type <type>. */
#define CALL_AS(name, type, sampler, ...)                                                          \
	NVIDIA(cuptiPCSampling##name,                                                              \
	       &(CUpti_PCSampling##type##Params){ .size = CUpti_PCSampling##type##ParamsSize,      \
						  .ctx = (sampler)->context,                       \
						  __VA_ARGS__ })
#define CALL(name, sampler, ...) CALL_AS(name, name, sampler, __VA_ARGS__)
#define ATTRIBUTE(name) CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##name

/*
 * CUPTI 13.3 is reported to need the buffers before Enable, when the number of stall reasons is not
 * known. Slots that are never written take no memory. They do not come from malloc, which would
 * keep them after the recording, and from then on keep the target's own large blocks too.
 */
static struct pc_sampler *sampler_new(CUcontext context, uint32_t device)
{
	struct pc_sampler *sampler = mmap(NULL, sizeof(*sampler), PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (sampler == MAP_FAILED)
		return NULL;
	sampler->context = context;
	sampler->device = device;
	sampler->recording = recording.number;
	for (size_t i = 0; i < ARRAY_SIZE(sampler->records); i++) {
		sampler->records[i].size = sizeof(sampler->records[i]);
		sampler->records[i].stallReason = sampler->stall_slots[i];
	}
	sampler->staging = (CUpti_PCSamplingData){ .size = sizeof(CUpti_PCSamplingData),
						   .collectNumPcs = STAGING_RECORDS,
						   .pPcData = sampler->records };
	sampler->output = (CUpti_PCSamplingData){ .size = sizeof(CUpti_PCSamplingData),
						  .collectNumPcs = OUTPUT_RECORDS,
						  .pPcData = sampler->records + STAGING_RECORDS };
	return sampler;
}

/* What a sampler has collected for an earlier recording is nothing to the present one. */
static bool is_left_over(const struct pc_sampler *sampler)
{
	return sampler->recording != recording.number;
}

static void disable_and_free(struct pc_sampler *sampler, void (*read_tail)(struct pc_sampler *))
{
	CUptiResult result = CALL(Disable, sampler);
	if (result != CUPTI_SUCCESS) {
		/* CUPTI may still write to the buffers, so they stay. */
		channel_notice(NOTICE_SAMPLING_FAILED, result, "cuptiPCSamplingDisable");
		return;
	}
	if (read_tail)
		read_tail(sampler);
	munmap(sampler, sizeof(*sampler));
}

static bool succeeded(CUptiResult result, const char *call)
{
	if (result != CUPTI_SUCCESS)
		channel_notice(NOTICE_SAMPLING_FAILED, result, call);
	return result == CUPTI_SUCCESS;
}

static bool learn_stall_reasons(struct pc_sampler *sampler)
{
	size_t count = 0;
	if (!succeeded(CALL(GetNumStallReasons, sampler, .numStallReasons = &count),
		       "cuptiPCSamplingGetNumStallReasons"))
		return false;
	LOG("stall reasons: count=%zu", count);
	if (!count || count > AGENT_MAX_STALLS) {
		channel_notice(NOTICE_NO_STALL_REASONS, CUPTI_SUCCESS, NULL);
		return false;
	}
	char *names[AGENT_MAX_STALLS];
	for (size_t i = 0; i < count; i++)
		names[i] = sampler->stall_names[i];
	if (!succeeded(CALL(GetStallReasons, sampler, .numStallReasons = count,
			    .stallReasonIndex = sampler->stall_indices, .stallReasons = names),
		       "cuptiPCSamplingGetStallReasons"))
		return false;
	sampler->stall_count = count;
	for (size_t i = 0; i < count; i++) {
		names[i][CUPTI_STALL_REASON_STRING_SIZE - 1] = '\0';
		sampler->is_base_reason[i] =
			strstr(names[i], "_stalled_") && !ends_with(names[i], "_not_issued");
		struct message_stall message = { sampler->device, sampler->stall_indices[i] };
		channel_send(MESSAGE_STALL, &message, sizeof(message), names[i]);
	}
	return true;
}

/* The hardware buffer keeps its default size: any other is reported to give no data. */
static bool configure(struct pc_sampler *sampler, uint32_t *interval_log2_ret)
{
	CUpti_PCSamplingConfigurationInfo attributes[5];
	memset(attributes, 0, sizeof(attributes));
	attributes[0].attributeType = ATTRIBUTE(STALL_REASON);
	attributes[0].attributeData.stallReasonData.stallReasonCount = sampler->stall_count;
	attributes[0].attributeData.stallReasonData.pStallReasonIndex = sampler->stall_indices;
	attributes[1].attributeType = ATTRIBUTE(SAMPLING_DATA_BUFFER);
	attributes[1].attributeData.samplingDataBufferData.samplingDataBuffer = &sampler->staging;
	attributes[2].attributeType = ATTRIBUTE(COLLECTION_MODE);
	attributes[2].attributeData.collectionModeData.collectionMode =
		settings.pc_sampling == PC_SAMPLING_SERIALIZED
			? CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED
			: CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS;
	attributes[3].attributeType = ATTRIBUTE(ENABLE_START_STOP_CONTROL);
	attributes[3].attributeData.enableStartStopControlData.enableStartStopControl = 1;
	CUpti_PCSamplingConfigurationInfo *period = &attributes[4];
	period->attributeType = ATTRIBUTE(SAMPLING_PERIOD);
	period->attributeData.samplingPeriodData.samplingPeriod = settings.pc_interval_log2;

	size_t count = ARRAY_SIZE(attributes) - (settings.pc_interval_log2 == 0);
	CUptiResult result =
		CALL_AS(SetConfigurationAttribute, ConfigurationInfo, sampler,
			.numAttributes = count, .pPCSamplingConfigurationInfo = attributes);
	for (size_t i = 0; i < count && result == CUPTI_SUCCESS; i++)
		result = attributes[i].attributeStatus;
	if (!succeeded(result, "cuptiPCSamplingSetConfigurationAttribute"))
		return false;

	result = CALL_AS(GetConfigurationAttribute, ConfigurationInfo, sampler, .numAttributes = 1,
			 .pPCSamplingConfigurationInfo = period);
	bool known = result == CUPTI_SUCCESS && period->attributeStatus == CUPTI_SUCCESS;
	*interval_log2_ret = known ? period->attributeData.samplingPeriodData.samplingPeriod : 0;
	LOG("period: asked=%u given=%u", settings.pc_interval_log2, *interval_log2_ret);
	return true;
}

struct pc_sampler *pc_sampler_start(CUcontext context, uint32_t device, uint32_t *interval_log2_ret)
{
	struct pc_sampler *sampler = sampler_new(context, device);
	if (!sampler) {
		succeeded(CUPTI_ERROR_OUT_OF_MEMORY, "the target's own memory");
		return NULL;
	}
	if (!succeeded(CALL(Enable, sampler), "cuptiPCSamplingEnable")) {
		munmap(sampler, sizeof(*sampler));
		return NULL;
	}
	if (learn_stall_reasons(sampler) && configure(sampler, interval_log2_ret) &&
	    pc_sampler_set_running(sampler, true))
		return sampler;
	disable_and_free(sampler, NULL);
	return NULL;
}

static int compare_functions(const CUpti_PCSamplingPCData *a, const CUpti_PCSamplingPCData *b)
{
	if (a->cubinCrc != b->cubinCrc)
		return COMPARE(a->cubinCrc, b->cubinCrc);
	if (a->functionIndex != b->functionIndex)
		return COMPARE(a->functionIndex, b->functionIndex);
	if (a->functionName == b->functionName)
		return 0;
	return strcmp(a->functionName ? a->functionName : "",
		      b->functionName ? b->functionName : "");
}

static int by_function(const void *a, const void *b)
{
	return compare_functions(*(const CUpti_PCSamplingPCData *const *)a,
				 *(const CUpti_PCSamplingPCData *const *)b);
}

static bool is_base_reason(const struct pc_sampler *sampler, uint32_t index)
{
	for (size_t i = 0; i < sampler->stall_count; i++) {
		if (sampler->stall_indices[i] == index)
			return sampler->is_base_reason[i];
	}
	return false;
}

static void send_batch(struct pc_sampler *sampler, const CUpti_PCSamplingPCData *function,
		       size_t count)
{
	struct message_samples message = { function->cubinCrc, sampler->device,
					   function->functionIndex };
	if (!count || channel_send_parts(MESSAGE_SAMPLES, &message, sizeof(message),
					 function->functionName ? function->functionName : "",
					 sampler->batch, count * sizeof(sampler->batch[0])))
		return;
	for (size_t i = 0; i < count; i++) {
		if (is_base_reason(sampler, sampler->batch[i].stall))
			channel_count(COUNTER_LOST_SAMPLES, sampler->batch[i].samples);
	}
}

static uint32_t samples_in_record(const struct pc_sampler *sampler,
				  const CUpti_PCSamplingPCData *record)
{
	uint32_t sum = 0;
	for (size_t i = 0; i < MIN(record->stallReasonCount, sampler->stall_count); i++) {
		if (is_base_reason(sampler, record->stallReason[i].pcSamplingStallReasonIndex))
			sum += record->stallReason[i].samples;
	}
	return sum;
}

/* For the log, where it shows whether CUPTI's own total counts a split delivery once. */
static uint64_t samples_in_records(const struct pc_sampler *sampler,
				   const CUpti_PCSamplingData *data)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < MIN(data->totalNumPcs, data->collectNumPcs); i++)
		sum += samples_in_record(sampler, &data->pPcData[i]);
	return sum;
}

/* The records of a launch follow each other. Samples whose launch is lost stay unattributed. */
static void send_serialized_samples(const struct pc_sampler *sampler,
				    const CUpti_PCSamplingPCData *records, size_t count)
{
	struct message_serialized_samples serialized = { 0 };
	for (size_t i = 0; i < count; i++) {
		uint32_t samples = samples_in_record(sampler, &records[i]);
		if (serialized.samples && (serialized.correlation != records[i].correlationId ||
					   samples > UINT32_MAX - serialized.samples)) {
			channel_send(MESSAGE_SERIALIZED_SAMPLES, &serialized, sizeof(serialized),
				     NULL);
			serialized.samples = 0;
		}
		serialized.correlation = records[i].correlationId;
		serialized.samples += samples;
	}
	if (serialized.samples)
		channel_send(MESSAGE_SERIALIZED_SAMPLES, &serialized, sizeof(serialized), NULL);
}

/* Sorted, so that a function's name, which may run to kilobytes, is sent once for many records. */
static void send_delivery(struct pc_sampler *sampler, const CUpti_PCSamplingData *data)
{
	size_t records = MIN(data->totalNumPcs, data->collectNumPcs);
	for (size_t i = 0; i < records; i++) {
		if (!i || data->pPcData[i].functionName != data->pPcData[i - 1].functionName)
			function_names_keep(data->pPcData[i].functionName);
	}
	if (is_left_over(sampler))
		return;
	LOG("delivery: totalSamples=%" PRIu64
	    " totalNumPcs=%zu remainingNumPcs=%zu droppedSamples=%" PRIu64
	    " nonUsrKernelsTotalSamples=%" PRIu64 " rangeId=%" PRIu64 " recordSamples=%" PRIu64,
	    data->totalSamples, data->totalNumPcs, data->remainingNumPcs, data->droppedSamples,
	    data->nonUsrKernelsTotalSamples, data->rangeId, samples_in_records(sampler, data));
	if (recording.is_muted)
		return;
	channel_count(COUNTER_DROPPED_SAMPLES, data->droppedSamples);
	channel_count(COUNTER_NON_USER_SAMPLES, data->nonUsrKernelsTotalSamples);
	if (settings.pc_sampling == PC_SAMPLING_SERIALIZED)
		send_serialized_samples(sampler, data->pPcData, records);
	for (size_t i = 0; i < records; i++)
		sampler->sorted[i] = &data->pPcData[i];
	qsort(sampler->sorted, records, sizeof(void *), by_function);

	size_t count = 0;
	for (size_t i = 0; i < records; i++) {
		const CUpti_PCSamplingPCData *record = sampler->sorted[i];
		for (size_t j = 0; j < MIN(record->stallReasonCount, sampler->stall_count); j++) {
			const CUpti_PCSamplingStallReason *reason = &record->stallReason[j];
			sampler->batch[count++] =
				(struct sample_record){ record->pcOffset,
							reason->pcSamplingStallReasonIndex,
							reason->samples };
		}
		if (i + 1 == records || count + sampler->stall_count > BATCH ||
		    compare_functions(record, sampler->sorted[i + 1]) != 0) {
			send_batch(sampler, record, count);
			count = 0;
		}
	}
}

static bool drain(struct pc_sampler *sampler)
{
	CUpti_PCSamplingData *output = &sampler->output;
	for (int round = 0; !sampler->failed && round < MAX_DRAIN_ROUNDS; round++) {
		/* If CUPTI left a field alone, the last delivery would be counted again. */
		*output = (CUpti_PCSamplingData){ .size = output->size,
						  .collectNumPcs = output->collectNumPcs,
						  .pPcData = output->pPcData };
		CUptiResult result = CALL(GetData, sampler, .pcSamplingData = output);
		sampler->overflowed =
			output->hardwareBufferFull || result == CUPTI_ERROR_OUT_OF_MEMORY;
		if (sampler->overflowed && !is_left_over(sampler))
			channel_notice(NOTICE_BUFFER_OVERFLOW, CUPTI_SUCCESS, NULL);
		sampler->failed =
			sampler->overflowed || !succeeded(result, "cuptiPCSamplingGetData");
		if (sampler->failed)
			break;
		send_delivery(sampler, output);
		if (!output->remainingNumPcs && !sampler->staging.totalNumPcs &&
		    !sampler->staging.remainingNumPcs)
			break;
	}
	return !sampler->failed;
}

bool pc_sampler_drain(struct pc_sampler *sampler)
{
	return sampler->running ? drain(sampler) : !sampler->failed;
}

static bool stop(struct pc_sampler *sampler)
{
	/* Stop may wait for a kernel that outlasts the recorder. */
	bool healthy = drain(sampler), overflowed = sampler->overflowed;
	healthy &= succeeded(CALL(Stop, sampler), "cuptiPCSamplingStop");
	sampler->running = false;
	/* A drain must follow Stop even where an earlier one failed. */
	sampler->failed = false;
	healthy &= drain(sampler);
	sampler->overflowed |= overflowed;
	return healthy;
}

bool pc_sampler_set_running(struct pc_sampler *sampler, bool running)
{
	if (!running && sampler->running) {
		sampler->failed = !stop(sampler);
	} else if (running && !sampler->running && !sampler->failed) {
		sampler->running = succeeded(CALL(Start, sampler), "cuptiPCSamplingStart");
		sampler->failed = !sampler->running;
	}
	return !sampler->failed;
}

bool pc_sampler_overflowed(const struct pc_sampler *sampler)
{
	return sampler->overflowed;
}

static void send_tail(struct pc_sampler *sampler)
{
	if (sampler->staging.totalNumPcs)
		send_delivery(sampler, &sampler->staging);
	if (sampler->staging.remainingNumPcs && !is_left_over(sampler))
		channel_notice(NOTICE_TAIL_LOST, CUPTI_SUCCESS,
			       "CUPTI's buffer was too small for them");
}

void pc_sampler_finish(struct pc_sampler *sampler)
{
	(void)pc_sampler_set_running(sampler, false);
	disable_and_free(sampler, send_tail);
}
