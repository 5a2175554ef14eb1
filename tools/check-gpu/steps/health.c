/* Whether NVML's figures in a recording are nvidia-smi's, and whether GPM works beside PC sampling.
 */
#include <math.h>

#include "base/clock.h"
#include "profile/health.h"
#include "tools/check-gpu/harness/session.h"
#include "tools/check-gpu/steps/steps.h"

enum {
	FIRST_WITH_GPM = 90,
	/* In percent. The workload leaves the GPU idle only between two rounds. */
	LEAST_SM_SHARE = 50
};

/* NAN without a reading. */
static double mean_of(const struct evidence *evidence, enum health_figure figure)
{
	double total = 0, readings = 0;
	vec_each(row, &evidence->recording.health) {
		total += row->figure == figure ? (double)row->total : 0;
		readings += row->figure == figure ? (double)row->readings : 0;
	}
	return readings ? total / readings : NAN;
}

/* GPM's first figures come with the second reading. */
static struct error *record_two_readings(struct session *session, const char *name,
					 const char *options, char **smi_ret, struct evidence *ret)
{
	TRY(session_begin(session, name, options));
	clock_sleep(2500 * MILLISECOND);
	struct evidence so_far;
	if (smi_ret && session_peek(session, &so_far) && so_far.recording.gpu.count)
		TRY(program_run(
			session->step, "nvidia-smi",
			WORDS("nvidia-smi", "-i", so_far.recording.gpu.items[0].uuid,
			      "--query-gpu=clocks.sm,clocks.max.sm,power.draw,temperature.gpu,memory.used",
			      "--format=csv,noheader,nounits"),
			smi_ret));
	return session_end(session, ret);
}

static struct error *compare_with_smi(struct step *step, const struct evidence *evidence, char *smi)
{
	/* One moment is compared with a mean, so power gets much room. */
	static const struct {
		enum health_figure figure;
		const char *name;
		double scale, tolerance;
	} figures[] = {
		{ HEALTH_SM_MHZ, "sm_mhz", 1, 0.1 },
		{ HEALTH_MAX_SM_MHZ, "max_sm_mhz", 1, 0.001 },
		{ HEALTH_POWER_MW, "power_w", 1e-3, 0.4 },
		{ HEALTH_CELSIUS, "temperature_c", 1, 0.2 },
		{ HEALTH_MEMORY_USED_KIB, "memory_used_mib", 1.0 / 1024, 0.25 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		char *field = strsep(&smi, ","), *end;
		REQUIRE(field, "nvidia-smi gave too few figures");
		double theirs = strtod(field, &end);
		if (end == field)
			continue; /* [N/A] */
		double ours = mean_of(evidence, figures[i].figure) * figures[i].scale;
		step_say(step, "%s is %.0f, and %.0f by nvidia-smi.", figures[i].name, ours,
			 theirs);
		if (fabs(ours - theirs) <= figures[i].tolerance * theirs)
			step_figure(step, figures[i].name, ours);
		else
			step_object(step, VERDICT_FAILED, "That is too far off.");
	}
	return NULL;
}

static void judge_gpm(struct step *step, const struct evidence *alone,
		      const struct evidence *sampled)
{
	double without = mean_of(alone, HEALTH_SM_SHARE) * 100 / HEALTH_WHOLE_SHARE,
	       beside = mean_of(sampled, HEALTH_SM_SHARE) * 100 / HEALTH_WHOLE_SHARE;
	if (isnan(without)) {
		step_object(step,
			    step->machine->architecture < FIRST_WITH_GPM ? VERDICT_PASSED
									 : VERDICT_UNCLEAR,
			    "GPM gives nothing here.");
		return;
	}
	step_say(step, "By GPM, the SMs are busy for %.0f%% without PC sampling.",
		 step_figure(step, "sm_percent", without));
	if (isnan(beside))
		step_object(step, VERDICT_MEASURED, "Beside it, GPM gives nothing.");
	else if (step_figure(step, "sampled_sm_percent", beside) < LEAST_SM_SHARE * without / 100)
		step_object(step, VERDICT_FAILED, "Beside it, GPM says %.0f%%, which is wrong.",
			    beside);
	else
		step_say(step, "Beside it, for %.0f%%.", beside);
}

struct error *ask_health(struct step *step)
{
	if (!program_exists("nvidia-smi"))
		return step_give_up(step, VERDICT_SKIPPED, "There is no nvidia-smi.");
	struct session session = { step, "busy", .expects_no_samples = true };
	struct evidence alone, sampled, control;
	char *smi = NULL;
	TRY(record_two_readings(&session, "alone", "--pc-sampling off", &smi, &alone));
	evidence_say_warnings(&alone);
	REQUIRE(alone.recording.health.count && smi, "NVML gave no reading");
	TRY(compare_with_smi(step, &alone, smi));
	step_say(step, "It counts %.1f other processes on the GPU.",
		 mean_of(&alone, HEALTH_OTHER_PROCESSES));
	session.expects_no_samples = false;
	TRY(record_two_readings(&session, "sampled", "", NULL, &sampled));
	judge_gpm(step, &alone, &sampled);
	TRY(record_two_readings(&session, "control", "--no-nvml", NULL, &control));
	TRY(evidence_require_samples(&control));
	double kept = step_figure(
		step, "samples_percent",
		percent_of(sampled.samples / sampled.launches, control.samples / control.launches));
	step_say(step, "A launch has %.0f%% of the samples that it has without NVML.", kept);
	REQUIRE(kept >= 80, "reading NVML costs PC samples");
	return session_close(&session);
}
