/* Whether two threads stand at the same place, frames inside the driver aside. */
#pragma once

#include "profile/stretch_events.h"
#include "symbolize/join/profile.h"

struct standing_thread {
	int64_t id;
	enum host_state state;
	const char *name;
	struct path stack; /* without its name; it may be empty */
	/* How many of the frames lie outside the driver. */
	size_t own_depth;
	bool is_of_driver; /* the program has no frame in it */
};

struct standing_thread standing_thread_of(int64_t id, enum host_state state,
					  const struct path *stack);
/* From the outermost on. */
size_t threads_shared_frames(const struct standing_thread *a, const struct standing_thread *b);
bool threads_stand_alike(const struct standing_thread *a, const struct standing_thread *b);
/* For others than the main ones. One that is at work in native code may be anywhere. */
bool helper_threads_stand_alike(const struct standing_thread *a, const struct standing_thread *b);
