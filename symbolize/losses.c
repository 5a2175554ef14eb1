#include "symbolize/losses.h"

#include "base/text.h"

#define KEEP_UP "Give the recorder a free CPU core, and write to a local disk."

static const struct {
	const char *counter, *what, *remedy;
} losses[] = {
	{ "dropped_samples", "PC samples were dropped by the GPU",
	  "If that is a large part, record with a longer --pc-interval." },
	{ "lost_samples", "PC samples were lost because the recorder fell behind", KEEP_UP },
	{ "lost_kernel_records", "kernel times were lost, so the times shown are too low",
	  KEEP_UP },
	{ "unfinished_kernels",
	  "kernels had not finished when the recording ended, and have no time",
	  "If they matter, record for longer." },
	{ "untimed_launches", "launches got no kernel record from CUPTI, and have no time",
	  "A few are usual when several threads launch as a recording begins or ends." },
	{ "lost_stacks", "host stacks were lost; their launches are counted",
	  "Use a lower --overhead. " KEEP_UP },
	{ "truncated_stacks",
	  "host stacks could not be followed to their root, and stand under [truncated]",
	  "Code without .eh_frame, and stacks of more than 256 KiB, end a stack." },
	{ "unlogged_launches",
	  "launches came faster than the recorder read them, and have no stack", KEEP_UP },
	{ "lost_cubins", "cubins could not be copied out of the target", KEEP_UP },
	{ "lost_messages", "messages from the target were lost, so some names may be missing",
	  KEEP_UP },
};

struct error *losses_explain(struct profile *profile, const struct recording *recording)
{
	char message[256];
	if (!recording->finished) {
		snprintf(message, sizeof(message),
			 "The recording was not finished: it holds the first %s.",
			 text_duration((double)recording->duration_ns).text);
		TRY(profile_warn(profile, message,
				 "End a recording with Ctrl-C or -d, and let it finish."));
	}
	vec_each(warning, &recording->warning)
		TRY(profile_warn(profile, warning->message, warning->remedy));
	vec_each(counter, &recording->counter) {
		for (size_t i = 0; counter->value && i < ARRAY_SIZE(losses); i++) {
			if (strcmp(counter->name, losses[i].counter) != 0)
				continue;
			snprintf(message, sizeof(message), "%s %s.",
				 text_count((uint64_t)counter->value).text, losses[i].what);
			TRY(profile_warn(profile, message, losses[i].remedy));
		}
	}
	return NULL;
}
