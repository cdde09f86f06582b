#include "server/loop.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

int loop_open(struct loop *loop, unsigned capacity)
{
	*loop = (struct loop){ 0 };
	/* With an entry for every watch, neither of its queues can fill. */
	loop->refused = io_uring_queue_init(capacity, &loop->uring, 0);
	if (!loop->refused)
		return 0;
	loop->polled = calloc(capacity, sizeof(*loop->polled));
	loop->watches = calloc(capacity, sizeof(struct watch *));
	return loop->polled && loop->watches ? 0 : -ENOMEM;
}

void loop_close(struct loop *loop)
{
	if (!loop->refused)
		io_uring_queue_exit(&loop->uring);
	free(loop->polled);
	free(loop->watches);
}

void loop_watch(struct loop *loop, struct watch *watch)
{
	if (loop->refused) {
		loop->polled[loop->count] = (struct pollfd){ .fd = watch->fd, .events = POLLIN };
		loop->watches[loop->count++] = watch;
		return;
	}

	struct io_uring_sqe *entry = io_uring_get_sqe(&loop->uring);

	io_uring_prep_poll_add(entry, watch->fd, POLLIN);
	io_uring_sqe_set_data(entry, watch);
}

static void turn_with_uring(struct loop *loop)
{
	struct io_uring_cqe *event;
	int status = io_uring_submit_and_wait(&loop->uring, 1);

	if (status < 0 && status != -EINTR && status != -EAGAIN && status != -EBUSY) {
		errno = -status;
		err(1, "io_uring");
	}
	while (io_uring_peek_cqe(&loop->uring, &event) == 0) {
		struct watch *watch = io_uring_cqe_get_data(event);

		io_uring_cqe_seen(&loop->uring, event);
		watch->ready(watch);
	}
}

/* Backwards, so that what ready() adds at the end is left for the next turn. */
static void turn_with_poll(struct loop *loop)
{
	if (poll(loop->polled, loop->count, -1) <= 0)
		return;
	for (unsigned i = loop->count; i--;) {
		struct watch *watch = loop->watches[i];

		if (!loop->polled[i].revents)
			continue;
		loop->polled[i] = loop->polled[--loop->count];
		loop->watches[i] = loop->watches[loop->count];
		watch->ready(watch);
	}
}

void loop_turn(struct loop *loop)
{
	if (loop->refused)
		turn_with_poll(loop);
	else
		turn_with_uring(loop);
}
