/* Datagrams with descriptors on a Unix socket. Neither call blocks or raises a signal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#define PACKET_MAX_FDS 2

/* Fills in the abstract address `name`, and returns its length. */
socklen_t packet_address(const char *name, struct sockaddr_un *ret);
bool packet_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count);
/*
 * Returns the size, 0 once the peer has gone, or -1 if nothing waits. The caller closes the
 * descriptors; those that were not sent are -1.
 */
ssize_t packet_receive(int socket, void *data, size_t capacity, int fds_ret[PACKET_MAX_FDS]);
void packet_close_fds(int fds[PACKET_MAX_FDS]);
/* While this is on, the kernel names the sender on all that the socket sends or receives. */
void packet_pass_credentials(int socket, bool is_on);
