#include "sampler/agent/tracing.h"

#include "base/clock.h"
#include "base/util.h"
#include "sampler/agent/channel.h"
#include "sampler/agent/libraries.h"
#include "sampler/agent/shapes.h"

enum {
	SMALLEST_BUFFER = 16 * 1024,
	LARGEST_BUFFER = 1024 * 1024,
	/* Past this, CUPTI is refused buffers, and drops and counts records. */
	OUTSTANDING_LIMIT = 64 * 1024 * 1024,
	BATCH = 256,
};

static atomic_uchar launch_flags;
static atomic_bool is_on, is_possible, is_registered;
static atomic_size_t buffer_size, outstanding;
static _Atomic uint64_t last_request;

/*
 * CUPTI keeps a buffer while one of its kernels is unfinished, so on a busy GPU records come out
 * only when it is full. The size follows the launch rate to make that a few times a second.
 */
static size_t next_buffer_size(void)
{
	uint64_t now = clock_coarse();
	uint64_t lasted = now - atomic_exchange(&last_request, now);
	size_t size = buffer_size;
	if (lasted < 20 * MILLISECOND)
		size = MIN(size * 2, LARGEST_BUFFER);
	else if (lasted > 100 * MILLISECOND)
		size = MAX(size / 2, SMALLEST_BUFFER);
	return buffer_size = size;
}

static void CUPTIAPI provide_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
	size_t wanted = next_buffer_size();
	*buffer = outstanding + wanted <= OUTSTANDING_LIMIT ? malloc(wanted) : NULL;
	*size = *buffer ? wanted : 0;
	*max_records = 0;
	outstanding += *size;
}

/* Later versions of the record only add fields at its end. */
static struct kernel_record condense(const CUpti_ActivityKernel9 *kernel)
{
	struct shape_description description = {
		.symbol = kernel->name,
		.device = kernel->deviceId,
		.grid = { (uint32_t)kernel->gridX, (uint32_t)kernel->gridY,
			  (uint32_t)kernel->gridZ },
		.block = { (uint32_t)kernel->blockX, (uint32_t)kernel->blockY,
			   (uint32_t)kernel->blockZ },
	};
	uint16_t shape = shapes_identify(&description);
	shapes_set_resources(shape, kernel->registersPerThread,
			     (uint32_t)kernel->staticSharedMemory +
				     (uint32_t)kernel->dynamicSharedMemory);
	return (struct kernel_record){ kernel->start, kernel->end, kernel->correlationId, shape };
}

static void send_batch(const struct kernel_record *batch, size_t count)
{
	if (count &&
	    !channel_send_parts(MESSAGE_KERNELS, NULL, 0, NULL, batch, count * sizeof(*batch)))
		channel_count(COUNTER_LOST_KERNEL_RECORDS, count);
}

static void send_records(uint8_t *buffer, size_t valid_size)
{
	struct kernel_record batch[BATCH];
	size_t count = 0;
	CUpti_Activity *record = NULL;
	while (nvidia.cuptiActivityGetNextRecord(buffer, valid_size, &record) == CUPTI_SUCCESS) {
		if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			continue;
		batch[count++] = condense((const CUpti_ActivityKernel9 *)record);
		if (count == BATCH) {
			send_batch(batch, count);
			count = 0;
		}
	}
	send_batch(batch, count);
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
				 size_t valid_size)
{
	if (buffer && valid_size && channel_is_open())
		send_records(buffer, valid_size);
	free(buffer);
	outstanding -= MIN(size, outstanding);
}

void tracing_reset(void)
{
	launch_flags = 0;
	is_on = is_registered = false;
	is_possible = settings.kernel_times != KERNEL_TIMES_OFF;
	buffer_size = SMALLEST_BUFFER;
	outstanding = 0;
}

static CUptiResult enable(void)
{
	if (!is_registered) {
		CUptiResult result =
			nvidia.cuptiActivityRegisterCallbacks(provide_buffer, take_buffer);
		if (result != CUPTI_SUCCESS)
			return result;
		is_registered = true;
	}
	return nvidia.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void tracing_set(bool on)
{
	if (on == is_on || (on && !is_possible))
		return;
	/* The flag goes on first and off last, so that every record finds a launch that expects it.
	 */
	launch_flags |= LAUNCH_TRACED;
	CUptiResult result =
		on ? enable() : nvidia.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	if (result == CUPTI_SUCCESS) {
		is_on = on;
	} else {
		is_possible = false;
		channel_notice(NOTICE_TRACING_FAILED, result, NULL);
	}
	if (!is_on)
		launch_flags &= (unsigned char)~LAUNCH_TRACED;
}

bool tracing_is_on(void)
{
	return is_on;
}

bool tracing_is_possible(void)
{
	return is_possible;
}

void tracing_begin_windows(void)
{
	launch_flags |= LAUNCH_WINDOWED;
}

uint8_t tracing_launch_flags(void)
{
	return atomic_load_explicit(&launch_flags, memory_order_relaxed);
}

void tracing_flush(bool forced)
{
	if (!is_registered)
		return;
	/* What a failed flush leaves behind shows as launches without a time. */
	(void)nvidia.cuptiActivityFlushAll(forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
	size_t dropped = 0;
	if (nvidia.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
		channel_count(COUNTER_LOST_KERNEL_RECORDS, dropped);
}
