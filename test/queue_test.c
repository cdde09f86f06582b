/* Submitting and collecting, through a real server. */
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "test/cases.h"
#include "test/traffic.h"

ON_SHARED_SERVER(queue);

Test(queue, every_request_completes_once_with_its_own_tag_and_bytes_across_the_wrap)
{
	static const uint32_t depths[] = { 3, 16, 100, 256 };
	pid_t producers[COUNT_OF(depths)];

	traffic_prepare();
	for (uint32_t i = 0; i < COUNT_OF(depths); i++) {
		const struct traffic_plan plan = { shared_socket(), depths[i],
						   i % 2 ? PIXRING_NO_SPIN : 0, 500, i };

		producers[i] =
			in_child(traffic_run(plan, depths[i] < 100 ? 500 : 1000 - FIRST_COUNT));
	}
	for (size_t i = 0; i < COUNT_OF(depths); i++)
		cr_assert(child_succeeds(producers[i]));
}

static void fill_to_depth(uint32_t depth)
{
	struct pixring *own = require_connection(
		(struct pixring_options){ .socket = shared_socket(), .depth = depth });
	struct pixring_request *requests = calloc(depth + 1, sizeof(*requests));
	struct pixring_completion done;

	for (uint32_t i = 0; i <= depth; i++)
		requests[i] = i ? requests[0] : new_inversion(own, 1, 1);
	cr_assert_eq(pixring_submit(own, requests, depth + 1), (int)depth);

	/* It is collecting that makes room, and not completing. */
	await(pixring_arm(own) == 1);
	cr_assert_eq(pixring_submit(own, requests, 1), 0);
	cr_assert_eq(pixring_poll(own, &done, 1), 1);
	cr_assert_eq(pixring_submit(own, requests, 2), 1);
	for (uint32_t i = 0; i < depth; i++)
		cr_assert(pixring_wait(own, &done, 1, PATIENCE_NS) == 1 && done.status == 0);
	cr_assert_eq(pixring_poll(own, &done, 1), 0);
	pixring_close(own);
	free(requests);
}

Test(queue, submit_takes_depth_requests_and_then_one_for_each_collected)
{
	fill_to_depth(1);
	fill_to_depth(5);
	fill_to_depth(MAX_DEPTH);
}

Test(queue, a_buffer_rewritten_and_resubmitted_at_once_is_never_stale)
{
	const struct pixring_request request = new_inversion(ring, 64, 64);
	uint8_t right[64 * 64];

	for (int round = 0; round < 3000; round++) {
		memset(request.input.data, round, sizeof(right));
		memset(right, ~round, sizeof(right));
		cr_assert_eq(complete(ring, &request).status, 0);
		cr_assert(memcmp(request.output.data, right, sizeof(right)) == 0, "round %d",
			  round);
	}
}

Test(queue, an_empty_queue_polls_nothing_times_out_and_refuses_to_wait_for_ever)
{
	struct pixring_completion done;
	const int64_t start_ns = clock_ns();

	cr_assert_eq(pixring_poll(ring, &done, 1), 0);
	assert_fails(pixring_wait(ring, &done, 1, 0), -ETIMEDOUT, "in time");
	assert_fails(pixring_wait(ring, &done, 1, 5 * MILLISECOND), -ETIMEDOUT, "in time");
	cr_assert_geq(clock_ns() - start_ns, 5 * MILLISECOND);
	assert_fails(pixring_wait(ring, &done, 1, PIXRING_FOREVER), -ENOMSG, "outstanding");
}

/* The suite is linked with --wrap for each allocator that the library calls. */
static _Thread_local uint64_t allocations;

#define COUNTED(name, parameters, arguments)                                                       \
	void *__real_##name parameters;                                                            \
	void *__wrap_##name parameters                                                             \
	{                                                                                          \
		allocations++;                                                                     \
		return __real_##name arguments;                                                    \
	}

COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(reallocarray, (void *old, size_t count, size_t size), (old, count, size))

#define BUSY_REQUESTS 10000

static void keep_busy_under_a_tracer(void)
{
	struct pixring *own =
		require_connection((struct pixring_options){ .socket = shared_socket() });
	const struct pixring_request request = new_inversion(own, 8, 8);
	const uint64_t at_start = allocations;
	struct pixring_completion done;

	require(at_start && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
	for (int submitted = 0, completed = 0; completed < BUSY_REQUESTS;) {
		submitted += pixring_submit(own, &request, submitted < BUSY_REQUESTS);
		completed += pixring_poll(own, &done, 1) == 1 && done.status == 0;
	}
	require(allocations == at_start);
}

Test(queue, a_busy_producer_makes_no_system_call_and_no_allocation)
{
	int status, stops = 0;

	skip_unless_able("trace a process", require(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0));

	const int64_t start_ns = clock_ns();
	const pid_t child = in_child(keep_busy_under_a_tracer());

	/* It stops once for its signal, and then before and after each system call. */
	for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); stops++)
		ptrace(PTRACE_SYSCALL, child, 0, 0);
	cr_assert_eq(status, 0);
	/* Whenever this machine leaves it unanswered for 10 ms, it asks if the server lives. */
	cr_assert_leq(stops / 2, 5 + (clock_ns() - start_ns) / (10 * MILLISECOND));
}

/* For the GPU engines, the bystander of a thousand kills in test/death_test.c shows the same. */
Test(queue, the_servers_memory_does_not_grow_with_requests)
{
	struct server server = { 0 };

	server_start(&server, ON_CPU, NULL);

	struct pixring *own = connect_to(server.socket);
	const struct pixring_request request = new_inversion(own, 1, 1);

	flood(own, &request, 5000);

	const struct census before = census_take(server.socket, INT64_MAX);

	flood(own, &request, 500000);
	census_require_no_growth(before, census_take(server.socket, INT64_MAX));
	pixring_close(own);
	server_stop(&server);
}
