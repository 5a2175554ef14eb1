/* The rank that torchrun, MPI or a batch system gave a process. */
#pragma once

#include "base/text.h"
#include "sampler/os/environment.h"

/* A number, or empty if it has none. An `environment` of NULL is our own. */
struct short_text rank_in(const struct environment *environment);
/* A hash of what its launchers call the job, and of the job's size; 0 without a launcher. */
uint64_t job_in(const struct environment *environment);
