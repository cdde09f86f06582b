/* A struct pixring for any number of threads.
 *
 * A lock makes the handle serve one call at a time. Nobody holds it to copy pixels or to wait long
 * for a completion, and nothing here or in batch.h needs the GIL. Errors are -errno, with the
 * words in pixring_error(). */
#ifndef PYTHON_CONNECTION_H
#define PYTHON_CONNECTION_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "pixring.h"

struct connection {
	struct pixring *ring;
	unsigned forks;           /* that lay behind the process that connected */
	_Atomic int64_t alive_ns; /* the server answered a request made after this time */
	atomic_int failure;       /* why the handle is of no more use, or 0 */

	pthread_mutex_t lock; /* for `ring`, what follows, and each buffer's `users` */
	/* One thread at a time sleeps on the descriptor. Until it wakes nobody else collects, so
	 * that its wake-up cannot be taken from it; the others sleep on `news`. */
	bool watched;
	pthread_cond_t news;
	bool collected;          /* since the last batches_arm() */
	struct batch *abandoned; /* batches that were closed with requests in flight */
	unsigned late_writers;   /* how many of them write to a shared array */
};

/* Shared memory. It is reused once its array, and every abandoned batch on it, have let go. */
struct buffer {
	struct connection *connection;
	void *data;
	size_t bytes;
	unsigned users;
};

/* `connection` starts as all zero. Close it, after its buffers and batches, even if this fails. */
int connection_open(struct connection *connection, const char *socket);
void connection_close(struct connection *connection);

/* After fork(), the child's copy can only be closed, like its buffers and batches. */
bool connection_is_inherited(const struct connection *connection);

/* False if it is inherited, or if its server went before this call. Never blocks. */
bool connection_is_usable(struct connection *connection);

int connection_lookup(struct connection *connection, const char *name,
		      struct pixring_operation_info *info);

/* `buffer` comes from malloc(), with `connection` and `bytes` set. Close it even if this fails. */
int buffer_open(struct buffer *buffer);
void buffer_close(struct buffer *buffer);

/* Drops one user, under the lock. */
void buffer_release(struct buffer *buffer);

#endif
