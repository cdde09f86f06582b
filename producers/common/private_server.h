/* A pixringd that serves one run of a program. It ends, and leaves nothing behind, when that
 * program and its forked children have gone, however they go. */
#ifndef PRODUCERS_COMMON_PRIVATE_SERVER_H
#define PRODUCERS_COMMON_PRIVATE_SERVER_H

#include <limits.h>
#include <sys/types.h>

struct private_server {
	pid_t pid;
	int lifeline; /* the server stops at end of file on this pipe */
	char socket[PATH_MAX];
};

/* Runs the pixringd that lies beside this program, or else on PATH, with further `options` that end
 * at NULL, and blocks until it serves. Returns 0, or -errno once standard error has the cause. */
int private_server_start(struct private_server *server, const char *const *options);

/* Blocks until the server has gone. Returns 0, or -EIO if it failed. */
int private_server_stop(struct private_server *server);

#endif
