#include "report/run/recorded_time.h"

#include "base/text.h"
#include "profile/origin.h"

/* A process that was recorded for this part of the time stands for all of it. */
#define NEARLY_ALL 0.9

static double time_at(const struct recording *recording, const char *key)
{
	uint64_t ns;
	return (double)(text_parse_uint(recording_meta(recording, key), &ns)
				? MIN(ns, recording->duration_ns)
				: recording->duration_ns);
}

struct recorded_time recorded_time_of(const struct recording *recording)
{
	double whole_ns = (double)recording->duration_ns,
	       shortest_ns = time_at(recording, META_SHORTEST);
	struct short_text whole = text_duration(whole_ns), shortest = text_duration(shortest_ns),
			  longest = text_duration(time_at(recording, META_LONGEST));
	struct recorded_time time;
	if (shortest_ns >= NEARLY_ALL * whole_ns)
		snprintf(time.text, sizeof(time.text), "%s", whole.text);
	else if (strcmp(shortest.text, longest.text) == 0)
		snprintf(time.text, sizeof(time.text), "%s of %s", longest.text, whole.text);
	else
		snprintf(time.text, sizeof(time.text), "%s to %s a process, of %s", shortest.text,
			 longest.text, whole.text);
	return time;
}
