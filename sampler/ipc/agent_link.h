/* The recorder's end of the connection to one agent. All that comes from it is untrusted. */
#pragma once

#include <sys/socket.h>

#include "base/cursor.h"
#include "base/file.h"
#include "sampler/ipc/protocol.h"

struct listener {
	int fd;
	char name[48];
};

struct link {
	int socket, memory_fd, spool_fd;
	struct agent_shared *shared;
	/* Our own copies: the target can change those in the shared memory. */
	uint64_t ring_read, launches_read[AGENT_LAUNCH_LANES];
	uint8_t message[AGENT_MAX_MESSAGE];
};

/* Listens under a fresh random name. */
struct error *listener_open(struct listener *listener);
/* Its two steps, for a socket that is made elsewhere in between. */
struct error *listener_choose_name(struct listener *listener);
struct error *listener_listen(const struct listener *listener);
/* A waiting connection, or -1. */
int listener_accept(const struct listener *listener, struct ucred *peer_ret);

/* Takes `socket` over, reads the hello and makes the shared memory. Deinit after a failure too. */
struct error *link_init(struct link *link, int socket, struct agent_hello *hello_ret);
/* Lets the agent begin. */
struct error *link_welcome(struct link *link, const struct agent_settings *settings);
void link_deinit(struct link *link);
/* Tells the agent that the recorder has gone. The shared memory stays readable. */
void link_hang_up(struct link *link);
bool link_is_connected(const struct link *link);

/* Whether the agent has answered that it cannot begin. */
bool link_take_refusal(struct link *link, struct message_notice *ret);

void link_request_stop(struct link *link);
/* The answer comes as MESSAGE_CRC. */
struct error *link_request_crc(struct link *link, uint32_t id, const struct bytes *cubin);

/* Gives kind 0 once all up to `limit`, a value of `ring_written`, has been read. */
struct error *link_next_message(struct link *link, uint64_t limit, uint32_t *kind_ret,
				struct cursor *ret);
/*
 * The same for a value of a lane's `written`. It stops at a slot that has been taken and not yet
 * filled, unless `last_pass` is set.
 */
bool link_next_launch(struct link *link, size_t lane, uint64_t limit, bool last_pass,
		      union agent_launch *ret, struct launch_call *call_ret);
struct error *link_take_cubin(struct link *link, const struct message_cubin *message,
			      struct bytes *ret);
