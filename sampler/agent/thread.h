/* The agent's own threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Set on our threads and inside our callback: the CUDA calls made then are not the target's. */
extern __thread bool in_agent;

/* The thread has all signals blocked, so that it never takes one meant for the target. */
bool thread_start(void *(*run)(void *), void *argument, pthread_t *ret);
/* Sleeps, and is no point at which a thread of the target could be cancelled. */
void thread_pause(uint64_t ns);
