/* Wakes sleeping producers: all those of one pass of the relay in one io_uring submission, or with
 * a send() each where the kernel refuses io_uring. Never blocks. */
#ifndef SERVER_WAKER_H
#define SERVER_WAKER_H

#include <liburing.h>
#include <stdbool.h>

#define WAKER_BATCH 256

struct waker {
	bool has_uring;
	struct io_uring uring;
	unsigned count;
	int sockets[WAKER_BATCH];
};

void waker_open(struct waker *waker);
void waker_close(struct waker *waker);

/* The socket must stay open until the next waker_flush(). */
void waker_add(struct waker *waker, int socket);
void waker_flush(struct waker *waker);

#endif
