#include "report/analysis/findings/helper_processes.h"

#include <inttypes.h>

#include "report/analysis/findings/finding.h"

#define NOTABLE_CORES 0.05

/* Workers that do the same. A data loader starts new ones for each epoch. */
struct crew {
	struct helper_process sum;
	size_t count;
};

static const char *describe_crew(const struct crew *crew, struct arena *texts)
{
	char subject[96];
	const struct helper_process *sum = &crew->sum;
	if (crew->count == 1)
		snprintf(subject, sizeof(subject), "Process %" PRId64 " (%.32s)", sum->pid,
			 sum->thread);
	else
		snprintf(subject, sizeof(subject), "%zu processes like %" PRId64 " (%.32s)",
			 crew->count, sum->pid, sum->thread);
	return arena_format(texts, "%s used %.2f cores, %.0f%% of that in %s.", subject, sum->cores,
			    100 * (double)sum->site_ns / (double)sum->cpu_ns,
			    site_phrase(sum->site).text);
}

struct error *helper_processes_describe(const struct profile *profile, struct arena *texts,
					const char **ret)
{
	CLEANUP(table_deinit) struct table by_site = { 0 };
	vec_each(helper, &profile->helpers) {
		const void *key[] = { helper->site->name, helper->site->file };
		struct crew *crew = table_put(&by_site, key, sizeof(key), sizeof(*crew), NULL);
		TRY_ALLOC(crew);
		if (!crew->count++) {
			crew->sum = *helper;
			continue;
		}
		crew->sum.cpu_ns += helper->cpu_ns;
		crew->sum.site_ns += helper->site_ns;
		crew->sum.cores += helper->cores;
	}
	const struct crew *busiest = NULL;
	table_each(struct crew, crew, &by_site) {
		if (crew->sum.cores >= NOTABLE_CORES &&
		    (!busiest || crew->sum.cpu_ns > busiest->sum.cpu_ns))
			busiest = crew;
	}
	TRY_ALLOC(*ret = busiest ? describe_crew(busiest, texts) : "");
	return NULL;
}
