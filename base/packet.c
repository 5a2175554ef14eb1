#include "base/packet.h"

#include <errno.h>

#include "base/util.h"

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

socklen_t packet_address(const char *name, struct sockaddr_un *ret)
{
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	size_t length = MIN(strlen(name), sizeof(ret->sun_path) - 1);
	memcpy(ret->sun_path + 1, name, length);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

bool packet_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
	union descriptor_space space = { .bytes = { 0 } };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd_count) {
		message.msg_control = space.bytes;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&space.header), fds, fd_count * sizeof(int));
	}
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t packet_receive(int socket, void *data, size_t capacity, int fds_ret[PACKET_MAX_FDS])
{
	union descriptor_space space;
	struct iovec part = { data, capacity };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = space.bytes,
				  .msg_controllen = sizeof(space) };
	for (size_t i = 0; i < PACKET_MAX_FDS; i++)
		fds_ret[i] = -1;
	ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (size < 0)
		return errno == EAGAIN || errno == EINTR ? -1 : 0;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		memcpy(fds_ret, CMSG_DATA(header),
		       MIN(header->cmsg_len - CMSG_LEN(0), PACKET_MAX_FDS * sizeof(int)));
	return size;
}

void packet_close_fds(int fds[PACKET_MAX_FDS])
{
	for (size_t i = 0; i < PACKET_MAX_FDS; i++)
		close_descriptor(&fds[i]);
}

void packet_pass_credentials(int socket, bool is_on)
{
	(void)setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &(int){ is_on }, sizeof(int));
}
