#include "sampler/ipc/agent_link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/packet.h"
#include "cubin/fatbin.h"

enum {
	HELLO_PATIENCE_MS = 1000,
	BACKLOG = 64
};

struct error *listener_open(struct listener *listener)
{
	listener->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (listener->fd < 0)
		return error_os(errno, "cannot make a socket for the agent");
	TRY(listener_choose_name(listener));
	return listener_listen(listener);
}

struct error *listener_choose_name(struct listener *listener)
{
	uint64_t token;
	if (getrandom(&token, sizeof(token), 0) != sizeof(token))
		return error_os(errno, "cannot name a socket for the agent");
	snprintf(listener->name, sizeof(listener->name), "gpusample-%016" PRIx64, token);
	return NULL;
}

struct error *listener_listen(const struct listener *listener)
{
	struct sockaddr_un address;
	socklen_t length = packet_address(listener->name, &address);
	if (bind(listener->fd, (struct sockaddr *)&address, length) < 0 ||
	    listen(listener->fd, BACKLOG) < 0)
		return error_os(errno, "cannot listen for the agent");
	return NULL;
}

/*
 * Under gVisor, SO_PEERCRED names the one who asks. The agent sees the same, and then has the
 * kernel put its credentials on the hello.
 */
static bool peek_at_sender(int socket, struct ucred *ret)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(*ret))];
	} space;
	struct agent_hello hello;
	struct iovec part = { &hello, sizeof(hello) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };
	packet_pass_credentials(socket, true);
	(void)poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, HELLO_PATIENCE_MS);
	const struct cmsghdr *header = recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT) > 0
					       ? CMSG_FIRSTHDR(&message)
					       : NULL;
	packet_pass_credentials(socket, false);
	if (!header || header->cmsg_type != SCM_CREDENTIALS)
		return false;
	memcpy(ret, CMSG_DATA(header), sizeof(*ret));
	return ret->pid > 0;
}

int listener_accept(const struct listener *listener, struct ucred *peer_ret)
{
	AUTO_CLOSE int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	socklen_t size = sizeof(*peer_ret);
	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer_ret, &size) < 0 ||
	    (peer_ret->pid == getpid() && !peek_at_sender(fd, peer_ret)))
		return -1;
	return take_descriptor(&fd);
}

static struct error *make_shared_memory(struct link *link)
{
	link->memory_fd = memfd_create("gpusample", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	link->spool_fd = memfd_create("gpusample-cubins", MFD_CLOEXEC);
	/* Sealed, or the target could shrink the memory under us. */
	if (link->memory_fd < 0 || link->spool_fd < 0 ||
	    ftruncate(link->memory_fd, sizeof(*link->shared)) < 0 ||
	    fcntl(link->memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return error_os(errno, "cannot make shared memory");
	void *memory = mmap(NULL, sizeof(*link->shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			    link->memory_fd, 0);
	if (memory == MAP_FAILED)
		return error_os(errno, "cannot map shared memory");
	link->shared = memory;
	return NULL;
}

struct error *link_init(struct link *link, int socket, struct agent_hello *hello_ret)
{
	link->socket = socket;
	link->memory_fd = link->spool_fd = -1;
	link->shared = NULL;
	link->ring_read = 0;
	memset(link->launches_read, 0, sizeof(link->launches_read));

	(void)poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, HELLO_PATIENCE_MS);
	int fds[PACKET_MAX_FDS];
	ssize_t size = packet_receive(socket, hello_ret, sizeof(*hello_ret), fds);
	packet_close_fds(fds);
	if (size < (ssize_t)sizeof(hello_ret->protocol))
		return error_new("its agent did not answer");
	if (hello_ret->protocol != AGENT_PROTOCOL || size != sizeof(*hello_ret))
		return error_advise(
			error_new("it holds the agent of another version of gpusample"),
			"Record it with the version that was used on it before, or restart it.");
	return make_shared_memory(link);
}

struct error *link_welcome(struct link *link, const struct agent_settings *settings)
{
	link->shared->settings = *settings;
	struct agent_request welcome = { .kind = AGENT_WELCOME };
	if (!packet_send(link->socket, &welcome, sizeof(welcome),
			 (int[]){ link->memory_fd, link->spool_fd }, 2))
		return error_os(errno, "its agent has gone");
	return NULL;
}

void link_hang_up(struct link *link)
{
	close_descriptor(&link->socket);
}

void link_deinit(struct link *link)
{
	link_hang_up(link);
	close_descriptor(&link->memory_fd);
	close_descriptor(&link->spool_fd);
	if (link->shared)
		munmap(TAKE(link->shared), sizeof(*link->shared));
}

/* An agent sends nothing but a last word. gVisor shows a hang-up only as something to read. */
bool link_is_connected(const struct link *link)
{
	return link->socket >= 0 &&
	       poll(&(struct pollfd){ .fd = link->socket, .events = POLLIN }, 1, 0) <= 0;
}

bool link_take_refusal(struct link *link, struct message_notice *ret)
{
	int fds[PACKET_MAX_FDS];
	ssize_t size = packet_receive(link->socket, ret, sizeof(*ret), fds);
	packet_close_fds(fds);
	return size == sizeof(*ret);
}

void link_request_stop(struct link *link)
{
	link->shared->stop_requested = 1;
	/* If this is lost, the agent sees the request at its next tick. */
	struct agent_request wake = { .kind = AGENT_WAKE };
	(void)packet_send(link->socket, &wake, sizeof(wake), NULL, 0);
}

struct error *link_request_crc(struct link *link, uint32_t id, const struct bytes *cubin)
{
	AUTO_CLOSE int fd = memfd_create("gpusample-cubin", MFD_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "cannot make a file in memory");
	TRY(file_write_fd(fd, cubin->data, cubin->size));
	struct agent_request request = { AGENT_COMPUTE_CRC, id, cubin->size };
	return packet_send(link->socket, &request, sizeof(request), &fd, 1)
		       ? NULL
		       : error_os(errno, "cannot reach the agent");
}

static void ring_take(struct link *link, void *ret, size_t size)
{
	size_t at = link->ring_read % AGENT_RING_SIZE;
	size_t first = MIN(size, AGENT_RING_SIZE - at);
	memcpy(ret, link->shared->ring + at, first);
	memcpy((char *)ret + first, link->shared->ring, size - first);
	link->ring_read += size;
}

struct error *link_next_message(struct link *link, uint64_t limit, uint32_t *kind_ret,
				struct cursor *ret)
{
	*kind_ret = 0;
	uint64_t waiting = limit - link->ring_read;
	if (!waiting)
		return NULL;
	struct message_header header;
	ring_take(link, &header, sizeof(header));
	if (waiting > AGENT_RING_SIZE || !header.kind || header.size > sizeof(link->message) ||
	    sizeof(header) + header.size > waiting)
		return error_new("the memory shared with it is damaged");
	ring_take(link, link->message, header.size);
	link->shared->ring_read = link->ring_read;
	*kind_ret = header.kind;
	*ret = cursor_over(link->message, header.size);
	return NULL;
}

bool link_next_launch(struct link *link, size_t lane, uint64_t limit, bool last_pass,
		      union agent_launch *ret, struct launch_call *call_ret)
{
	struct launch_slots *slots = &link->shared->slots[lane];
	uint64_t *read = &link->launches_read[lane];
	while (limit - *read - 1 < AGENT_LAUNCH_SLOTS) {
		size_t slot = *read % AGENT_LAUNCH_SLOTS;
		ret->word = atomic_load_explicit(&slots->launches[slot], memory_order_acquire);
		if (!ret->word && !last_pass)
			break;
		*call_ret = slots->calls[slot];
		atomic_store_explicit(&slots->launches[slot], 0, memory_order_relaxed);
		++*read;
		if (ret->word)
			return true;
	}
	/* Once for all that were read: every launch in the lane looks at this word. */
	atomic_store_explicit(&link->shared->lanes[lane].read, *read, memory_order_release);
	return false;
}

struct error *link_take_cubin(struct link *link, const struct message_cubin *message,
			      struct bytes *ret)
{
	off_t offset = (off_t)message->spool_offset;
	AUTO_FREE char *cubin =
		message->size <= CUBIN_MAX_SIZE ? malloc(MAX(message->size, 1)) : NULL;
	bool whole = cubin &&
		     pread(link->spool_fd, cubin, message->size, offset) == (ssize_t)message->size;
	/* From the start, so that pages shared by two cubins are freed too. */
	uint64_t end = message->spool_offset + message->size;
	(void)!fallocate(link->spool_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)end);
	link->shared->spool_read = end;
	if (!whole)
		return error_new("a cubin of %" PRIu64 " bytes cannot be read", message->size);
	*ret = (struct bytes){ TAKE(cubin), message->size };
	return NULL;
}
