/* The rows of the table process: who each recorded process is, which may change as it runs. */
#pragma once

#include "base/text.h"
#include "sampler/store/session.h"

/* It lasts as long as the session. Whoever changes `row` writes it. */
struct recorded_process {
	struct process_row row;

	/* For processes.c alone. */
	struct short_text rank;
	uint64_t environment_location, entered_at, next_look_at, launches;
	bool has_gpu, has_live_environment;
};

/*
 * That of the program which a process runs now. Its row is written if it is new. CPU samples and
 * GPU work share one; a second claim `for_gpu` is taken to be that of another program.
 */
struct error *processes_enter(struct session *session, const struct process *process, bool for_gpu,
			      struct recorded_process **ret);
/* Of an id that processes_enter gave. */
struct recorded_process *processes_find(const struct session *session, int64_t id);
/*
 * Each round: takes up a rank or a title that the process has given itself since. `launches` counts
 * all that it has made.
 */
struct error *processes_follow(struct session *session, struct recorded_process *recorded,
			       const struct process *process, uint64_t launches);
/* The same for the last time. Its GPU work was recorded for `recorded_ns`. */
struct error *processes_leave(struct session *session, struct recorded_process *recorded,
			      const struct process *process, uint64_t launches,
			      uint64_t recorded_ns);
