/*
 * A sum of stretches of time, in one word, so that another process can read it at any moment. It
 * uses CLOCK_REALTIME, which time namespaces share. All zeroes is a stopped one.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"

struct stopwatch {
	/* Twice the sum; or, while it runs, twice the time at which it would have read 0, plus 1.
	 */
	_Atomic uint64_t word;
};

static inline uint64_t stopwatch_sum(uint64_t word)
{
	uint64_t now = word & 1 ? clock_read(CLOCK_REALTIME) : 0;
	if (word & 1)
		return now > word / 2 ? now - word / 2 : 0;
	return word / 2;
}

static inline uint64_t stopwatch_read(const struct stopwatch *watch)
{
	return stopwatch_sum(watch->word);
}

static inline bool stopwatch_is_running(const struct stopwatch *watch)
{
	return watch->word & 1;
}

static inline void stopwatch_run(struct stopwatch *watch, bool running)
{
	for (uint64_t word = watch->word; (word & 1) != running;) {
		uint64_t sum = stopwatch_sum(word);
		uint64_t next = running ? (clock_read(CLOCK_REALTIME) - sum) * 2 + 1 : sum * 2;
		if (atomic_compare_exchange_weak(&watch->word, &word, next))
			return;
	}
}
