#include "server/waker.h"

#include "shm/protocol.h"

void waker_open(struct waker *waker)
{
	waker->count = 0;
	waker->has_uring = io_uring_queue_init(WAKER_BATCH, &waker->uring, 0) == 0;
}

void waker_close(struct waker *waker)
{
	if (waker->has_uring)
		io_uring_queue_exit(&waker->uring);
	waker->has_uring = false;
}

void waker_add(struct waker *waker, int socket)
{
	waker->sockets[waker->count++] = socket;
	if (waker->count == WAKER_BATCH)
		waker_flush(waker);
}

/* MSG_DONTWAIT makes each send finish within the submission, whatever flags a producer has set on
 * its end. One that finds the socket full or closed was not needed. */
static bool send_all(struct waker *waker)
{
	struct io_uring_cqe *sent;

	for (unsigned i = 0; i < waker->count; i++)
		io_uring_prep_send(io_uring_get_sqe(&waker->uring), waker->sockets[i], "", 1,
				   MSG_DONTWAIT | MSG_NOSIGNAL);

	bool all = io_uring_submit(&waker->uring) == (int)waker->count;

	while (io_uring_peek_cqe(&waker->uring, &sent) == 0) {
		all &= sent->res != -EINVAL; /* a kernel too old to send */
		io_uring_cqe_seen(&waker->uring, sent);
	}
	return all;
}

void waker_flush(struct waker *waker)
{
	if (waker->count && !(waker->has_uring && send_all(waker))) {
		waker_close(waker);
		for (unsigned i = 0; i < waker->count; i++)
			doorbell_ring(waker->sockets[i]);
	}
	waker->count = 0;
}
