/* The control thread's event loop: io_uring, or poll() where the kernel refuses that. */
#ifndef SERVER_LOOP_H
#define SERVER_LOOP_H

#include <liburing.h>
#include <poll.h>
#include <stdbool.h>

struct watch {
	int fd;
	void (*ready)(struct watch *watch);
	void *owner;
};

struct loop {
	int refused; /* 0, or the -errno with which io_uring was */
	struct io_uring uring;
	struct pollfd *polled; /* without io_uring: what is being watched */
	struct watch **watches;
	unsigned count;
};

/* `capacity` is the most that will be watched at once. */
int loop_open(struct loop *loop, unsigned capacity);
void loop_close(struct loop *loop);

/* Has ready() called once, when the descriptor is readable or closed. There is no taking it back:
 * to be rid of a socket, shut it down, and close it in ready(). */
void loop_watch(struct loop *loop, struct watch *watch);

/* Sleeps until something is ready, and calls it. */
void loop_turn(struct loop *loop);

#endif
