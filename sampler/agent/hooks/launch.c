#include "sampler/agent/hooks/launch.h"

#include "base/clock.h"
#include "base/util.h"
#include "sampler/agent/cupti/graphs.h"
#include "sampler/agent/cupti/tracing.h"
#include "sampler/agent/hooks/stack_sampler.h"
#include "sampler/agent/runtime/channel.h"
#include "sampler/agent/runtime/per_thread.h"
#include "sampler/agent/runtime/shapes.h"
#include "sampler/agent/state/driver_lock.h"
#include "sampler/agent/state/state.h"
#include "sampler/agent/state/stream_capture.h"
#include "sampler/agent/switching/record_range.h"

#define SLOW_LAUNCH (250 * MILLISECOND)

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name

bool launch_is_entry_point(CUpti_CallbackId id)
{
	switch (id) {
	case ID(cuLaunchKernel):
	case ID(cuLaunchKernel_ptsz):
	case ID(cuLaunchKernelEx):
	case ID(cuLaunchKernelEx_ptsz):
	case ID(cuLaunchCooperativeKernel):
	case ID(cuLaunchCooperativeKernel_ptsz):
	case ID(cuLaunchCooperativeKernelMultiDevice):
	case ID(cuGraphLaunch):
	case ID(cuGraphLaunch_ptsz):
	case ID(cuLaunch):
	case ID(cuLaunchGrid):
	case ID(cuLaunchGridAsync):
		return true;
	default:
		return false;
	}
}

const char *launch_symbol(CUpti_CallbackId id, const CUpti_CallbackData *call)
{
	/* For a graph, symbolName is not valid. */
	return id == ID(cuGraphLaunch) || id == ID(cuGraphLaunch_ptsz) ? NULL : call->symbolName;
}

/* The driver's parameter structs differ in type but share these names. */
#define COPY_LAUNCH(source)                                                                        \
	do {                                                                                       \
		shape->grid[0] = (source)->gridDimX;                                               \
		shape->grid[1] = (source)->gridDimY;                                               \
		shape->grid[2] = (source)->gridDimZ;                                               \
		shape->block[0] = (source)->blockDimX;                                             \
		shape->block[1] = (source)->blockDimY;                                             \
		shape->block[2] = (source)->blockDimZ;                                             \
		stream = (source)->hStream;                                                        \
	} while (0)

/* Returns the stream. Each _ptsz call has the parameters of its twin. */
static CUstream describe(CUpti_CallbackId id, const CUpti_CallbackData *call,
			 struct shape_description *shape)
{
	const void *parameters = call->functionParams;
	CUstream stream = NULL;
	switch (id) {
	case ID(cuGraphLaunch):
	case ID(cuGraphLaunch_ptsz):
		shape->graph = ((const cuGraphLaunch_params *)parameters)->hGraph;
		return ((const cuGraphLaunch_params *)parameters)->hStream;
	case ID(cuLaunchKernel):
	case ID(cuLaunchKernel_ptsz):
		COPY_LAUNCH((const cuLaunchKernel_params *)parameters);
		break;
	case ID(cuLaunchCooperativeKernel):
	case ID(cuLaunchCooperativeKernel_ptsz):
		COPY_LAUNCH((const cuLaunchCooperativeKernel_params *)parameters);
		break;
	case ID(cuLaunchKernelEx):
	case ID(cuLaunchKernelEx_ptsz): {
		const CUlaunchConfig *config =
			((const cuLaunchKernelEx_params *)parameters)->config;
		if (config)
			COPY_LAUNCH(config);
		break;
	}
	default:
		/* The oldest calls do not carry all dimensions; the kernel's record will. */
		break;
	}
	return stream;
}

void launch_entered(CUpti_CallbackId id, const CUpti_CallbackData *call, uint32_t device,
		    struct launch_scope scope)
{
	struct launcher *self = &this_thread()->launch;
	struct shape_description shape = { .symbol = launch_symbol(id, call), .device = device };
	CUstream stream = describe(id, call, &shape);
	bool compound = shape.graph || id == ID(cuLaunchCooperativeKernelMultiDevice);

	self->entered_in = recording.number;
	self->loaded_module = false;
	self->scope = scope;
	self->graph = shape.graph;
	self->graph_node = 0;
	self->captured = capture_is_open() &&
			 capture_includes(stream, ends_with(call->functionName, "_ptsz"));
	self->launch = (union agent_launch){
		.correlation = call->correlationId,
		/* A graph that is captured out of range may run in it. */
		.shape = scope.in_range || capture_is_open() ? shapes_identify(&shape) : 0,
		.flags = LAUNCH_VALID | tracing_launch_flags() | (compound ? LAUNCH_COMPOUND : 0) |
			 (scope.is_unsampled ? LAUNCH_NO_PC_SAMPLES : 0),
	};
	self->entered_at = clock_coarse();
	self->lock_time = driver_lock_time_spent();
}

bool launch_saw_graph_node(uint64_t node)
{
	struct launcher *self = &this_thread()->launch;
	if (self->entered_in != recording.number || (self->launch.flags & LAUNCH_COMPOUND))
		return false;
	self->captured = true;
	capture_noticed();
	if (self->graph_node)
		return false;
	self->graph_node = node;
	return true;
}

bool launch_is_threads_first(void)
{
	return this_thread()->launch.last_returned_in < session.first_recording;
}

void launch_saw_module(void)
{
	this_thread()->launch.loaded_module = true;
}

static void report_if_slow(const struct launcher *self)
{
	uint64_t took = clock_coarse() - self->entered_at;
	if (took < SLOW_LAUNCH || self->loaded_module || shared->state != AGENT_SAMPLING ||
	    took < SLOW_LAUNCH + (driver_lock_time_spent() - self->lock_time))
		return;
	uint64_t now = clock_read(CLOCK_REALTIME);
	struct message_slow_launch message = { now - took, now };
	channel_send(MESSAGE_SLOW_LAUNCH, &message, sizeof(message), NULL);
}

OUT_OF_LINE static void note_capture(struct launcher *self)
{
	channel_count(COUNTER_CAPTURED_LAUNCHES, 1);
	bool has_stack = self->graph_node && self->launch.shape && graphs_may_take_stack();
	if (has_stack)
		stack_sampler_take_captured(self->launch);
	graphs_announce(self->graph_node, 0, self->launch.correlation,
			has_stack ? self->launch.shape : 0);
}

/* The stack is taken on the way out, when the GPU already has its work and failures are known. */
void launch_returned(const CUpti_CallbackData *call)
{
	struct launcher *self = &this_thread()->launch;
	bool entered = self->entered_in == recording.number &&
		       self->launch.correlation == call->correlationId;
	self->entered_in = 0;
	self->last_returned_in = recording.number;
	if (!entered || *(const CUresult *)call->functionReturnValue != CUDA_SUCCESS)
		return;
	if (self->captured) {
		note_capture(self);
		return;
	}
	capture_ruled_out();
	if (self->scope.is_blurred)
		channel_count(COUNTER_BLURRED_LAUNCHES, 1);
	if (!self->scope.in_range || !session_has(ON_IN_RANGE))
		record_range_set_backlog(true);
	self->launch.flags |= tracing_launch_flags() & LAUNCH_TRACED;
	if (self->graph && recording_is_live() && session.numbers_graphs)
		self->launch.correlation = graphs_number_launch(
			self->graph, (self->launch.flags & LAUNCH_TRACED) &&
					     recording.numbers_graphs_from != UINT64_MAX);
	if (!channel_is_open() || !self->scope.in_range)
		return;
	/* A serialized launch waits for its kernel, and so cannot show a hold-up. */
	if (settings.pc_sampling != PC_SAMPLING_SERIALIZED)
		report_if_slow(self);
	if (self->scope.is_serialized) {
		self->launch.flags |= LAUNCH_SERIALIZED;
		channel_count(COUNTER_SERIALIZED_LAUNCHES, 1);
	}
	if (stack_sampler_picks_launch(&self->launch, self->entered_at))
		stack_sampler_take(self->launch.correlation);
	channel_log_launch(self->launch, self->entered_at);
	if (!recording.has_logged)
		recording.has_logged = true;
}
