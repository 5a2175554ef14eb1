/* What keeps all GPUs of a job from computing: the host's work, its waits, launches and copies. */
#pragma once

#include "report/analysis/findings/finding.h"

/* After the late ranks, whose idle time has been explained and is left out. */
struct error *find_idle_time(struct findings *findings);
struct error *find_transfers(struct findings *findings);
