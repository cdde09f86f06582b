#include "shm/protocol.h"

#include <errno.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct rights {
	alignas(struct cmsghdr) char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

static int socket_error(void)
{
	return errno == EPIPE ? -ECONNRESET : -errno;
}

int message_send(int socket, struct message *message, size_t body_bytes, const int *fds,
		 unsigned fd_count)
{
	struct iovec packet = { message, MESSAGE_HEADER_BYTES + body_bytes };
	struct msghdr header = { .msg_iov = &packet, .msg_iovlen = 1 };
	struct rights rights = { 0 };

	message->magic = PROTOCOL_MAGIC;
	message->length = (uint16_t)packet.iov_len;
	if (fd_count) {
		header.msg_control = rights.bytes;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));

		struct cmsghdr *control = CMSG_FIRSTHDR(&header);

		control->cmsg_level = SOL_SOCKET;
		control->cmsg_type = SCM_RIGHTS;
		control->cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(control), fds, fd_count * sizeof(int));
	}
	return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? socket_error() : 0;
}

int message_receive(int socket, struct message *message, int fds[MESSAGE_MAX_FDS])
{
	struct iovec packet = { message, sizeof(*message) };
	struct msghdr header = { .msg_iov = &packet, .msg_iovlen = 1 };
	struct rights rights;

	memset(message, 0, sizeof(*message));
	if (fds) {
		fds[0] = fds[1] = -1;
		header.msg_control = rights.bytes;
		header.msg_controllen = CMSG_LEN(MESSAGE_MAX_FDS * sizeof(int));
	}

	/* MSG_TRUNC gives the packet's whole length, even if a newer peer sent more than fits. */
	ssize_t length = recvmsg(socket, &header, MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);

	if (length <= 0)
		return length ? socket_error() : -ECONNRESET;

	struct cmsghdr *control = CMSG_FIRSTHDR(&header);

	if (fds && control && control->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(control), control->cmsg_len - CMSG_LEN(0));
	if (length == 1)
		return RECEIVED_DOORBELL;
	if ((size_t)length < MESSAGE_HEADER_BYTES || message->magic != PROTOCOL_MAGIC ||
	    message->length != length)
		return -EPROTO;
	return RECEIVED_MESSAGE;
}

int doorbell_ring(int socket)
{
	/* A full socket is full of doorbells, so its reader will come anyway. */
	if (send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN)
		return socket_error();
	return 0;
}

static const char *setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

int socket_address(struct sockaddr_un *address, const char *path)
{
	const size_t room = sizeof(address->sun_path);
	const char *runtime = setting("XDG_RUNTIME_DIR");
	int length;

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!path)
		path = setting("PIXRING_SOCKET");
	if (path)
		length = snprintf(address->sun_path, room, "%s", path);
	else if (runtime)
		length = snprintf(address->sun_path, room, "%s/pixring/socket", runtime);
	else
		length = snprintf(address->sun_path, room, "/tmp/pixring-%u/socket", geteuid());
	/* An empty path would name an abstract socket, which has no permissions. */
	return length <= 0 || (size_t)length >= room ? -ENAMETOOLONG : !path;
}
