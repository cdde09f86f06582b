/* Each limit refuses at once and by name, and only the one who meets it. */
#include <errno.h>

#include "test/cases.h"
#include "test/traffic.h"
#include "test/wire.h"

TestSuite(limits, .timeout = TEST_TIMEOUT_S);

static struct server server;
static const struct pixring_options options = { .socket = server.socket };

static void assert_served_and_close(struct pixring *ring)
{
	const struct pixring_request request = new_inversion(ring, 1, 1);

	cr_assert_eq(complete(ring, &request).status, 0);
	cr_assert_eq(*(uint8_t *)request.output.data, 255);
	pixring_close(ring);
}

Test(limits, two_hundred_and_fifty_six_producers_work_at_once)
{
	static struct traffic producers[256];

	for (uint32_t i = 0; i < COUNT_OF(producers); i++)
		traffic_open(
			&producers[i],
			(struct traffic_plan){ .socket = shared_socket(), .depth = 4, .seed = i });
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT_OF(producers); i++)
			traffic_fill(&producers[i]);
		for (size_t i = 0; i < COUNT_OF(producers); i++)
			traffic_drain(&producers[i]);
	}
	for (size_t i = 0; i < COUNT_OF(producers); i++)
		pixring_close(producers[i].ring);
}

Test(limits, max_producers_refuses_one_more_until_one_leaves)
{
	struct pixring *extra;

	server_start(&server, ON_CPU, "--max-producers", "2", NULL);

	struct pixring *first = connect_to(server.socket), *second = connect_to(server.socket);

	assert_fails(pixring_connect(&extra, &options), -EUSERS, "--max-producers, 2");
	cr_assert_eq(status_number(server.socket, "max_producers"), 2, "status is no producer");
	for (int i = 0; i < 100; i++) {
		assert_served_and_close(second);
		second = connect_to(server.socket);
	}
	assert_served_and_close(first);
	assert_served_and_close(second);
	server_stop(&server);
}

Test(limits, max_producer_bytes_can_be_used_up_and_binds_each_producer_alone)
{
	unsigned pieces = 0;
	void *buffer;

	server_start(&server, ON_CPU, "--max-producer-bytes", "8M", NULL);

	struct pixring *greedy = connect_to(server.socket), *other = connect_to(server.socket);

	assert_fails(pixring_alloc(greedy, 8 << 20, &buffer), -EDQUOT,
		     "--max-producer-bytes, 8.0 MiB");
	while (pixring_alloc(greedy, 256 << 10, &buffer) == 0)
		pieces++;
	cr_assert(pieces >= 28 && pieces < 32, "%u quarters of a MiB", pieces);
	must_alloc(other, 7 << 20);
	assert_served_and_close(greedy);
	assert_served_and_close(other);
	server_stop(&server);
}

Test(limits, max_total_bytes_refuses_buffers_and_producers_until_memory_comes_free)
{
	struct pixring *late;
	void *buffer;

	server_start(&server, ON_CPU, "--max-total-bytes", "8M", NULL);

	struct pixring *greedy = connect_to(server.socket), *other = connect_to(server.socket);

	must_alloc(greedy, (8 << 20) - status_number(server.socket, "pinned_bytes"));
	assert_fails(pixring_alloc(other, 1 << 20, &buffer), -EDQUOT, "--max-total-bytes, 8.0 MiB");
	assert_fails(pixring_connect(&late, &options), -EDQUOT, "--max-total-bytes");
	assert_served_and_close(greedy);
	await(pixring_alloc(other, 7 << 20, &buffer) == 0);
	assert_served_and_close(other);
	server_stop(&server);
}

Test(limits, max_work_refuses_only_the_request_that_is_past_it)
{
	server_start(&server, ON_CPU, "--max-work-ms", "1", NULL);

	struct pixring *ring = connect_to(server.socket);
	const struct pixring_request under = new_inversion(ring, 900, 1000);
	const struct pixring_request over = new_inversion(ring, 1100, 1000);

	assert_fails(pixring_run(ring, &over, NULL), -E2BIG, "--max-work-ms");
	cr_assert_eq(pixring_run(ring, &under, NULL), 0);
	pixring_close(ring);
	server_stop(&server);
}

Test(limits, the_cpu_engine_refuses_a_match_that_would_take_a_core_minutes)
{
	server_start(&server, ON_CPU, NULL);

	struct pixring *ring = connect_to(server.socket);
	uint8_t *pixels = must_alloc(ring, (size_t)1300 * 1300);
	struct pixring_request request;

	pixring_prep_match(&request, pixring_grey(pixels, 1300, 1300),
			   pixring_grey(pixels, 512, 512), 0);
	assert_fails(pixring_run(ring, &request, NULL), -E2BIG, "--max-work-ms");
	pixring_close(ring);
	server_stop(&server);
}

Test(limits, depth_and_the_number_of_segments_are_bounded)
{
	const struct message grow = { .type = MESSAGE_GROW, .grow.bytes = 1 };
	struct wire wire = wire_join(shared_socket(), 1);
	const struct pixring_options deep = { .socket = shared_socket(), .depth = MAX_DEPTH + 1 };
	struct pixring *ring;

	assert_fails(pixring_connect(&ring, &deep), -EINVAL, "limit of 4096");
	for (uint32_t segment = 1; segment < MAX_SEGMENTS; segment++)
		cr_assert_eq(wire_ask(wire.socket, grow, sizeof(grow.grow), NULL).grow.segment,
			     segment);

	const struct message reply = wire_ask(wire.socket, grow, sizeof(grow.grow), NULL);

	cr_assert(reply.refusal.status == -EDQUOT && strstr(reply.refusal.text, "64 segments"));
	wire_require_service(&wire, 1);
}
