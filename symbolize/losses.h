/* Puts what a recording lacks into words. */
#pragma once

#include "profile/reader.h"
#include "symbolize/profile.h"

/* Adds the recording's own warnings, and one for each kind of loss that it counted. */
struct error *losses_explain(struct profile *profile, const struct recording *recording);
