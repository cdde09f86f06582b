/* A handle at awkward moments: when its server dies just after a wake-up, and in a cancelled
 * thread. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>

#include "test/harness.h"

TestSuite(handle, .timeout = TEST_TIMEOUT_S);

/* An edge-triggered loop gets one event for the two, so it must not be told to sleep again. */
Test(handle, arm_sees_the_servers_death_behind_an_unread_wake_up)
{
	struct server server = { 0 };
	struct pixring_completion done;

	server_start(&server, ON_CPU, NULL);

	struct pixring *ring = connect_to(server.socket);
	const struct pixring_request request = new_inversion(ring, 1, 1);
	struct pollfd hang_up = { .fd = pixring_fd(ring) };

	child_freeze(server.pid);
	cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	cr_assert_eq(pixring_arm(ring), 0);
	kill(server.pid, SIGCONT);
	cr_assert(becomes_readable(pixring_fd(ring), PATIENCE_NS));
	cr_assert(pixring_poll(ring, &done, 1) == 1 && done.status == 0);

	child_freeze(server.pid);
	cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	server_wait(&server, SIGKILL);
	await(poll(&hang_up, 1, 0) == 1);
	cr_assert_eq(pixring_arm(ring), 1);
	cr_assert(pixring_poll(ring, &done, 1) == 1 && done.status == -ECONNRESET);
	pixring_close(ring);
	server_stop(&server);
}

static void *close_while_cancelled(void *handle)
{
	struct pixring **ring = handle;

	pthread_cancel(pthread_self());
	pixring_close(*ring);
	*ring = NULL;
	pthread_testcancel();
	return NULL;
}

/* Cut short, it would hold a lock that every later connect, close and fork() needs. */
Test(handle, a_cancelled_thread_finishes_closing)
{
	struct pixring *ring = connect_to(shared_socket());
	pthread_t thread;
	void *outcome;

	cr_assert_eq(pthread_create(&thread, NULL, close_while_cancelled, &ring), 0);
	cr_assert_eq(pthread_join(thread, &outcome), 0);
	cr_assert_eq(outcome, PTHREAD_CANCELED);
	cr_assert_null(ring);
	pixring_close(connect_to(shared_socket()));
}
