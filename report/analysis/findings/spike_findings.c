#include "report/analysis/findings/spike_findings.h"

#include <math.h>

#include "report/stretches/spikes.h"

enum {
	MOST_CAUSES = 2
};

/* Of one function, or of one kernel. */
static bool are_alike(const struct spike *one, const struct spike *other)
{
	if (one->python_stall || other->python_stall)
		return one->python_stall == other->python_stall;
	if (one->stretch->kernel || other->stretch->kernel)
		return one->stretch->kernel == other->stretch->kernel;
	return one->site && other->site ? one->site->name == other->site->name
					: one->site == other->site;
}

static struct error *add_cause(struct findings *findings, const struct spikes *spikes,
			       const struct spike *worst)
{
	const struct run *run = findings->run;
	const struct kept_stretch *stretch = worst->stretch;
	size_t count = 0;
	double ns = 0;
	vec_each(spike, &spikes->rows) {
		if (!are_alike(spike, worst))
			continue;
		count++;
		if (spike->stretch->process == stretch->process)
			ns += (double)spike->stretch->duration_ns;
	}
	char amount[96];
	struct short_text longest = text_duration((double)stretch->duration_ns);
	if (count > 1)
		snprintf(amount, sizeof(amount), "%zu spikes took up to %s.", count, longest.text);
	else
		snprintf(amount, sizeof(amount), "A spike took %s.", longest.text);
	const struct filter *filter = &run->filter;
	uint64_t end = run->recordings.items[stretch->recording].duration_ns;
	double recorded_ns = filter->has_time
				     ? (double)MIN(end, filter->to_ns) - (double)filter->from_ns
				     : (double)end;
	double share = fmin(ns / fmax(recorded_ns, 1), 1);
	return findings_insert(
		findings,
		(struct finding){
			.kind = worst->python_stall == CAUSE_GIL	  ? FINDING_GIL
				: worst->python_stall == CAUSE_COLLECTION ? FINDING_GC
									  : FINDING_SPIKE,
			.ns = share * findings->step.mean.ns,
			.text = arena_format(&findings->texts, "%s %s", amount, worst->cause),
			.remedy = remedy_for(worst->python_stall),
			.site = worst->site,
			.spike = stretch,
			.metric = stretch->kernel ? METRIC_TIME : METRIC_IDLE,
			.share = share,
			.command = arena_format(&findings->texts, "gpusample spikes%s%s%s",
						filter->options ? " " : "", filter->options ?: "",
						run->shell_words) });
}

struct error *find_spikes(struct findings *findings)
{
	CLEANUP(spikes_deinit) struct spikes spikes;
	TRY(spikes_find(&findings->run->stretches, &findings->run->profile, &spikes));
	size_t causes = 0;
	vec_each(spike, &spikes.rows) {
		const struct spike *worst = spikes.rows.items;
		while (!are_alike(worst, spike))
			worst++;
		if (worst == spike && causes++ < MOST_CAUSES)
			TRY(add_cause(findings, &spikes, spike));
	}
	return NULL;
}
