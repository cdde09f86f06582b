#include "server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int make_own_folder(struct sockaddr_un address, struct complaint *why)
{
	const char *path = dirname(address.sun_path);
	struct stat folder;

	if ((mkdir(path, 0700) && errno != EEXIST) || lstat(path, &folder))
		return complain(why, -errno,
				"cannot make %s: %m; name another socket with --socket", path);
	if (!S_ISDIR(folder.st_mode) || folder.st_uid != geteuid() ||
	    folder.st_mode & (S_IWGRP | S_IWOTH))
		return complain(
			why, -EACCES,
			"%s is not a folder of this user's alone; remove it, or use --socket",
			path);
	return 0;
}

/* The kernel drops the lock when a server dies, however it dies. */
static int take_lock(struct listener *listener, struct complaint *why)
{
	const char *socket = listener->address.sun_path;

	snprintf(listener->lock_path, sizeof(listener->lock_path), "%s.lock", socket);
	for (;;) {
		int fd = open(listener->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		struct stat held;

		if (fd < 0)
			return complain(why, -errno, "cannot listen at %s: %m", socket);
		if (flock(fd, LOCK_EX | LOCK_NB) || fstat(fd, &held)) {
			close(fd);
			return complain(
				why, -EADDRINUSE,
				"another server is already running at %s; stop it, or use --socket",
				socket);
		}
		if (held.st_nlink) { /* or else its last holder removed it as we opened it */
			listener->lock = fd;
			return 0;
		}
		close(fd);
	}
}

/* Another program's live socket is no leftover of ours. Ours may linger briefly after death. */
static bool is_leftover(const struct sockaddr_un *address, bool lock_was_left)
{
	struct stat old;

	if (lstat(address->sun_path, &old) || !S_ISSOCK(old.st_mode))
		return false;

	int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool dead = connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
		    errno == ECONNREFUSED;

	close(probe);
	return dead || lock_was_left;
}

static int bind_and_listen(struct listener *listener, gid_t group, struct complaint *why)
{
	const char *path = listener->address.sun_path;
	struct stat lock;

	/* A server that has bound the socket leaves one byte in the lock. */
	if (is_leftover(&listener->address, !fstat(listener->lock, &lock) && lock.st_size))
		unlink(path);
	listener->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->fd < 0 ||
	    bind(listener->fd, (struct sockaddr *)&listener->address, sizeof(listener->address)))
		return complain(why, -errno, "cannot listen at %s: %m", path);

	/* Nobody can connect before listen(), so the mode is right in time. */
	if (ftruncate(listener->lock, 1) || lchown(path, (uid_t)-1, group) ||
	    chmod(path, group == NO_GROUP ? 0600 : 0660) || listen(listener->fd, SOMAXCONN)) {
		int status = complain(
			why, -errno,
			"cannot open %s to its users: %m; is this user in the --group?", path);

		unlink(path);
		return status;
	}
	return 0;
}

int listener_open(struct listener *listener, const struct config *config, struct complaint *why)
{
	*listener =
		(struct listener){ .fd = -1, .lock = -1, .remove_folder = config->remove_folder };

	int status = socket_address(&listener->address, config->socket);

	if (status < 0)
		return complain(why, status, "a socket's path must be 1 to %zu bytes",
				sizeof(listener->address.sun_path) - 1);
	if (status && config->group != NO_GROUP)
		return complain(why, -EINVAL,
				"--group needs a --socket in a folder that the group can reach");
	if (status)
		status = make_own_folder(listener->address, why);
	if (!status)
		status = take_lock(listener, why);
	if (status)
		return status;

	status = bind_and_listen(listener, config->group, why);
	if (status) {
		unlink(listener->lock_path);
		close(listener->lock);
		close(listener->fd);
	}
	return status;
}

void listener_withdraw(struct listener *listener)
{
	struct sockaddr_un folder = listener->address;

	if (listener->lock < 0)
		return;
	unlink(listener->address.sun_path);
	unlink(listener->lock_path);
	close(listener->lock);
	listener->lock = -1;
	if (listener->remove_folder)
		rmdir(dirname(folder.sun_path));
}

bool listener_admits(int socket, gid_t group, struct ucred *peer)
{
	static gid_t groups[NGROUPS_MAX];
	socklen_t size = sizeof(*peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer, &size))
		return false;
	if (peer->uid == geteuid() || peer->uid == 0 || peer->gid == group)
		return true;

	size = sizeof(groups);
	if (group == NO_GROUP || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}
