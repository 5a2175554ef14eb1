#include "sampler/agent/thread.h"

#include <signal.h>

__thread bool in_agent;

bool thread_start(void *(*run)(void *), void *argument, pthread_t *ret)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	bool started = pthread_create(ret, NULL, run, argument) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return started;
}
