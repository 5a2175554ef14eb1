/* Whether the step that gpusample finds is the one that the workload times itself. */
#include <jansson.h>
#include <math.h>

#include "base/clock.h"
#include "tools/check-gpu/harness/session.h"
#include "tools/check-gpu/steps/steps.h"

/* As in the workload's mode "accumulation". */
enum {
	STEPS_IN_ROUND = 40,
	KERNELS_IN_STEP = 11
};

/* In percent. The two are timed over different stretches, between which the clocks may change. */
#define MOST_ERROR 2
#define MOST_DRIFT 10

struct error *ask_step_time(struct step *step)
{
	struct session session = { step, "accumulation" };
	struct evidence evidence;
	double round_s;
	TRY(session_begin(&session, "steps", ""));
	TRY(session_take_turn(&session, MAX(step->settings->span_ns, SECOND), 0, &round_s));
	TRY(session_resume(&session));
	TRY(session_end(&session, &evidence));
	TRY(session_close(&session));

	struct program summary;
	TRY(program_start(step, &summary, "summary",
			  WORDS(step->settings->gpusample, "summary", "--json", session.path),
			  SAME_RIGHTS));
	program_ends_within(&summary, FOREVER);
	double ms, launches, true_ms = 1e3 * round_s / STEPS_IN_ROUND;
	if (summary.status)
		return program_error(step, &summary);
	REQUIRE(json_unpack(json_load_file(summary.output_path, 0, NULL), "{s{sF sF}}", "step",
			    "ms", &ms, "launches", &launches) == 0,
		"it finds no steady step");
	step_say(step, "A step has %.0f kernels and takes %.3f ms, against the workload's %.3f ms.",
		 launches, step_figure(step, "step_ms", ms), step_figure(step, "true_ms", true_ms));
	REQUIRE(fabs(launches - KERNELS_IN_STEP) < 0.5, "that is not the optimizer's step");
	double error = fabs(percent_of(ms - true_ms, true_ms));
	REQUIRE(error <= MOST_DRIFT, "its time is wrong");
	return error <= MOST_ERROR ? NULL
				   : step_give_up(step, VERDICT_UNCLEAR,
						  "The GPU's speed may have changed meanwhile.");
}
