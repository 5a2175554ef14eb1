#include "report/stretches/spikes.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/communication.h"
#include "base/text.h"
#include "report/stretches/spike_gil.h"
#include "symbolize/join/kernel_parts.h"
#include "symbolize/join/own_code.h"

/* Of a kernel's launches with a stack, for their caller to be named without a doubt. */
#define NEARLY_ALL 0.99
/* A thread with less of a CPU than this is said to have shared one. */
#define WHOLE_CPU 0.8

enum {
	MOST_CALLERS = 3
};

struct teller {
	struct arena *texts;
	struct short_names names;
};

static bool saves_checkpoint(const struct frame *frame)
{
	/* Not torch.utils.checkpoint, which recomputes activations. */
	static const char *const functions[] = { "*save*checkpoint*", "*checkpoint*save*",
						 "*write*checkpoint*", "*save*ckpt*",
						 "save_pretrained" };
	static const char *const files[] = { "*/torch/distributed/checkpoint/*",
					     "*/orbax/checkpoint/*" };
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (fnmatch(functions[i], frame->short_name, FNM_CASEFOLD) == 0)
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (fnmatch(files[i], frame->file, 0) == 0)
			return strstr(frame->name, "save");
	}
	return (strcmp(frame->name, "save") == 0 &&
		ends_with(frame->file, "/torch/serialization.py")) ||
	       (strcmp(frame->short_name, "checkpoint") == 0 && frame->owner == OWNER_USER);
}

static bool is_in_checkpoint(const struct path *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		if (saves_checkpoint(stack->frames[i]))
			return true;
	}
	return false;
}

/* NULL for a stack without code. */
static const struct frame *site_of(const struct path *stack)
{
	const struct frame *site = stack && stack->depth ? path_caller(stack) : NULL;
	return site && site->kind != FRAME_MARKER && !frame_is_label(site) ? site : NULL;
}

static const char *site_words(struct teller *teller, const struct frame *site)
{
	return site->line ? arena_format(teller->texts, "%.100s (%.80s:%" PRIu32 ")",
					 site->short_name, path_base(site->file), site->line)
			  : arena_format(teller->texts, "%.100s", site->short_name);
}

static const char *thread_words(struct teller *teller, const struct lane *lane)
{
	const struct stretch_process *process = lane->process;
	const char *who = *process->rank && process->has_gpu
				  ? arena_format(teller->texts, "rank %.20s", process->rank)
				  : arena_format(teller->texts, "process %" PRId64, process->pid);
	if (!who || !*lane->name)
		return who;
	return arena_format(teller->texts, "%s (%.40s)", who, lane->name);
}

/* Few launches get a stack, so the kernel's other launches may have to stand in. */
static const struct frame *usual_caller(const struct kernel *kernel, bool *is_sure_ret)
{
	const struct frame *best = NULL;
	uint64_t most = 0, all = 0, with_best = 0;
	table_each(struct share, share, &kernel->shares) {
		uint64_t launches = share->amounts[METRIC_LAUNCHES].value;
		if (site_of(share->stack) && launches > most) {
			most = launches;
			best = site_of(share->stack);
		}
	}
	table_each(struct share, share, &kernel->shares) {
		const struct frame *site = site_of(share->stack);
		all += site ? share->amounts[METRIC_LAUNCHES].value : 0;
		with_best += site == best ? share->amounts[METRIC_LAUNCHES].value : 0;
	}
	*is_sure_ret = (double)with_best >= NEARLY_ALL * (double)all;
	return best;
}

static const char *tell_of_kernel(struct teller *teller, struct spike *spike)
{
	const struct kept_stretch *stretch = spike->stretch;
	struct fitted_name name = short_name(&teller->names, stretch->kernel->name, NAME_IN_PROSE);
	const char *relation = "It was launched by";
	spike->site = site_of(stretch->stack);
	if (!stretch->is_timed) {
		relation = "The host waited in";
	} else if (!spike->site) {
		bool is_sure;
		spike->site = usual_caller(stretch->kernel, &is_sure);
		relation =
			is_sure ? "Its other launches come from" : "Most of its launches come from";
	}
	const char *site = spike->site ? site_words(teller, spike->site) : "";
	const char *caller =
		site && *site ? arena_format(teller->texts, " %s %s.", relation, site) : site;
	if (!caller)
		return NULL;
	if (!stretch->is_timed)
		return arena_format(teller->texts,
				    "The GPU was slow to finish untimed work that ended with %s.%s",
				    name.text, caller);
	if (!stretch->usual_ns)
		return arena_format(teller->texts, "The rare kernel %s ran.%s", name.text, caller);
	return arena_format(teller->texts, "The kernel %s ran, which usually takes %s.%s%s",
			    name.text, text_duration((double)stretch->usual_ns).text,
			    kernel_is_communication(stretch->kernel->symbol)
				    ? " It waits for other ranks."
				    : "",
			    caller);
}

/* What the stack shows beyond its caller: a label such as [garbage collection], or the last call.
 */
static const char *detail_of(const struct spike *spike, const struct path *stack)
{
	for (size_t i = stack->depth; i-- && stack->frames[i] != spike->site;) {
		if (stack->frames[i]->kind == FRAME_MARKER)
			return stack->frames[i]->name;
	}
	const struct frame *last = stack->frames[stack->depth - 1];
	return last != spike->site && spike->stretch->state == HOST_BLOCKED ? last->short_name : "";
}

/* The site may be a small helper, so the nearest functions of its owner above it are named too. */
static const char *callers_of(struct teller *teller, const struct path *stack)
{
	size_t index = path_caller_index(stack), named = 0;
	const struct frame *site = stack->frames[index];
	const char *chain = "";
	while (index-- && chain && named < MOST_CALLERS) {
		const struct frame *frame = stack->frames[index];
		if (frame->kind == site->kind && frame->owner == site->owner && frame->line &&
		    frame->name != site->name && strcmp(frame->name, "<module>") != 0 &&
		    strcmp(frame->name, "main") != 0)
			chain = arena_format(teller->texts, "%.60s%s%s", frame->short_name,
					     named++ ? " > " : "", chain);
	}
	return chain && named ? arena_format(teller->texts, ", under %s", chain) : chain;
}

static const char *tell_of_gap(struct teller *teller, struct spike *spike,
			       const struct spike_thread *thread)
{
	static const char *const verbs[HOST_STATES] = {
		[HOST_RUNNING] = "ran",	    [HOST_PREEMPTED] = "waited for a CPU",
		[HOST_BLOCKED] = "blocked", [HOST_SLEEPING] = "slept",
		[HOST_AWAITING] = "waited", [HOST_STOPPED] = "was stopped",
	};
	const struct kept_stretch *stretch = spike->stretch;
	if (spike->verdict == SPIKE_UNSEEN)
		return "The threads were not seen, so it may have been a wait for requests.";
	spike->site = spike->verdict == SPIKE_NO_CPU ? NULL : site_of(&thread->stack);
	const char *who = thread_words(teller, stretch->thread),
		   *site = spike->site ? site_words(teller, spike->site) : "",
		   *detail = spike->site	   ? detail_of(spike, &thread->stack)
			     : spike->python_stall ? ACTIVITY_COLLECTING
						   : "";
	const char *callers = spike->site ? callers_of(teller, &thread->stack) : "";
	if (!who || !site || !callers)
		return NULL;
	if (spike->verdict == SPIKE_GPU_WAIT)
		return arena_format(
			teller->texts,
			"The GPU ran no recorded work while %s waited for it%s%s. It may have served another process, or the host woke the thread late.",
			who, *site ? " in " : "", site);
	char cpu[96] = "", period[64] = "";
	if (stretch->state == HOST_RUNNING &&
	    (double)thread->cpu_ns < WHOLE_CPU * (double)thread->ready_ns)
		snprintf(cpu, sizeof(cpu), " It had a CPU for only about %s of that.",
			 text_duration((double)thread->cpu_ns).text);
	if (stretch->period_ns)
		snprintf(period, sizeof(period), " It recurs every %s.",
			 text_duration((double)stretch->period_ns).text);
	return arena_format(teller->texts, "%s while %s %s%s%s%s%s%.80s.%s%s",
			    stretch->is_timed ? "The GPU was idle" : "Nothing was launched", who,
			    verbs[stretch->state], *site ? " in " : "", site, callers,
			    *detail ? ", inside " : "", detail, cpu, period);
}

/* The culprit's own stack serves where the waiter's does not say who held the GIL. */
static const char *tell_of_gil(struct teller *teller, struct spike *spike,
			       const struct spike_thread *waiter,
			       const struct spike_thread *culprit)
{
	const char *holder = gil_holder_name(&waiter->stack),
		   *who = thread_words(teller, waiter->lane);
	const struct path *stack = holder ? &waiter->stack : &culprit->stack;
	if (!holder && spike->stretch->thread != waiter->lane)
		holder = spike->stretch->thread->name;
	spike->site = holder ? site_of(stack) : NULL;
	bool collects = host_cause_of(&waiter->stack) == CAUSE_COLLECTION ||
			host_cause_of(&culprit->stack) == CAUSE_COLLECTION;
	spike->python_stall = collects ? CAUSE_COLLECTION : CAUSE_GIL;
	const char *site = spike->site ? site_words(teller, spike->site) : "";
	const char *held =
		holder && site ? arena_format(teller->texts, ", which the thread %.40s held%s%s",
					      holder, *site ? " in " : "", site)
			       : site;
	return who && held
		       ? arena_format(teller->texts, "%s while %s was " ACTIVITY_GIL "%s%s.",
				      spike->stretch->is_timed ? "The GPU was idle"
							       : "Nothing was launched",
				      who, held, collects ? ", inside " ACTIVITY_COLLECTING : "")
		       : NULL;
}

/* False for a wait for input, unless its frames show that the input was no request. */
static bool judge_gap(struct spike *spike, const struct spike_thread *thread)
{
	enum host_state state = spike->stretch->thread ? spike->stretch->state : HOST_UNKNOWN;
	spike->verdict = state == HOST_UNKNOWN		    ? SPIKE_UNSEEN
			 : state == HOST_PREEMPTED	    ? SPIKE_NO_CPU
			 : is_in_checkpoint(&thread->stack) ? SPIKE_CHECKPOINT
							    : SPIKE_OF_JOB;
	if (spike->verdict == SPIKE_OF_JOB && host_cause_of(&thread->stack) == CAUSE_SYNCHRONISE) {
		spike->verdict = SPIKE_GPU_WAIT;
		return true;
	}
	return state != HOST_AWAITING || spike->verdict == SPIKE_CHECKPOINT ||
	       host_cause_of(&thread->stack) >= CAUSE_ALLOCATION;
}

static struct error *explain(struct teller *teller, struct spike *spike)
{
	const struct kept_stretch *stretch = spike->stretch;
	TRY(spike_threads_find(stretch, &spike->threads));
	struct spike_thread own = { 0 };
	if (spike->threads.count && spike->threads.items[0].lane == stretch->thread)
		own = spike->threads.items[0];
	const struct spike_thread *waiter = spike_gil_waiter(stretch, &spike->threads);
	if (stretch->kind == STRETCH_GAP && host_cause_of(&own.stack) == CAUSE_COLLECTION)
		spike->python_stall = CAUSE_COLLECTION;
	if (stretch->kind == STRETCH_KERNEL)
		TRY_ALLOC(spike->cause = tell_of_kernel(teller, spike));
	else if (judge_gap(spike, &own))
		TRY_ALLOC(spike->cause = waiter && spike->verdict == SPIKE_OF_JOB
						 ? tell_of_gil(teller, spike, waiter, &own)
						 : tell_of_gap(teller, spike, &own));
	return NULL;
}

static int by_duration(const void *a, const void *b)
{
	const struct kept_stretch *left = ((const struct spike *)a)->stretch,
				  *right = ((const struct spike *)b)->stretch;
	return COMPARE(right->duration_ns, left->duration_ns) ?: COMPARE(left, right);
}

static bool is_collective(const struct kept_stretch *stretch)
{
	return stretch->kind == STRETCH_KERNEL && kernel_is_communication(stretch->kernel->symbol);
}

/* Whether `effect` is only how another GPU felt `cause`. */
static bool follows_from(const struct kept_stretch *effect, const struct kept_stretch *cause)
{
	uint64_t effect_at = effect->wall_start_ns + effect->at_ns,
		 cause_at = cause->wall_start_ns + cause->at_ns;
	uint64_t start = MAX(effect_at, cause_at),
		 end = MIN(effect_at + effect->duration_ns, cause_at + cause->duration_ns);
	if (end <= start + effect->duration_ns / 2 ||
	    (effect->process == cause->process && effect->gpu_uuid == cause->gpu_uuid))
		return false;
	return is_collective(effect) ||
	       (effect->kind == STRETCH_GAP && cause->kind == STRETCH_GAP && effect->thread &&
		effect->thread == cause->thread);
}

/* One stall of one rank holds up all. Collectives come last, so that they find any other cause. */
static void merge_effects(struct spikes *spikes)
{
	for (int pass = 0; pass < 2; pass++) {
		vec_each(cause, &spikes->rows) {
			if (!cause->cause || is_collective(cause->stretch) != pass)
				continue;
			vec_each(effect, &spikes->rows) {
				if (!effect->cause ||
				    !follows_from(effect->stretch, cause->stretch))
					continue;
				cause->other_gpus += 1 + effect->other_gpus;
				effect->cause = NULL;
				vec_free(&effect->threads);
			}
		}
	}
	vec_keep(spike, &spikes->rows, spike->cause);
}

static struct error *add_spike(struct teller *teller, const struct kept_stretch *stretch,
			       struct spikes *spikes)
{
	struct spike spike = { stretch };
	struct error *error = explain(teller, &spike);
	if (!error && spike.cause)
		error = vec_add(spike.verdict ? &spikes->others : &spikes->rows, spike);
	if (error || !spike.cause)
		vec_free(&spike.threads);
	return error;
}

struct error *spikes_find(const struct run_stretches *stretches, const struct profile *profile,
			  struct spikes *ret)
{
	*ret = (struct spikes){ 0 };
	struct teller teller = { &ret->texts };
	struct error *error = kernel_names_init(&teller.names, profile);
	vec_each(stretch, &stretches->list) {
		if (!error && stretch->kind != STRETCH_ORDINARY)
			error = add_spike(&teller, stretch, ret);
	}
	short_names_deinit(&teller.names);
	vec_sort(&ret->rows, by_duration);
	vec_sort(&ret->others, by_duration);
	merge_effects(ret);
	return error;
}

void spikes_deinit(struct spikes *spikes)
{
	vec_each(spike, &spikes->rows)
		vec_free(&spike->threads);
	vec_each(spike, &spikes->others)
		vec_free(&spike->threads);
	vec_free(&spikes->rows);
	vec_free(&spikes->others);
	arena_deinit(&spikes->texts);
}
