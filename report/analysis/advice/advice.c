#include "report/analysis/advice/advice.h"

#include <inttypes.h>
#include <math.h>

#include "base/communication.h"
#include "report/analysis/advice/remedies.h"
#include "symbolize/join/device_code.h"

/* Of the kernel's time. What could gain less is not worth a change. */
#define LEAST_GAIN 0.03

struct topic_sum {
	struct advice advice;
	struct evidence evidence;
	uint64_t selected; /* of instructions that a fix would remove */
};

struct adviser {
	struct advice_list *list;
	const struct advice_sources *sources;
	const struct limits *limits;
	struct topic_sum sums[TOPIC_COUNT];
	struct places places;
};

static void adviser_deinit(struct adviser *adviser)
{
	places_deinit(&adviser->places);
}

static enum topic topic_at(const struct site *site, const char *stall, bool divides)
{
	/* What the instruction is says nothing about a wait whose cause was not found. */
	if (site->is_untraced && ends_with(stall, "_scoreboard"))
		return topic_of_stall(stall, UNIT_UNKNOWN);
	enum topic topic = topic_of_stall(stall, site->unit);
	return divides && topic != TOPIC_MEMORY_LATENCY && topic != TOPIC_CONSTANTS &&
			       topic != TOPIC_BARRIER
		       ? TOPIC_DIVISION
		       : topic;
}

static struct error *add_site(struct adviser *adviser, const struct site *site)
{
	const struct instruction *at = &site->waited;
	enum topic of_routine = topic_of_routine(at->path->frames[at->path->depth - 1]->name);
	enum division_kind division = DIVISION_NONE;
	if (at->code)
		TRY(device_code_divides(at->code, at->owner, at->offset, &division));
	uint64_t facts = facts_of_site(site, division);
	struct site_part parts[TOPIC_COUNT] = { 0 };
	vec_each(count, &site->caused) {
		const char *stall = table_key(
			table_at(&adviser->sources->blame->profile->stalls, count->stall));
		enum topic topic =
			of_routine != TOPIC_NONE ? of_routine : topic_at(site, stall, division);
		if (topic == TOPIC_NONE)
			continue;
		struct topic_sum *sum = &adviser->sums[topic];
		parts[topic].samples += count->samples;
		parts[topic].has_waits |= count->samples && blame_traces(stall);
		sum->advice.samples += count->samples;
		sum->advice.not_issued += MIN(count->not_issued, count->samples);
		sum->advice.estimated |= at->estimated || (site->has_unlike_rival &&
							   ends_with(stall, "_scoreboard"));
		sum->selected += strcmp(stall, "selected") == 0 ? count->samples : 0;
		evidence_add(&sum->evidence, facts, stall, count->samples);
	}
	for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
		if (parts[topic].samples)
			TRY(places_add(&adviser->places, topic, site, parts[topic]));
	}
	return NULL;
}

double speedup_of(double gain)
{
	return gain < 0.9999 ? 1 / (1 - gain) : 0;
}

/* Idle SMs give no samples, so a small grid counts by its time where that is known. */
static double share_of(const struct adviser *adviser, const struct advice *advice)
{
	double share = (double)advice->samples / (double)adviser->limits->samples;
	return advice->topic == TOPIC_SMALL_GRID
		       ? fmax(share, adviser->limits->small_grids.time_share)
		       : share;
}

static bool knows_hidden_waits(const struct limits *limits)
{
	return limits->has_issue_share && !limits->is_inconsistent;
}

/*
 * In each cycle a scheduler either issues or does not. A fix can win the cycles without an issue
 * whose sample is the finding's, and those that issue instructions which it removes.
 */
static double gain_of(const struct adviser *adviser, const struct topic_sum *sum)
{
	const struct limits *limits = adviser->limits;
	const struct small_grids *grids = &limits->small_grids;
	double share = share_of(adviser, &sum->advice);
	if (sum->advice.topic == TOPIC_SMALL_GRID)
		return share * (1 - (double)grids->blocks / (double)grids->sm_count);
	if (!limits->has_issue_share)
		return share;
	/* At worst, every sample of a stalled warp was an idle cycle. */
	if (limits->is_inconsistent)
		return fmin(share,
			    ((double)sum->advice.not_issued / (double)MAX(limits->not_issued, 1) *
				     (double)(limits->samples - limits->ready) +
			     (double)sum->selected) /
				    (double)limits->samples);
	return (double)sum->advice.not_issued / (double)limits->samples +
	       limits->issue_share * (double)sum->selected / (double)MAX(limits->selected, 1);
}

static bool is_about_memory(const struct advice *advice)
{
	return advice->topic == TOPIC_MEMORY_LATENCY || advice->topic == TOPIC_MEMORY_THROTTLE;
}

/* GPA's bound for hiding latency (arXiv 2009.04061): only work that is there can fill a wait. */
static double open_gain_of(const struct adviser *adviser, const struct advice *advice)
{
	const struct limits *limits = adviser->limits;
	if (!is_about_memory(advice))
		return advice->gain;
	return fmin(advice->gain,
		    knows_hidden_waits(limits) ? limits->issue_share : 1 - advice->gain);
}

static struct short_text speedup_text(double gain, bool estimated)
{
	struct short_text text = { "any speed-up" };
	double speedup = speedup_of(gain);
	/* Rounded up, so that it stays a bound. */
	int digits = speedup < 2 ? 2 : speedup < 10 ? 1 : 0;
	if (speedup > 0)
		snprintf(text.text, sizeof(text.text), "%s%.*fx", estimated ? "~" : "", digits,
			 ceil(speedup * pow(10, digits) - 1e-6) / pow(10, digits));
	return text;
}

static const char *bound_of(const struct adviser *adviser, const struct advice *advice)
{
	struct arena *arena = &adviser->list->arena;
	const char *whole = adviser->sources->shares->whole;
	bool is_of_kernels = strcmp(whole, "kernels") == 0, estimated = advice->estimated;
	const char *text = arena_format(arena, "%s%s for the kernel",
					speedup_of(advice->gain) > 0 ? "at most " : "",
					speedup_text(advice->gain, estimated).text);
	if (!text || (is_of_kernels && advice->step_gain == advice->gain))
		return text;
	return arena_format(arena, "%s, %s for %s %s", text,
			    speedup_text(advice->step_gain, estimated).text,
			    is_of_kernels ? "all" : "the", whole);
}

static const char *meaning_of_grids(struct arena *arena, const struct small_grids *grids)
{
	char time[64] = "";
	if (grids->time_share > 0)
		snprintf(time, sizeof(time), " Such launches take %.0f%% of the kernel's time.",
			 100 * grids->time_share);
	return arena_format(arena, "It is launched with %s%s block%s on a GPU with %s SMs.%s %s",
			    grids->is_pool ? "up to " : "", text_count(grids->blocks).text,
			    grids->blocks == 1 ? "" : "s", text_count(grids->sm_count).text, time,
			    topic_texts[TOPIC_SMALL_GRID].meaning);
}

static const char *meaning_of(const struct adviser *adviser, const struct advice *advice,
			      const struct kernel_loop *main_loop)
{
	struct arena *arena = &adviser->list->arena;
	if (advice->topic == TOPIC_SMALL_GRID)
		return meaning_of_grids(arena, &adviser->limits->small_grids);
	char unhidden[80] = "", detail[160] = "", loop[80] = "";
	if (knows_hidden_waits(adviser->limits) && advice->topic != TOPIC_DIVISION &&
	    advice->topic != TOPIC_MATH_ROUTINES)
		snprintf(unhidden, sizeof(unhidden),
			 " In %.0f%% of these samples no other warp issued either.",
			 100 * (double)advice->not_issued / (double)advice->samples);
	uint32_t registers = adviser->sources->blame->kernel->registers;
	double open_gain = open_gain_of(adviser, advice);
	if (advice->topic == TOPIC_SPILLS && registers)
		snprintf(detail, sizeof(detail), " The kernel has %" PRIu32 " registers.",
			 registers);
	else if (open_gain < advice->gain && !language_is_closed(adviser->list->language) &&
		 knows_hidden_waits(adviser->limits))
		snprintf(
			detail, sizeof(detail),
			" Overlapping these waits with the kernel's other work gives at most %s; more takes less traffic or more warps.",
			speedup_text(open_gain, advice->estimated).text);
	if (facts_of_loop(main_loop) & (FACT(SHORT_LOOP) | FACT(LONG_LOOP)))
		snprintf(loop, sizeof(loop), " The largest part is in a loop of %s instruction%s.",
			 text_count(main_loop->length).text, main_loop->length == 1 ? "" : "s");
	return arena_format(arena, "%s%s%s%s", topic_texts[advice->topic].meaning, unhidden, detail,
			    loop);
}

static struct error *add_finding(struct adviser *adviser, struct topic_sum *sum,
				 uint64_t kernel_facts)
{
	const struct advice_sources *sources = adviser->sources;
	struct arena *arena = &adviser->list->arena;
	struct advice *advice = &sum->advice;
	double of_step = sources->shares->of_kernel[table_index(sources->blame->kernel)];
	advice->gain = fmin(gain_of(adviser, sum), 1);
	advice->step_gain = advice->gain * of_step;
	advice->is_hidden = advice->gain < LEAST_GAIN;
	TRY(places_choose(&adviser->places, sources->loops, advice->topic, arena, advice->places,
			  &advice->place_count));
	const struct kernel_loop *loop;
	TRY(places_main_loop(&adviser->places, sources->loops, advice->topic, &loop));
	uint64_t facts = kernel_facts | evidence_facts(&sum->evidence) | facts_of_loop(loop);
	TRY_ALLOC(advice->bound = bound_of(adviser, advice));
	TRY_ALLOC(advice->meaning = meaning_of(adviser, advice, loop));
	TRY_ALLOC(advice->remedy = advice->is_hidden ? "" : remedy_of(arena, advice->topic, facts));
	/* A library's caller cannot move its loads, and one side of a pipeline always waits. */
	bool is_open = *advice->remedy && advice->topic != TOPIC_ASYNC_BARRIER &&
		       !(is_about_memory(advice) && language_is_closed(adviser->list->language));
	advice->open_step_gain = is_open ? open_gain_of(adviser, advice) * of_step : 0;
	return vec_add(&adviser->list->findings, *advice);
}

static int by_gain(const void *a, const void *b)
{
	const struct advice *left = a, *right = b;
	return COMPARE(right->gain, left->gain) ?: COMPARE(right->samples, left->samples)
						?: COMPARE(left->topic, right->topic);
}

static struct error *find(struct advice_list *list, const struct advice_sources *sources)
{
	CLEANUP(adviser_deinit) struct adviser adviser = { list, sources, sources->limits };
	table_each(struct site, site, &sources->blame->sites) {
		if (site->blamed)
			TRY(add_site(&adviser, site));
	}
	TRY(places_finish(&adviser.places));
	const struct small_grids *grids = &sources->limits->small_grids;
	adviser.sums[TOPIC_SMALL_GRID].advice =
		(struct advice){ .samples = grids->samples, .estimated = grids->estimated };
	uint64_t facts = facts_of_kernel(sources->blame, sources->limits, list->language);
	for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
		struct topic_sum *sum = &adviser.sums[topic];
		sum->advice.topic = topic;
		if (100 * share_of(&adviser, &sum->advice) >= ADVICE_LEAST_PERCENT)
			TRY(add_finding(&adviser, sum, facts));
	}
	vec_sort(&list->findings, by_gain);
	if (!sources->limits->has_issue_share)
		list->caveat =
			"The samples do not tell which waits other warps hide, so these bounds count every wait in full.";
	else if (sources->limits->is_inconsistent)
		list->caveat =
			"The samples disagree on how often no warp issued, so these bounds take the worst case.";
	return NULL;
}

struct error *advice_init(struct advice_list *list, const struct advice_sources *sources)
{
	*list = (struct advice_list){ .language = language_of(sources->blame) };
	const struct kernel *kernel = sources->blame->kernel;
	uint64_t samples = kernel->totals[METRIC_SAMPLES];
	if (kernel_is_communication(kernel->symbol)) {
		list->note =
			"No advice for a communication kernel: it mostly waits for other ranks. gpusample stats --by rank shows which is late.";
	} else if (samples < LIMITS_LEAST_SAMPLES) {
		TRY_ALLOC(
			list->note = arena_format(
				&list->arena,
				"Too few samples for advice: %" PRIu64
				", and it takes %d. Run the kernel %" PRIu64
				" times as often, or record for longer or with a shorter --pc-interval.",
				samples, LIMITS_LEAST_SAMPLES,
				(LIMITS_LEAST_SAMPLES - 1) / MAX(samples, 1) + 1));
	} else {
		TRY(find(list, sources));
		if (!list->findings.count)
			TRY_ALLOC(
				list->note = arena_format(
					&list->arena,
					"No advice: no cause of stalls reaches %d%% of the samples.",
					ADVICE_LEAST_PERCENT));
	}
	return NULL;
}

void advice_deinit(struct advice_list *list)
{
	vec_free(&list->findings);
	arena_deinit(&list->arena);
}

const struct advice_place *advice_main_place(const struct advice *advice,
					     const struct kernel *kernel)
{
	const struct advice_place *place = advice->places;
	return advice->place_count && place->samples >= advice->samples / 5 &&
			       strcmp(place->label, kernel->short_name) != 0
		       ? place
		       : NULL;
}
