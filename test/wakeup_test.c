/* Producers that sleep, in the library or in loops of their own. */
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "test/harness.h"
#include "test/traffic.h"

TestSuite(wakeup, .timeout = TEST_TIMEOUT_S);

/* Returns whether the completion came before the arming. */
static bool race_once(struct pixring *ring, const struct pixring_request *request, unsigned delay)
{
	struct pixring_completion done;

	require(pixring_submit(ring, request, 1) == 1);
	while (delay--)
		spin_pause();

	const bool early = pixring_arm(ring);

	/* A wake-up of an earlier round may still come, so be ready to arm again. */
	for (bool ready = early; !ready || pixring_poll(ring, &done, 1) != 1;
	     ready = pixring_arm(ring))
		require(ready || becomes_readable(pixring_fd(ring), PATIENCE_NS));
	require(done.status == (request->operation ? 0 : -EOPNOTSUPP));
	return early;
}

/* The delay before arming is steered to the moment when the response is published, where either
 * side can win. With one request in flight, a lost wake-up is a hang. Returns how often the
 * completion came first. */
static unsigned race(struct pixring *ring, const struct pixring_request *request, unsigned rounds,
		     unsigned max_delay)
{
	unsigned delay = 0, early = 0;

	for (unsigned round = 0; round < rounds; round++) {
		if (race_once(ring, request, delay)) {
			early++;
			delay -= delay > 0;
		} else {
			delay += delay < max_delay; /* on one core no delay is enough */
		}
	}
	cr_log_info("%u of %u completions came before the arming", early, rounds);
	cr_assert_lt(early, rounds, "the producer never slept");
	return early;
}

/* The relay answers a bad request by itself, and so at a steady moment that can be aimed at. */
Test(wakeup, none_is_lost_in_a_million_races_with_the_relay)
{
	struct pixring *ring = connect_to(shared_socket());

	cr_assert_gt(race(ring, &(struct pixring_request){ .operation = 0 }, 1000000, 100), 0);
	pixring_close(ring);
}

Test(wakeup, none_is_lost_in_races_with_the_engine)
{
	struct pixring *ring = connect_to(shared_socket());
	const struct pixring_request request = new_inversion(ring, 1, 1);

	race(ring, &request, 5000, 2000);
	pixring_close(ring);
}

static void run_own_loop(void (*sleep_until_readable)(void *loop, int fd), void *loop)
{
	struct pixring_completion done;
	struct traffic traffic;
	unsigned sleeps = 0;

	traffic_open(&traffic, (struct traffic_plan){
				       .socket = shared_socket(), .depth = 4, .large_one_in = 50 });
	while (traffic.completed < 1000 || sleeps < 10) {
		traffic_fill(&traffic);
		if (pixring_arm(traffic.ring) == 0) {
			sleep_until_readable(loop, pixring_fd(traffic.ring));
			sleeps++;
		}
		while (pixring_poll(traffic.ring, &done, 1) == 1)
			traffic_check(&traffic, &done);
	}
	traffic_drain(&traffic);
	pixring_close(traffic.ring);
}

struct epoll_loop {
	int fd;
	uint32_t events;
};

static void sleep_in_epoll(void *context, int fd)
{
	const struct epoll_loop *loop = context;
	struct epoll_event event = { .events = loop->events };

	cr_assert(epoll_ctl(loop->fd, EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST);
	cr_assert_eq(epoll_wait(loop->fd, &event, 1, PATIENCE_NS / MILLISECOND), 1);
}

Test(wakeup, completions_arrive_in_the_producers_own_epoll_loop_by_level_or_edge)
{
	run_own_loop(sleep_in_epoll, &(struct epoll_loop){ epoll_create1(0), EPOLLIN });
	run_own_loop(sleep_in_epoll, &(struct epoll_loop){ epoll_create1(0), EPOLLIN | EPOLLET });
}

static void sleep_in_uring(void *uring, int fd)
{
	struct __kernel_timespec patience = { .tv_sec = PATIENCE_NS / SECOND };
	struct io_uring_cqe *event;

	io_uring_prep_poll_add(io_uring_get_sqe(uring), fd, POLLIN);
	cr_assert_eq(io_uring_submit(uring), 1);
	cr_assert_eq(io_uring_wait_cqe_timeout(uring, &event, &patience), 0);
	cr_assert_eq(event->res, POLLIN);
	io_uring_cqe_seen(uring, event);
}

Test(wakeup, completions_arrive_in_the_producers_own_io_uring_loop)
{
	struct io_uring uring;

	if (io_uring_queue_init(4, &uring, 0))
		cr_skip_test("io_uring is refused here");
	run_own_loop(sleep_in_uring, &uring);
	io_uring_queue_exit(&uring);
}

Test(wakeup, the_descriptor_stays_quiet_unless_armed)
{
	struct pixring *ring = connect_to(shared_socket());
	const struct pixring_request request = new_inversion(ring, 1, 1);
	struct pixring_completion done;

	for (int i = 0; i < 10; i++) {
		cr_assert_eq(pixring_submit(ring, &request, 1), 1);
		await(pixring_poll(ring, &done, 1) == 1);
		cr_assert_not(becomes_readable(pixring_fd(ring), 0));
	}
	cr_assert_eq(pixring_arm(ring), 0);
	cr_assert_not(becomes_readable(pixring_fd(ring), 0));
	cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	cr_assert(becomes_readable(pixring_fd(ring), PATIENCE_NS));
	cr_assert_eq(pixring_poll(ring, &done, 1), 1);
	pixring_close(ring);
}

static void ignore(int signal)
{
	(void)signal;
}

static void work_under_signals(void)
{
	struct pixring *ring = require_connection(
		(struct pixring_options){ .socket = shared_socket(), .flags = PIXRING_NO_SPIN });
	struct pixring_completion done;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	require(pixring_wait(ring, &done, 1, PATIENCE_NS) == -EINTR);

	const struct pixring_request request = new_inversion(ring, 1000, 1000);

	for (int i = 0; i < 10; i++)
		require(pixring_run(ring, &request, NULL) == 0);
}

Test(wakeup, a_signal_interrupts_wait_but_not_alloc_or_run)
{
	shared_socket();
	cr_assert(child_succeeds(in_child(work_under_signals())));
}
