/* The decision behind diff --fail-above. It never passes what it could not judge. */
#pragma once

#include "report/compare/diff/diff.h"

enum gate_outcome {
	GATE_PASSED,
	GATE_REGRESSED,
	GATE_UNDECIDED,
};

struct gate {
	/* Set by the caller, as fractions. Slowdowns in less than `min_share` of a run pass. */
	double limit, min_share;
	enum gate_outcome outcome;
	char reason[512];
	const char *remedy; /* "" unless it is undecided */
};

/* What it leaves out becomes a warning of the diff. */
struct error *gate_decide(struct gate *gate, struct diff *diff);
