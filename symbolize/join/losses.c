#include "symbolize/join/losses.h"

#include "base/text.h"
#include "profile/rows.h"
#include "symbolize/join/kernel_parts.h"

#define KEEP_UP "Give the recorder a free CPU core, and write to a local disk."
#define SEE_SAMPLES "gpusample stats --metric samples includes the kernels without records."
#define NO_METRIC METRIC_COUNT
#define NOTABLE_PERCENT 5
#define MINOR_PERCENT 1
#define NOTABLE_NS 1000000

static const struct {
	const char *counter;
	enum bearing bearing; /* it is also minor where its share is small */
	/* The total to compare the count with, and whether that holds what was counted. */
	enum metric metric;
	bool within_total;
	const char *what, *remedy;
	bool is_of_stacks; /* it is compared with the stacks that were taken */
} losses[] = {
	{ "dropped_samples", ON_SAMPLES, METRIC_SAMPLES, false, "Samples dropped by the GPU",
	  "If that is a large part, record with a longer --pc-interval." },
	{ "lost_samples", ON_SAMPLES, METRIC_SAMPLES, false,
	  "Samples lost because the recorder fell behind", KEEP_UP },
	{ "samples_without_cubin", ON_SAMPLES | IN_LINES, METRIC_SAMPLES, true,
	  "Samples without a source line, because their cubin was not found",
	  "Code compiled at run time before the attach can be out of reach. Start the program with gpusample record -- COMMAND." },
	{ "imported_without_cubin", ON_SAMPLES | IN_LINES, METRIC_SAMPLES, true,
	  "Samples without a source line, because they were imported without their cubin",
	  "Import the table again, with --cubin FILE." },
	{ "ambiguous_samples", ON_SAMPLES | IN_LINES, METRIC_SAMPLES, true,
	  "Samples without a source line, because they fit several variants of a kernel",
	  "Give the variants different names, or attach after autotuning has chosen one." },
	{ "samples_without_lines", ON_SAMPLES | IN_LINES, METRIC_SAMPLES, true,
	  "Samples in code built without line information, shown by instruction only",
	  "Build your own kernels with nvcc -lineinfo, which does not slow them. For NVRTC it is -lineinfo too, for clang -gline-tables-only, and for nvc and nvfortran -gpu=lineinfo. NVIDIA's libraries have none." },
	{ "samples_split_among_kernels", ON_SAMPLES, METRIC_SAMPLES, true,
	  "Samples in device functions that several kernels call, shared among those by an estimate",
	  "Without -rdc and -G, each kernel holds its own copy of what it calls, and the split is measured." },
	{ "samples_outside_kernels", ON_SAMPLES, METRIC_SAMPLES, true,
	  "Samples in device functions whose calling kernel is unknown, listed like kernels",
	  "Without -rdc and -G, a kernel holds the functions that it calls." },
	{ "backlog_samples", ON_SAMPLES | ON_TRACING, METRIC_SAMPLES, true,
	  "Samples put down to work queued before the attach, which has no stack, launch count or time",
	  "They stand under [unattributed]. A longer recording makes them matter less." },
	{ "samples_split_by_count", ON_SAMPLES | IN_STACKS, METRIC_SAMPLES, true,
	  "Samples shared among call sites by launch count, as if all launches took equally long",
	  "Record with kernel times, and for longer than the kernels run." },
	{ "lost_kernel_records", ON_TRACING, METRIC_LAUNCHES, true,
	  "Times of kernels or transfers lost, which makes their total too low and the idle time too high",
	  KEEP_UP },
	{ "unfinished_kernels", ON_TIMES, METRIC_LAUNCHES, true,
	  "Launches without a time, because they had not finished",
	  "If they matter, record for longer." },
	{ "badly_timed_kernels", ON_TRACING, METRIC_LAUNCHES, true,
	  "Kernels whose times were zero or reversed, and are left out, so that the GPU seems idle while they ran",
	  "CUPTI is reported to give such times after millions of kernels. Record for a shorter time, or try a newer CUPTI." },
	{ "untimed_transfers", ON_TIMES | IS_MINOR, NO_METRIC, false,
	  "Memory transfers that are left out, because they had not finished or their times were zero or reversed",
	  "If they matter, record for longer." },
	{ "lost_cpu_samples", ON_HOST | IS_MINOR, NO_METRIC, false,
	  "CPU samples, or stacks of blocking threads, that were lost",
	  "Use a lower --cpu-rate. " KEEP_UP },
	{ "threads_started_meanwhile", ON_HOST | IS_MINOR, NO_METRIC, false,
	  "Threads that started just as CPU sampling did, and may have no CPU samples",
	  "Start the program with gpusample record -- COMMAND." },
	{ "untimed_launches", ON_TIMES, METRIC_LAUNCHES, true,
	  "Launches for which CUPTI gave no time",
	  "A few come from the first and last moments. To keep them all, end the recording before the program." },
	{ "unlogged_launches", ON_ALL_DATA | IN_STACKS, METRIC_LAUNCHES, true,
	  "Launches without a stack, because the recorder fell behind", KEEP_UP },
	{ "lost_stacks", ON_ALL_DATA | IN_STACKS, NO_METRIC, false, "Host stacks lost",
	  "Use a lower --overhead. " KEEP_UP, true },
	{ "truncated_stacks", ON_ALL_DATA | IN_STACKS, NO_METRIC, false,
	  "Host stacks that end early, under [truncated]",
	  "A stack ends at 512 KiB, at code without .eh_frame, and at a library that was unloaded at once.",
	  true },
	{ "stacks_without_python", ON_ALL_DATA | IN_STACKS, NO_METRIC, false,
	  "Host stacks that pass through Python and lack its frames",
	  "A few come from threads that start or end, and from a Python that was loaded during the recording.",
	  true },
	{ "stacks_without_modules", ON_ALL_DATA | IN_STACKS | IS_MINOR, NO_METRIC, false,
	  "Host stacks that lack a PyTorch module or its path, because the model was freed or changed before it could be read",
	  "Modules are read some 20 ms after their call. The totals of kernels are not affected.",
	  true },
	{ "graph_kernels_without_capture", ON_SAMPLES | ON_TRACING | IN_STACKS | IS_MINOR,
	  NO_METRIC, false,
	  "Graph kernels that stand directly under the graph's launch, because their capture was not seen (it came before the attach, or the graph was built or updated by hand)",
	  "To see the stacks of a capture, record from the start with gpusample record -- COMMAND." },
	{ "blurred_launches", ON_SAMPLES | ON_TRACING, NO_METRIC, false,
	  "Launches at the edge of a range where sampling could not be switched in time, so that samples or times near it are missing or misplaced",
	  "Synchronise the device before the range begins and ends, and keep other threads out of CUDA then." },
	{ "unnamed_ranges", ON_ALL_DATA | IN_STACKS, NO_METRIC, false,
	  "Stacks that show an NVTX range as [other ranges], because there were too many different names",
	  "Leave step numbers and other changing values out of the names of ranges." },
	{ "lost_cubins", ON_SAMPLES | IN_LINES, NO_METRIC, false,
	  "Cubins that could not be copied out of the target", KEEP_UP },
	{ "lost_messages", ON_ALL_DATA, NO_METRIC, false,
	  "Messages lost from the target, which may leave kernels unnamed", KEEP_UP },
	{ "untimed_kernels", ON_TIMES, NO_METRIC, false,
	  "Kernels that were never timed, and are missing from all shares of time",
	  "gpusample stats shows them with '-'. Record for longer, with --kernel-times on. Kernels that the GPU starts itself may never be timed." },
	{ DROPPED_WARNINGS, ON_ALL_DATA, NO_METRIC, false,
	  "Further warnings, for which the recording had no room",
	  "Record with GPUSAMPLE_LOG=debug, whose log holds them all." },
};

static struct error *count_untimed_kernels(struct profile *profile)
{
	table_each(struct kernel, kernel, &profile->kernels) {
		/* One that began before the attach has samples alone. */
		bool has_run =
			kernel->totals[METRIC_LAUNCHES] ||
			kernel->totals[METRIC_SAMPLES] > profile->totals[METRIC_SAMPLES] / 100;
		if (profile->totals[METRIC_TIME] && has_run && kernel_is_untimed(kernel))
			TRY(profile_count(profile, "untimed_kernels", 1));
	}
	return NULL;
}

static bool is_unattributed(const struct path *stack)
{
	return stack->depth == 1 && strcmp(stack->frames[0]->name, "[unattributed]") == 0;
}

/* Where no stack at all has time, none were asked for or another warning gives the reason. */
static struct error *explain_unattributed_time(struct profile *profile)
{
	uint64_t time = 0, whole = profile->totals[METRIC_TIME];
	table_each(struct kernel, kernel, &profile->kernels) {
		table_each(struct share, share, &kernel->shares)
			time += is_unattributed(share->stack) ? share->amounts[METRIC_TIME].value
							      : 0;
	}
	if (time == whole || 100 * (double)time < NOTABLE_PERCENT * (double)whole)
		return NULL;
	char message[128];
	snprintf(message, sizeof(message),
		 "GPU time under [unattributed], which its call sites lack: %.1f%%.",
		 100 * (double)time / (double)whole);
	return profile_warn_on(
		profile, ON_TIMES | IN_STACKS, message,
		"A few long launches can miss the draw among many short ones of the same kernel and a like grid. "
		"Record for longer, with a higher --overhead, or briefly with --stacks all.");
}

static struct error *explain_times(struct profile *profile)
{
	static const struct {
		const char *counter, *what, *remedy;
		double least_share; /* of the GPU time */
	} times[] = {
		{ UNSEEN_GPU_TIME,
		  "at the starts of ranges, the GPU may have been running earlier work. That time counts as busy",
		  "Synchronise the device before the range begins." },
		{ GRAPH_GAP_TIME,
		  "in the middle of graphs, no kernel was recorded: the GPU ran a conditional node, or waited for an event or a host node. That time counts as busy, and is in no kernel's time",
		  SEE_SAMPLES, 0.01 },
		{ UNRECORDED_GPU_TIME,
		  "or more, kernels ran that gave PC samples and no record; the GPU may have started them itself. That much counts as busy, and is in no kernel's time; the idle time may still be too high",
		  SEE_SAMPLES },
		{ STOPPED_TIME,
		  "in all, a process was stopped, as by Ctrl-Z, a debugger or a frozen cgroup. That time counts neither as busy nor as idle",
		  "Other processes that waited for it meanwhile seem slower than they are." },
	};
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		uint64_t ns = profile_counter(profile, times[i].counter);
		if (ns < NOTABLE_NS ||
		    (double)ns < times[i].least_share * (double)profile->totals[METRIC_TIME])
			continue;
		char message[320];
		snprintf(message, sizeof(message), "For %s %s.", text_duration((double)ns).text,
			 times[i].what);
		TRY(profile_warn_on(profile, ON_TIMES, message, times[i].remedy));
	}
	return NULL;
}

static struct error *explain_partial_times(struct profile *profile)
{
	if (profile->time_scaled)
		TRY(profile_warn_on(
			profile, ON_TRACING,
			"Kernels were timed in windows, and those stand for the launches between. Times and the busy share are estimates, and the kernels of graphs are counted only within the windows.",
			"To time every kernel, raise --kernel-times-limit or use --kernel-times on, with CUPTI 12.9 or later."));
	if (!profile->untimed_launches)
		return NULL;
	char message[256];
	snprintf(
		message, sizeof(message),
		"Launches that are untimed, because kernel times end before the recording does: %s%s. Times, their shares and the busy share hold only for the stretch before.",
		text_count(profile->untimed_launches).text,
		profile->is_filtered ? ", before filtering by kernel or frame" : "");
	return profile_warn_on(profile, ON_TRACING, message,
			       "The metrics samples and launches cover the whole recording.");
}

static uint64_t whole_of_loss(const struct profile *profile, size_t loss, uint64_t count)
{
	if (losses[loss].metric != NO_METRIC)
		return profile->totals[losses[loss].metric] +
		       (losses[loss].within_total ? 0 : count);
	return losses[loss].is_of_stacks ? profile_counter(profile, "sampled_launches") : 0;
}

struct error *losses_explain(struct profile *profile)
{
	char message[256];
	TRY(explain_partial_times(profile));
	TRY(count_untimed_kernels(profile));
	TRY(explain_unattributed_time(profile));
	TRY(explain_times(profile));
	TRY(missing_samples_explain(profile));
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		uint64_t count = profile_counter(profile, losses[i].counter);
		if (!count)
			continue;
		char share[32] = "";
		enum bearing bearing = losses[i].bearing;
		/* Against filtered totals, this is an upper bound. It is 100 without a total. */
		double percent =
			100 * (double)count / (double)MAX(whole_of_loss(profile, i, count), count);
		bearing |= percent < MINOR_PERCENT ? IS_MINOR : 0;
		if (profile->is_filtered)
			snprintf(share, sizeof(share), ", before filtering");
		else if (losses[i].metric != NO_METRIC || losses[i].is_of_stacks)
			snprintf(share, sizeof(share),
				 percent < 0.1 ? " (under 0.1%%)" : " (%.1f%%)", percent);
		snprintf(message, sizeof(message), "%s: %s%s.", losses[i].what,
			 text_count(count).text, share);
		TRY(profile_warn_on(profile, bearing, message, losses[i].remedy));
	}
	/* A recording may well have none of the later metrics: a rank need not copy or wait. */
	for (enum metric metric = 0; metric <= METRIC_LAUNCHES; metric++) {
		size_t count = profile->recordings_with[metric];
		if (!count || count == profile->recordings)
			continue;
		snprintf(
			message, sizeof(message),
			"Only %zu of the %zu recordings hold the metric %s; its shares leave the others out.",
			count, profile->recordings, metric_names[metric]);
		TRY(profile_warn(profile, message,
				 "Sum recordings that were made with the same options."));
	}
	return NULL;
}
