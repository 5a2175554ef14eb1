/* The kept stretches in the Trace Event format, which Perfetto and Chrome's DevTools read. */
#pragma once

#include <stdio.h>

#include "report/run/run.h"

/* Says why if there is nothing to write. The run must have been loaded with its events. */
struct error *trace_check(const struct run *run);
struct error *trace_write(const struct run *run, FILE *out);
