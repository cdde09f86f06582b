/* pixring_run(), and callers that were built against another version's structs. */
#include <errno.h>

#include "test/cases.h"
#include "test/traffic.h"

ON_SHARED_SERVER(run);

Test(run, works_on_strided_private_memory_and_writes_only_the_rows)
{
	uint64_t state = 1;

	for (uint32_t i = 0; i < 20 * BUILT_IN_COUNT; i++) {
		const struct recipe recipe = recipe_random(&state, i % BUILT_IN_COUNT + 1, 1, 48);
		struct test_case test =
			case_build(&recipe, aligned_alloc(128, case_bytes(&recipe)));
		const struct pixring_request request = case_request(&test);
		struct pixring_completion done;

		case_remember(&test);
		cr_assert_eq(pixring_run(ring, &request, &done), done.status);
		case_check(&test, done.status, done.reason, &done.result);
		free(test.memory.base);
	}
}

Test(run, mixes_private_and_shared_images)
{
	const struct pixring_image shared = pixring_grey(must_alloc(ring, 3), 3, 1);
	uint8_t first[] = { 1, 2, 3 }, last[3] = { 0 };
	struct pixring_request request;

	pixring_prep_invert(&request, pixring_grey(first, 3, 1), shared);
	cr_assert_eq(pixring_run(ring, &request, NULL), 0);
	cr_assert_arr_eq(shared.data, ((uint8_t[]){ 254, 253, 252 }), 3);
	pixring_prep_invert(&request, shared, pixring_grey(last, 3, 1));
	cr_assert_eq(pixring_run(ring, &request, NULL), 0);
	cr_assert_arr_eq(last, first, 3);
}

Test(run, leaves_other_completions_alone_even_when_the_ring_is_full)
{
	struct pixring_completion done;
	struct traffic traffic;

	traffic_open(&traffic, (struct traffic_plan){ .socket = shared_socket(), .depth = 8 });

	struct pixring_request request = new_inversion(traffic.ring, 8, 8);

	for (request.tag = 0; request.tag < 200; request.tag++) {
		traffic_fill(&traffic);
		cr_assert_eq(pixring_run(traffic.ring, &request, &done), 0);
		cr_assert_eq(done.tag, request.tag);
		cr_assert_eq(pixring_arm(traffic.ring), 1);
		traffic_collect(&traffic);
	}
	traffic_drain(&traffic);
	pixring_close(traffic.ring);
}

static int invert_pixel(struct pixring *own, uint8_t *pixel)
{
	struct pixring_request request;

	pixring_prep_invert(&request, pixring_grey(pixel, 1, 1), pixring_grey(pixel, 1, 1));
	return pixring_run(own, &request, NULL);
}

Test(run, late_answers_to_calls_that_timed_out_go_nowhere)
{
	struct server server = { 0 };
	const struct pixring_options hasty = { .socket = server.socket,
					       .timeout_ns = 50 * MILLISECOND };
	struct pixring_completion done;
	uint8_t abandoned = 10, later = 20;
	struct pixring *own, *never;
	void *buffer;

	server_start(&server, ON_CPU, NULL);
	await(pixring_connect(&own, &hasty) == 0);
	child_freeze(server.pid);
	assert_fails(invert_pixel(own, &abandoned), -ETIMEDOUT, "in time");
	assert_fails(invert_pixel(own, &abandoned), -ETIMEDOUT, "in time");
	assert_fails(pixring_alloc(own, 1 << 20, &buffer), -ETIMEDOUT, "in time");
	assert_fails(pixring_connect(&never, &hasty), -ETIMEDOUT, "in time");
	kill(server.pid, SIGCONT);

	await(invert_pixel(own, &later) == 0);
	cr_assert(abandoned == 10 && later == 235);
	await(status_number(server.socket, "pinned_bytes") > 1 << 20);
	await(pixring_alloc(own, 2 << 20, &buffer) == 0);

	const struct pixring_request request = new_inversion(own, 500, 500);

	cr_assert_eq(complete(own, &request).status, 0);
	cr_assert_eq(*(uint8_t *)request.output.data, 255);
	cr_assert_eq(pixring_poll(own, &done, 1), 0);
	pixring_close(own);
	server_stop(&server);
}

Test(run, newer_structs_work_while_their_new_fields_are_zero)
{
	struct {
		struct pixring_request known;
		uint64_t added;
	} requests[2] = { { new_inversion(ring, 1, 1), 0 }, { new_inversion(ring, 1, 1), 1 } };
	struct {
		struct pixring_completion known;
		uint64_t added;
	} done = { .added = 1 };

	requests[1].known.tag = 1;
	cr_assert_eq(pixring_submit_sized(ring, &requests->known, 2, sizeof(*requests)), 2);
	for (int i = 0; i < 2; i++) {
		cr_assert_eq(pixring_wait_sized(ring, &done.known, 1, PATIENCE_NS, sizeof(done)),
			     1);
		cr_assert_eq(done.known.reason, done.known.tag ? PIXRING_REASON_UNKNOWN : 0);
		cr_assert_eq(done.added, 0);
	}
	for (int i = 0; i < 2; i++)
		cr_assert_eq(pixring_run_sized(ring, &requests[i].known, &done.known,
					       sizeof(*requests), sizeof(done)),
			     i ? -EINVAL : 0);
}

Test(run, older_structs_are_neither_read_nor_written_past_their_end)
{
	const size_t request_size = offsetof(struct pixring_request, params);
	const size_t done_size = offsetof(struct pixring_completion, result);
	struct pixring_request request = new_inversion(ring, 1, 1);
	struct pixring_completion done = { .status = 1, .result.u32 = { 7 } };

	request.params.u32[0] = 1; /* which would be refused */
	cr_assert_eq(pixring_submit_sized(ring, &request, 1, request_size), 1);
	cr_assert_eq(pixring_wait_sized(ring, &done, 1, PATIENCE_NS, done_size), 1);
	cr_assert_eq(done.status, 0);
	cr_assert_eq(pixring_run_sized(ring, &request, &done, request_size, done_size), 0);
	cr_assert_eq(done.result.u32[0], 7);
}

Test(run, options_may_be_older_or_newer_but_not_unknown)
{
	struct {
		struct pixring_options known;
		uint64_t added;
	} options = { .known.socket = shared_socket() };
	struct pixring *own;

	cr_assert_eq(pixring_connect_sized(&own, &options.known, sizeof(options)), 0);
	pixring_close(own);
	options.added = 1;
	assert_fails(pixring_connect_sized(&own, &options.known, sizeof(options)), -EINVAL,
		     "unknown");
	options.known.flags = 1u << 31;
	assert_fails(pixring_connect(&own, &options.known), -EINVAL, "unknown");
	cr_assert_eq(pixring_connect_sized(&own, &options.known,
					   offsetof(struct pixring_options, flags)),
		     0);
	pixring_close(own);
}
