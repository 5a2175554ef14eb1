/*
 * The life of a recording, as the agent's thread and the process's exit see it. That thread only
 * keeps time: nearly all switching is done by the target's threads, from safe_points.h.
 */
#pragma once

#include "sampler/agent/cupti/libraries.h"

enum control_opening {
	CONTROL_OPENED,
	CONTROL_NOT_YET,  /* the last recording is still sending its data, or a callback is slow */
	CONTROL_DECLINED, /* there is no room for the shared memory */
};

/*
 * Makes a new recording and opens its channel. If the last one's stop is pending, the new one takes
 * its CUPTI session over. Unless it is not yet time, both descriptors are taken.
 */
enum control_opening control_open(int memory_fd, int spool_fd, bool attached_late,
				  unsigned *number_ret);
/* Starts to record, or sends a notice and ends the recording. */
bool control_begin(CUpti_CallbackFunc callback, bool sees_nvtx);
void control_request_stop(void);
/*
 * Call often after control_open, with its number. False once CUPTI is off, or a later recording has
 * taken over.
 */
bool control_tick(unsigned number);

/* From a callback: CUPTI has shut itself down. */
void control_fatal_error(CUptiResult result, const char *message);
/* Sends the rest. Returns whether a recording was under way. */
bool control_at_exit(void);
