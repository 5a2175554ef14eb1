#include "report/analysis/findings/python_findings.h"

#include <math.h>

static enum finding_kind kind_of(const struct step_caller *caller)
{
	if (caller->cause == CAUSE_COLLECTION)
		return FINDING_GC;
	return caller->cause >= CAUSE_GIL ? FINDING_GIL : FINDING_HOST;
}

/* A stall can strike at any line, so it is one finding however many callers it has. */
static struct error *find_stall(struct findings *findings, step_callers *callers,
				enum finding_kind kind)
{
	struct step_caller most = { 0 };
	double ns = 0;
	vec_each(caller, callers) {
		if (kind_of(caller) != kind)
			continue;
		most = most.site ? most : *caller;
		ns += caller->ns;
	}
	if (!most.site || ns < LEAST_FINDING_SHARE * findings->step.mean.ns)
		return NULL;
	vec_keep(caller, callers, kind_of(caller) != kind);
	/* A native frame here would be the interpreter's own, from a sample without eBPF. */
	bool has_site = kind == FINDING_GIL || most.site->kind == FRAME_PYTHON;
	const char *where = kind == FINDING_GC		     ? ", most of all in "
			    : most.cause == CAUSE_GIL_HOLDER ? ", held most of all by "
							     : ", most of all in ";
	return findings_add(
		findings,
		(struct finding){
			kind, ns,
			arena_format(&findings->texts,
				     "The GPU waits for %s, %.0f%% of the idle time, %s%s%s.",
				     cost_phrase(findings, ns).text,
				     100 * ns / fmax(findings->step.mean.idle_ns, 1),
				     kind == FINDING_GC ? "during Python's garbage collection"
							: "while its thread waits for the GIL",
				     has_site ? where : "",
				     has_site ? site_phrase(most.site).text : ""),
			remedy_for(kind == FINDING_GC ? CAUSE_COLLECTION : CAUSE_GIL_HOLDER),
			"stats --metric idle --by caller", .site = has_site ? most.site : NULL,
			.metric = METRIC_IDLE });
}

struct error *find_python_stalls(struct findings *findings, step_callers *callers)
{
	TRY(find_stall(findings, callers, FINDING_GIL));
	return find_stall(findings, callers, FINDING_GC);
}
