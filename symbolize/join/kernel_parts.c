#include "symbolize/join/kernel_parts.h"

#include "base/text.h"
#include "profile/rows.h"
#include "symbolize/join/apportion.h"

/* Samples at the start and the end of sampling get lost, so a few more than 1 are no surprise. */
#define FEWEST_EXPECTED_SAMPLES 20
/* Of the samples that a kernel's time should give; sampling may have run for only a part of it. */
#define LEAST_NON_USER_PART 0.2
#define NOTABLE_TIME 0.01
#define NOTABLE_NON_USER 0.05

struct error *kernel_divide(const struct kernel *kernel, enum metric metric, uint64_t **parts_ret)
{
	AUTO_VEC VEC(double) weights = { 0 };
	table_each(struct instruction, instruction, &kernel->instructions) {
		vec_each(count, &instruction->stalls)
			TRY(vec_add(&weights, (double)count->samples));
	}
	TRY_ALLOC(*parts_ret = calloc(weights.count + 1, sizeof(uint64_t)));
	apportion(kernel->totals[metric], weights.items, weights.count, *parts_ret);
	return NULL;
}

enum {
	NOT_SAMPLED,
	TOO_SHORT,
	SERIALIZED,
	NON_USER,
	UNDELIVERED
};

static const struct missing_samples causes[] = {
	[NOT_SAMPLED] = { "not-sampled", "sampling was off",
			  "PC sampling was off, refused or given up while it ran" },
	[TOO_SHORT] = { "too-short", "too short",
			"it ran too briefly to be hit; record for longer, or with a shorter --pc-interval" },
	[SERIALIZED] = { "serialized", "not serialized",
			 "serialized sampling leaves out graphs, communication kernels and all that runs between its windows",
			 "The default, --pc-sampling continuous, samples all of them." },
	/* nonUsrKernelsTotalSamples in cupti_pcsampling.h, which does not name the kernels. */
	[NON_USER] = { "non-user", "non-user kernel",
		       "CUPTI seems to count it as a non-user kernel, and names no instruction for those",
		       "The metric time shows such kernels at their full width; the metric samples leaves them out." },
	[UNDELIVERED] = { "undelivered", "none delivered", "CUPTI delivered no samples of it",
			  "The metric time shows such kernels at their full width. Record for longer." },
};

const struct missing_samples *kernel_missing_samples(const struct profile *profile,
						     const struct kernel *kernel)
{
	if (kernel->kind != WORK_KERNEL || kernel->totals[METRIC_SAMPLES] ||
	    strcmp(kernel->symbol, KERNEL_UNTRACED_GRAPH) == 0)
		return NULL;
	if (!kernel->was_sampled)
		return &causes[NOT_SAMPLED];
	if (kernel->totals[METRIC_TIME] && kernel->expected_samples < FEWEST_EXPECTED_SAMPLES)
		return &causes[TOO_SHORT];
	if (kernel->was_serialized)
		return &causes[SERIALIZED];
	bool fits = kernel->totals[METRIC_TIME] &&
		    (double)profile_counter(profile, "non_user_samples") >=
			    LEAST_NON_USER_PART * kernel->expected_samples;
	return &causes[fits ? NON_USER : UNDELIVERED];
}

struct error *kernel_names_init(struct short_names *names, const struct profile *profile)
{
	table_each(struct kernel, kernel, &profile->kernels)
		TRY(short_names_add(names, kernel->name));
	return short_names_finish(names);
}

static struct error *explain_cause(struct profile *profile, const struct missing_samples *cause,
				   bool *warned_ret)
{
	const struct kernel *largest = NULL;
	uint64_t time = 0;
	size_t count = 0;
	table_each(struct kernel, kernel, &profile->kernels) {
		if (!kernel->totals[METRIC_TIME] ||
		    kernel_missing_samples(profile, kernel) != cause)
			continue;
		time += kernel->totals[METRIC_TIME];
		count++;
		if (!largest || kernel->totals[METRIC_TIME] > largest->totals[METRIC_TIME])
			largest = kernel;
	}
	double share = (double)time / (double)MAX(profile->totals[METRIC_TIME], 1);
	*warned_ret = largest && cause->remedy && share >= NOTABLE_TIME;
	if (!*warned_ret)
		return NULL;
	CLEANUP(short_names_deinit) struct short_names names = { 0 };
	TRY(kernel_names_init(&names, profile));
	char others[64] = "it has", message[1024];
	if (count > 1)
		snprintf(others, sizeof(others), "with %s more like it, that is",
			 text_count(count - 1).text);
	snprintf(message, sizeof(message),
		 "%s has no lines or stalls, because %s; %s %.1f%% of the GPU time.",
		 short_name(&names, largest->name, NAME_IN_PROSE).text, cause->cause, others,
		 100 * share);
	return profile_warn_on(profile, ON_SAMPLES, message, cause->remedy);
}

struct error *missing_samples_explain(struct profile *profile)
{
	bool warned[ARRAY_SIZE(causes)];
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		TRY(explain_cause(profile, &causes[i], &warned[i]));
	double non_user = (double)profile_counter(profile, "non_user_samples");
	double share = non_user / MAX(non_user + (double)profile->totals[METRIC_SAMPLES], 1);
	if (warned[NON_USER] || profile->is_filtered || share < NOTABLE_NON_USER)
		return NULL;
	char message[192];
	snprintf(
		message, sizeof(message),
		"Samples that CUPTI put down to non-user kernels, without naming kernel or instruction: %s (%.1f%%).",
		text_count((uint64_t)non_user).text, 100 * share);
	return profile_warn_on(
		profile, ON_SAMPLES, message,
		"Shares of samples leave them out. Kernel times, and the metric time, cover every kernel.");
}
