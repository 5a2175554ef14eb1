/* The agent's end of the shared memory. Nothing here waits for the recorder. */
#pragma once

#include <cupti_result.h>
#include <stddef.h>

#include "sampler/ipc/protocol.h"

/*
 * Valid from the first channel_open on, for good: a closed channel is backed by private zeroes, so
 * that a callback that is still under way does no harm.
 */
extern struct agent_shared *shared;
/* A private copy, which outlives the channel. */
extern struct agent_settings settings;

/* Takes both descriptors over. */
bool channel_open(int memory_fd, int spool_fd);
void channel_close(void);
bool channel_is_open(void);
/* In the child of a fork, where another thread may have held our locks. */
void channel_abandon(void);

/* Sends `head`, then `text` unless it is NULL, then `tail`. False if there is no room. */
bool channel_send_parts(enum message_kind kind, const void *head, size_t head_size,
			const char *text, const void *tail, size_t tail_size);
/* For small messages; a loss is counted. */
bool channel_send(enum message_kind kind, const void *head, size_t head_size, const char *text);
/* A loss is counted. */
void channel_send_cubin(uint64_t crc, const void *cubin, size_t size, bool just_loaded);
void channel_notice(enum agent_notice notice, CUptiResult result, const char *detail);
/* Lock-free. A launch that finds the log full is still counted. */
void channel_log_launch(union agent_launch launch, uint64_t entered_at);
/* The calling thread's. Only the first call asks the kernel. */
uint32_t channel_thread_id(void);

static inline void channel_count(enum agent_counter counter, uint64_t amount)
{
	atomic_fetch_add_explicit(&shared->counters[counter], amount, memory_order_relaxed);
}
