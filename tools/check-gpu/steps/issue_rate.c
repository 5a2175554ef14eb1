/* Whether samples tell how often a scheduler issues, and from how many warps. */
#include <jansson.h>
#include <math.h>

#include "base/clock.h"
#include "tools/check-gpu/harness/session.h"
#include "tools/check-gpu/steps/steps.h"

enum {
	/* After which a dependent FFMA can issue, on sm_70 and later. */
	FMA_CYCLES = 4,
	/* In percent. */
	MOST_ISSUE_ERROR = 10,
	MOST_WARPS_ERROR = 15
};

/* Each scheduler has `warps` warps, which run one chain of dependent FFMAs. */
static struct error *measure_chain(const struct session *session, const char *kernel, int warps,
				   bool *is_right)
{
	struct step *step = session->step;
	struct program annotate;
	TRY(program_start(step, &annotate, kernel,
			  WORDS(step->settings->gpusample, "annotate", "--json", "--sass-limit",
				"0", "--kernel", kernel, session->path),
			  SAME_RIGHTS));
	program_ends_within(&annotate, FOREVER);
	if (annotate.status)
		return program_error(step, &annotate);
	double issue, implied, expected = 100.0 * warps / FMA_CYCLES;
	REQUIRE(json_unpack(json_load_file(annotate.output_path, 0, NULL), "{s[{s{sF sF}}]}",
			    "kernels", "limits", "issue_share", &issue, "implied_warps",
			    &implied) == 0,
		"the samples of %s give no issue rate", kernel);
	step_say(
		step,
		"%s should issue in %.0f%% of the cycles: samples give %.0f%%, from %.2f warps a scheduler.",
		kernel, expected,
		step_figure(step, step_format(step, "issue_percent_of_%d", warps), 100 * issue),
		step_figure(step, step_format(step, "implied_warps_of_%d", warps), implied));
	*is_right &= fabs(100 * issue - expected) <= MOST_ISSUE_ERROR &&
		     fabs(percent_of(implied - warps, warps)) <= MOST_WARPS_ERROR;
	return NULL;
}

struct error *ask_issue_rate(struct step *step)
{
	struct session session = { step, "chains" };
	struct evidence evidence;
	bool is_right = true;
	TRY(session_observe(&session, "", &evidence));
	TRY(evidence_require_samples(&evidence));
	TRY(measure_chain(&session, "chain_of_one_warp", 1, &is_right));
	TRY(measure_chain(&session, "chain_of_two_warps", 2, &is_right));
	REQUIRE(is_right,
		"the samples do not follow the issue rate, so kernels' bounds may be wrong");
	return NULL;
}
