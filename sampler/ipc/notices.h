/* What the agent reports as a number, put as a cause and a remedy. */
#pragma once

#include "base/error.h"
#include "profile/bearing.h"
#include "sampler/ipc/protocol.h"

NEVER_NULL struct error *notice_explain(const struct message_notice *notice, const char *detail);
enum bearing notice_bearing(const struct message_notice *notice);
/* Whether the agent can record nothing after it. */
bool notice_is_fatal(const struct message_notice *notice);
/* If what dlerror said is that memory or descriptors ran out, what to do; else NULL. */
const char *notice_shortage_remedy(const char *complaint);
