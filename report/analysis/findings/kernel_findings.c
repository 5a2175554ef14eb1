#include "report/analysis/findings/kernel_findings.h"

#include <math.h>

enum {
	LONGEST_WORD = 80
};

/* By the start of its name, as far as neither a shell nor a pattern takes that apart. */
static const char *arguments_for(struct findings *findings, const struct kernel *kernel)
{
	int length =
		(int)MIN(strspn(kernel->short_name,
				"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:"),
			 LONGEST_WORD);
	return arena_format(&findings->texts, "annotate%s%.*s", length ? " --kernel " : "", length,
			    kernel->short_name);
}

struct error *find_slow_kernel(struct findings *findings, struct kernel_analysis *analysis,
			       const struct step_shares *shares)
{
	TRY(kernel_analysis_advise(analysis, shares));
	const struct advice *best = NULL;
	vec_each(advice, &analysis->advice.findings) {
		if (advice->open_step_gain > (best ? best->open_step_gain : 0))
			best = advice;
	}
	if (!best)
		return NULL;
	const struct advice_place *place = advice_main_place(best, analysis->kernel);
	struct finding finding = { FINDING_KERNEL,
				   best->open_step_gain * fmax(findings->step.mean.ns, 1),
				   .metric = METRIC_SAMPLES };
	struct phrase cost = cost_phrase(findings, finding.ns);
	if (!findings->step.has_parts)
		snprintf(cost.text, sizeof(cost.text), "%.0f%% of the kernels' time",
			 100 * best->open_step_gain);
	finding.text = arena_format(&findings->texts, "%s in %s%s%.100s: %s could save up to %s.",
				    topic_texts[best->topic].title,
				    kernel_phrase(findings, analysis->kernel->name).text,
				    place ? ", mainly at " : "", place ? place->label : "",
				    best->open_step_gain < best->step_gain ? "overlapping the waits"
									   : "a fix",
				    cost.text);
	finding.site = place ? place->frame : NULL;
	TRY_ALLOC(finding.remedy = arena_string(&findings->texts, best->remedy));
	TRY_ALLOC(finding.arguments = arguments_for(findings, analysis->kernel));
	return findings_add(findings, finding);
}
