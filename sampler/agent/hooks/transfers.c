#include "sampler/agent/hooks/transfers.h"

#include "base/util.h"
#include "sampler/agent/cupti/tracing.h"
#include "sampler/agent/hooks/stack_sampler.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/runtime/shapes.h"
#include "sampler/agent/state/state.h"
#include "sampler/agent/state/stream_capture.h"
#include "sampler/agent/switching/record_range.h"

/* Queueing a copy takes a few microseconds. */
#define SHORTEST_HIDDEN_WAIT (100 * MICROSECOND)

static __thread struct {
	uint64_t at; /* 0 outside a call */
	unsigned recording;
	uint32_t correlation;
	uint8_t tracing_flags;
} entered;

unsigned transfers_classify(const char *name)
{
	bool is_async = strstr(name, "Async");
	if (starts_with(name, "cuMemcpy"))
		return ROLE_TRANSFERS | (is_async ? ROLE_MAY_WAIT : ROLE_WAITS);
	if (starts_with(name, "cuMemset"))
		return ROLE_TRANSFERS;
	if (starts_with(name, "cuCtxSynchronize") || starts_with(name, "cuStreamSynchronize"))
		return ROLE_WAITS | ROLE_DRAINS;
	return starts_with(name, "cuEventSynchronize") ||
			       (starts_with(name, "cuMemFree") && !is_async)
		       ? ROLE_WAITS
		       : 0;
}

OUT_OF_LINE void transfers_call_entered(const CUpti_CallbackData *call)
{
	entered.at = record_range_is_wanted() ? clock_now() : 0;
	entered.recording = recording.number;
	entered.correlation = call->correlationId;
	entered.tracing_flags = tracing_launch_flags();
}

/* 1 for the rarer calls. */
static size_t size_of(CUpti_CallbackId id, const void *parameters)
{
#define SIZE(name, suffix, member)                                                                 \
	case CUPTI_DRIVER_TRACE_CBID_##name:                                                       \
	case CUPTI_DRIVER_TRACE_CBID_##name##suffix:                                               \
		return ((const name##_params *)parameters)->member
	switch (parameters ? id : 0) {
		SIZE(cuMemcpy, _ptds, ByteCount);
		SIZE(cuMemcpyHtoD_v2, _ptds, ByteCount);
		SIZE(cuMemcpyDtoH_v2, _ptds, ByteCount);
		SIZE(cuMemcpyDtoD_v2, _ptds, ByteCount);
		SIZE(cuMemsetD8_v2, _ptds, N);
		SIZE(cuMemcpyAsync, _ptsz, ByteCount);
		SIZE(cuMemcpyHtoDAsync_v2, _ptsz, ByteCount);
		SIZE(cuMemcpyDtoHAsync_v2, _ptsz, ByteCount);
		SIZE(cuMemcpyDtoDAsync_v2, _ptsz, ByteCount);
		SIZE(cuMemsetD8Async, _ptsz, N);
	default:
		return 1;
	}
#undef SIZE
}

/* Sizes are told apart, so that a rare large copy is not lost among small ones. */
static union agent_launch describe(CUpti_CallbackId id, const CUpti_CallbackData *call)
{
	uint32_t octave = 63 - (uint32_t)__builtin_clzll(size_of(id, call->functionParams) | 1);
	struct shape_description shape = { .symbol = call->functionName,
					   .grid = { octave / 2 },
					   .is_transfer = true };
	return (union agent_launch){ .correlation = call->correlationId,
				     .shape = shapes_identify(&shape),
				     .flags = LAUNCH_VALID | LAUNCH_TRANSFER | LAUNCH_COMPOUND |
					      LAUNCH_TRACED };
}

OUT_OF_LINE void transfers_call_returned(CUpti_CallbackId id, const CUpti_CallbackData *call,
					 unsigned roles)
{
	uint64_t entered_at = entered.recording == recording.number ? entered.at : 0;
	entered.at = 0;
	if ((roles & ROLE_DRAINS) ||
	    ((roles & ROLE_TRANSFERS) && (!entered_at || !session_has(ON_IN_RANGE))))
		record_range_set_backlog(roles & ROLE_TRANSFERS);
	if (!entered_at || entered.correlation != call->correlationId || !channel_is_open())
		return;
	struct message_wait wait = { .duration_ns = clock_now() - entered_at,
				     .correlation = call->correlationId,
				     .thread = channel_thread_id() };
	bool has_waited = (roles & ROLE_WAITS) ||
			  ((roles & ROLE_MAY_WAIT) && wait.duration_ns >= SHORTEST_HIDDEN_WAIT);
	bool is_wait_drawn =
		has_waited && stack_sampler_picks_wait(wait.duration_ns, &wait.others_ns);
	/* The recorder would wait in vain for the record of an empty or a captured one. */
	bool is_logged = (roles & ROLE_TRANSFERS) && size_of(id, call->functionParams) &&
			 !capture_is_own() &&
			 ((entered.tracing_flags | tracing_launch_flags()) & LAUNCH_TRACED) &&
			 *(const CUresult *)call->functionReturnValue == CUDA_SUCCESS;
	union agent_launch transfer = is_logged ? describe(id, call) : (union agent_launch){ 0 };
	if (is_wait_drawn)
		wait.end = clock_read(CLOCK_REALTIME);
	if ((is_logged && stack_sampler_picks_launch(&transfer, clock_coarse())) || is_wait_drawn)
		stack_sampler_take(call->correlationId);
	if (has_waited && !(is_wait_drawn && channel_send(MESSAGE_WAIT, &wait, sizeof(wait), NULL)))
		shared->unsampled_wait_ns += wait.duration_ns;
	if (is_logged)
		channel_log_launch(transfer, entered_at);
}
