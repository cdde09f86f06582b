/* The socket to the server: finding it, trusting it, asking it things, and losing it in fork(). */
#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle.h"

/* The server learns of a producer's death when its socket closes, so no child may keep a copy.
 * The lock covers each socket's making and closing, which a fork in another thread cannot split.
 * Its holder cannot be cancelled, as it otherwise could in close(). */
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;
static int holders_cancel_state;
static LIST_HEAD(, pixring) handles = LIST_HEAD_INITIALIZER(handles);

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void lock_handles(void)
{
	pthread_mutex_lock(&handles_lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holders_cancel_state);
}

static void unlock_handles(void)
{
	pthread_setcancelstate(holders_cancel_state, NULL);
	pthread_mutex_unlock(&handles_lock);
}

static void disown_handles(void)
{
	for (struct pixring *ring = LIST_FIRST(&handles); ring; ring = LIST_NEXT(ring, link)) {
		close_fd(&ring->socket);
		close_fd(&ring->wake);
		ring->broken = -ECHILD;
	}
	unlock_handles();
}

static void watch_forks(void)
{
	pthread_atfork(lock_handles, unlock_handles, disown_handles);
}

/* Our own socket must be served by us. Another may be served by root, or by the owner of a folder
 * that not everybody can write to. */
static bool trusted(uid_t server, struct sockaddr_un address, bool own)
{
	struct stat folder;

	if (server == geteuid() || server == 0)
		return true;
	return !own && stat(dirname(address.sun_path), &folder) == 0 && folder.st_uid == server &&
	       !(folder.st_mode & S_IWOTH);
}

static int dial(struct pixring *ring, const struct sockaddr_un *address, bool own)
{
	const char *path = address->sun_path;
	struct ucred peer;
	socklen_t size = sizeof(peer);

	while (connect(ring->socket, (const struct sockaddr *)address, sizeof(*address))) {
		if (errno == ENOENT || errno == ECONNREFUSED)
			return fail(-ECONNREFUSED, "no server listens at %s; start pixringd", path);
		if (errno == EAGAIN)
			return fail(-ETIMEDOUT, "the server at %s is not accepting connections",
				    path);
		if (errno == EACCES)
			return fail(-EACCES, "%s is closed to this user; join the server's --group",
				    path);
		if (errno != EINTR)
			return fail(-errno, "cannot connect to %s: %m", path);
	}
	if (getsockopt(ring->socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return fail(-errno, "cannot tell who serves %s: %m", path);
	if (!trusted(peer.uid, *address, own))
		return fail(
			-EACCES,
			"%s is served by user %u, who is not trusted there; a shared server needs a folder of its own",
			path, peer.uid);
	return 0;
}

int socket_open(struct pixring *ring, const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sockaddr_un address;
	int own = socket_address(&address, path);

	pthread_once(&once, watch_forks);
	lock_handles();
	ring->wake = -1;
	ring->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	LIST_INSERT_HEAD(&handles, ring, link);
	unlock_handles();
	if (ring->socket < 0)
		return fail(-errno, "cannot make a socket: %m");
	if (own < 0)
		return fail(own, "a socket's path must be 1 to %zu bytes",
			    sizeof(address.sun_path) - 1);

	/* This bounds connect(), which waits while the server's backlog is full. */
	if (ring->timeout_ns > 0) {
		struct timeval limit = { ring->timeout_ns / SECOND,
					 ring->timeout_ns % SECOND / MICROSECOND | 1 };

		setsockopt(ring->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	}

	int status = dial(ring, &address, own);

	if (status == -ECONNREFUSED && own && access(SYSTEM_SOCKET, F_OK) == 0) {
		socket_address(&address, SYSTEM_SOCKET);
		status = dial(ring, &address, false);
	}
	return status;
}

void socket_close(struct pixring *ring)
{
	lock_handles();
	close_fd(&ring->socket);
	close_fd(&ring->wake);
	LIST_REMOVE(ring, link);
	unlock_handles();
}

int server_gone(struct pixring *ring)
{
	int farewell = ring->rings.header ? load_relaxed(&ring->rings.header->farewell) : 0;

	ring->broken = farewell == -EIO ? -EIO : -ECONNRESET;
	return fail_plainly(ring->broken);
}

int sleep_on(int fd, int64_t deadline_ns)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };
	int64_t left_ns = deadline_ns - clock_ns();
	struct timespec left = clock_timespec(left_ns > 0 ? left_ns : 0);
	int ready = ppoll(&watched, 1, deadline_ns == INT64_MAX ? NULL : &left, NULL);

	return ready > 0 ? 0 : ready ? -errno : -ETIMEDOUT;
}

/* Skips replies to earlier questions that timed out. */
static int receive_reply(struct pixring *ring, struct message *reply, int fds[MESSAGE_MAX_FDS])
{
	const int64_t deadline_ns = deadline_after(ring->timeout_ns);

	for (;;) {
		int status = message_receive(ring->socket, reply, fds);

		if (status == RECEIVED_MESSAGE && reply->serial == ring->serial)
			return 0;
		close_fd(&fds[0]);
		close_fd(&fds[1]);
		if (status == -EAGAIN)
			status = sleep_on(ring->socket, deadline_ns);
		if (status < 0 && status != -EINTR)
			return status;
	}
}

int socket_ask(struct pixring *ring, struct message *message, size_t body_bytes, int *fds,
	       unsigned fd_count)
{
	const uint16_t type = message->type;
	int came[MESSAGE_MAX_FDS];

	if (ring->broken)
		return fail_plainly(ring->broken);
	message->serial = ++ring->serial;

	int status = message_send(ring->socket, message, body_bytes, NULL, 0);

	if (!status)
		status = receive_reply(ring, message, came);
	if (status)
		return status == -ECONNRESET ? server_gone(ring) : fail_plainly(status);

	if (message->type == MESSAGE_REFUSAL && message->refusal.status < 0)
		status = fail(message->refusal.status, "%.*s", (int)sizeof(message->refusal.text),
			      message->refusal.text);
	else if (message->type != type)
		status = fail_plainly(-EPROTO);
	else if (fd_count && came[fd_count - 1] < 0)
		status = fail(
			-EMFILE,
			"too many open files to take the server's descriptors; raise ulimit -n");

	for (unsigned i = 0; i < MESSAGE_MAX_FDS; i++) {
		if (!status && i < fd_count)
			fds[i] = came[i];
		else
			close_fd(&came[i]);
	}
	return status;
}
