/* How the samples of each kernel moved among its lines and among its stalls. */
#pragma once

#include "report/compare/diff/diff.h"

/* After diff_init: fills in the kernels' `lines` and `stalls`. */
struct error *shifts_find(struct diff *diff);
