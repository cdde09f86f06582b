/* The socket in the file system, and who may use it. */
#ifndef SERVER_LISTENER_H
#define SERVER_LISTENER_H

#include <sys/socket.h>

#include "server/config.h"
#include "shm/protocol.h"

struct listener {
	int fd, lock;
	struct sockaddr_un address;
	char lock_path[sizeof(struct sockaddr_un) + sizeof(".lock")];
	bool remove_folder;
};

/* Takes over a dead server's socket, and refuses a live one's. */
int listener_open(struct listener *listener, const struct config *config, struct complaint *why);

/* Removes the socket and lets another server have its name. `fd` stays open. May be repeated. */
void listener_withdraw(struct listener *listener);

/* Whether the peer is this user, root or in `group`. */
bool listener_admits(int socket, gid_t group, struct ucred *peer);

#endif
