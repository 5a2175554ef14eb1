/* The draw of stacks is fair to each launch, and splits a shape well in any order of calls. */
#include <criterion/criterion.h>
#include <math.h>

#include "sampler/agent/runtime/stratified.h"

enum {
	LAUNCHES = 9000,
	KEYS = 400
};

Test(stratified, each_launch_has_the_chance_of_its_level)
{
	enum {
		TRIALS = 40000
	};
	uint64_t seed = 1;
	for (uint32_t level = 0; level <= 8; level += 2) {
		for (uint64_t number = 0; number <= UINT32_MAX; number = 3 * number + 1) {
			double drawn = 0, chance = ldexp(1, -(int)level);
			for (int i = 0; i < TRIALS; i++)
				drawn += stratified_pick(
					random_next(&seed), 7,
					(struct stratum){ number % STRATA, 0, (uint32_t)number },
					level);
			cr_assert_leq(fabs(drawn - TRIALS * chance),
				      4.5 * sqrt(TRIALS * chance * (1 - chance)));
		}
	}
}

/* Of the share of a site with the first `calls` of each `period`, over what the join assumes. */
static double relative_error(uint32_t calls, uint32_t period, uint32_t level, bool knows_passes)
{
	uint64_t seed = period;
	double squares = 0, share = 0;
	for (uint32_t number = 0; number < LAUNCHES; number++)
		share += (number % period < calls) / (double)LAUNCHES;
	for (int i = 0; i < KEYS; i++) {
		uint64_t key = random_next(&seed);
		double drawn = 0, of_site = 0;
		struct stratum last = { 0 };
		for (uint32_t number = 0; number < LAUNCHES; number++) {
			struct stratum at =
				stratified_deal(&last, knows_passes ? 1 + number / period : 0);
			bool is_drawn = stratified_pick(key, 1, at, level);
			drawn += is_drawn;
			of_site += is_drawn && number % period < calls;
		}
		squares += pow(of_site / drawn - share, 2);
	}
	return sqrt(squares / KEYS / (share * (1 - share) * (1 << level) / LAUNCHES));
}

Test(stratified, short_loops_have_half_the_error_of_independent_draws)
{
	for (uint32_t period = 2; period <= 6; period++)
		cr_assert_lt(relative_error(1, period, 4, false), 0.5, "period %u", period);
}

Test(stratified, so_have_long_ones_whose_passes_are_known)
{
	cr_assert_gt(relative_error(20, 49, 4, false), 0.8);
	cr_assert_lt(relative_error(20, 49, 4, true), 0.3);
}

/* A layer is a run of launches, and a projection is every fourth or seventh. */
Test(stratified, few_passes_split_well_by_layer_and_not_much_worse_by_kind)
{
	enum {
		LENGTH = 224,
		PASSES = 10,
		LEVEL = 5
	};
	static const struct {
		uint32_t calls, period;
		double most;
	} sites[] = { { 28, LENGTH, 0.4 }, { 1, 4, 1 }, { 1, 7, 1.7 } };
	for (size_t i = 0; i < sizeof(sites) / sizeof(*sites); i++) {
		uint64_t seed = 1;
		double squares = 0, share = (double)sites[i].calls / sites[i].period;
		double draws = LENGTH * PASSES >> LEVEL;
		for (int k = 0; k < KEYS; k++) {
			uint64_t key = random_next(&seed);
			struct stratum last = { 0 };
			double of_site = 0;
			for (uint32_t number = 0; number < LENGTH * PASSES; number++) {
				struct stratum at = stratified_deal(&last, 1 + number / LENGTH);
				of_site += stratified_pick(key, 1, at, LEVEL) &&
					   number % sites[i].period < sites[i].calls;
			}
			squares += pow(of_site / draws - share, 2);
		}
		cr_assert_lt(sqrt(squares / KEYS / (share * (1 - share) / draws)), sites[i].most,
			     "period %u", sites[i].period);
	}
}

Test(stratified, thinning_brings_a_chance_to_its_level)
{
	enum {
		TRIALS = 100000,
		LEVEL = 5
	};
	uint64_t seed = 1;
	struct stratum at = { 3, 0, 1234 };
	for (uint32_t first = 0; first <= LEVEL; first++) {
		double drawn = 0, expected = TRIALS >> LEVEL;
		for (int i = 0; i < TRIALS; i++) {
			uint64_t key = random_next(&seed);
			drawn += stratified_pick(key, 7, at, first) &&
				 stratified_thin(key, 7, at, first, LEVEL);
		}
		cr_assert_leq(fabs(drawn - expected), 4.5 * sqrt(expected), "from level %u", first);
	}
}

/* The margin is for the few keys. */
Test(stratified, no_loop_has_more_error_than_the_intervals_say)
{
	const uint32_t periods[] = { 7, 16, 119, 121, 128, 2 * STRATA, 16 * STRATA, LAUNCHES };
	for (uint32_t level = 1; level <= 4; level++) {
		for (size_t i = 0; i < sizeof(periods) / sizeof(*periods); i++)
			cr_assert_lt(relative_error(periods[i] / 2, periods[i], level, false), 1.12,
				     "period %u, level %u", periods[i], level);
	}
}
