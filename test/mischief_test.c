/* Producers that break the rules, each beside a bystander that checks its own results. They use the
 * shared server, whose other tests are bystanders too. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "shm/image.h"
#include "test/cases.h"
#include "test/traffic.h"
#include "test/wire.h"

#define DEPTH 64

static struct bystander *bystander;
static struct wire wire;

static void arrive(void)
{
	bystander = bystander_start((struct traffic_plan){
		.socket = shared_socket(), .depth = 4, .flags = PIXRING_NO_SPIN });
	wire = wire_join(shared_socket(), DEPTH);
}

/* Criterion does not fail a test for its .fini, so each calls this itself. */
static void leave(void)
{
	wire_leave(&wire);
	traffic_run((struct traffic_plan){ .socket = shared_socket(), .depth = 4 }, 20);
	bystander_stop(bystander);
}

TestSuite(mischief, .init = arrive, .timeout = TEST_TIMEOUT_S);

static void assert_others_are_served(void)
{
	const uint64_t completed = load_relaxed(&bystander->completed);

	await(load_relaxed(&bystander->completed) > completed + 100);
}

Test(mischief, a_half_written_request_holds_up_only_its_writer)
{
	memset(request_slot(&wire.rings, 0), 0xff, sizeof(struct request) / 2);
	assert_others_are_served();
	cr_assert_not(response_waiting(&wire.rings));
	wire_require_service(&wire, 1);
	leave();
}

Test(mischief, a_stopped_producer_holds_up_only_itself_and_loses_nothing)
{
	struct bystander *stopped = bystander_start((struct traffic_plan){
		.socket = shared_socket(), .depth = 64, .large_one_in = 100 });

	for (int i = 0; i < 5; i++) {
		child_freeze(stopped->pid);
		assert_others_are_served();
		kill(stopped->pid, SIGCONT);
		assert_others_are_served();
	}
	bystander_stop(stopped);
	leave();
}

/* It overruns its own response ring, and fills its wake-up socket, which it has made blocking. */
Test(mischief, one_that_never_collects_or_reads_holds_up_only_itself)
{
	cr_assert_eq(fcntl(wire.wake, F_SETFL, 0), 0);
	for (int i = 0; i < 1000; i++) {
		flag_raise(&wire.rings, &wire.rings.header->asleep);
		wire_submit(&wire, (struct request){ .operation = 0 });
		await(response_waiting(&wire.rings));
		wire.rings.response_count++;
	}
	for (int i = 0; i < DEPTH; i++)
		wire_submit(&wire, wire_inversion(&wire));
	assert_others_are_served();
	leave();
}

Test(mischief, one_that_asks_and_never_listens_is_dropped)
{
	struct message question = { .type = MESSAGE_LOOKUP, .lookup.name = "invert" };
	const int64_t until_ns = clock_ns() + PATIENCE_NS;
	struct response response;

	while (message_send(wire.socket, &question, sizeof(question.lookup), NULL, 0) !=
	       -ECONNRESET)
		cr_assert_lt(clock_ns(), until_ns);
	cr_assert_not(wire_collect(&wire, &response));
	leave();
}

Test(mischief, doorbells_for_nothing_and_a_closed_wake_up_socket_harm_nobody)
{
	struct response response;

	for (int i = 0; i < 20000; i++)
		cr_assert_eq(doorbell_ring(wire.socket), 0);
	close(wire.wake);
	wire.wake = -1;
	flag_raise(&wire.rings, &wire.rings.header->asleep);
	wire_submit(&wire, wire_inversion(&wire));
	await(response_waiting(&wire.rings));
	response_take(&wire.rings, &response);
	cr_assert_eq(response.status, 0);
	leave();
}

/* The scribbles keep the sequence that makes the relay read each slot, or it would read none. */
Test(mischief, random_bytes_over_the_whole_segment_get_errors)
{
	struct response response;
	uint64_t state = 1;

	for (int round = 0; round < 30; round++) {
		random_fill(&state, wire.segment.base, wire.segment.bytes);
		for (int i = 0; i < DEPTH; i++)
			request_publish(&wire.rings);
		doorbell_ring(wire.socket);
		for (int i = 0; i < DEPTH; i++)
			cr_assert(wire_collect(&wire, &response) && response.status < 0);
	}
	wire_require_service(&wire, 1);
	leave();
}

/* Flips each field that an address comes from between a sound value and a wild one. */
static void keep_changing(struct request *slots)
{
	const struct request sound = wire_inversion(&wire);

	for (uint64_t state = 1;;) {
		const uint64_t chance = random_next(&state),
			       wild = chance >> 16 & -(chance >> 15 & 1);
		volatile struct wire_image *image = &slots[chance % DEPTH].output;

		image->offset = sound.output.offset + wild;
		image->stride = (uint32_t)wild;
		image->segment = (uint8_t)wild;
	}
}

Test(mischief, a_request_that_changes_after_it_is_published_is_served_as_checked_or_refused)
{
	const pid_t changer = in_child(keep_changing(wire.rings.requests));
	struct response response;
	unsigned served = 0, refused = 0;

	/* However late the changer gets a core, this goes on until it has both won and lost. */
	for (const int64_t until_ns = clock_ns() + 200 * MILLISECOND;
	     clock_ns() < until_ns || !served || !refused;) {
		cr_assert_lt(clock_ns(), until_ns + PATIENCE_NS, "%u served, %u refused", served,
			     refused);
		for (int i = 0; i < DEPTH; i++)
			wire_submit(&wire, wire_inversion(&wire));
		for (int i = 0; i < DEPTH; i++) {
			cr_assert(wire_collect(&wire, &response));
			cr_assert(!response.status || reason_text(response.reason));
			served += !response.status;
			refused += !!response.status;
		}
	}
	child_kill(changer);
	wire_require_service(&wire, 1);
	leave();
}

static void fill_rows(const struct pixring_image *image, uint64_t *state, int value)
{
	for (uint32_t y = 0; y < image->height; y++) {
		if (state)
			random_fill(state, image_row(image, y), image_row_bytes(image));
		else
			memset(image_row(image, y), value, image_row_bytes(image));
	}
}

static void fill_images(const struct pixring_job *job, uint64_t *state, int value)
{
	fill_rows(&job->input, state, value);
	fill_rows(&job->operand, state, value);
	fill_rows(&job->output, state, value);
}

/* Swings all of a request's pixels between black, white and noise for as long as it runs. */
static struct pixring_completion
complete_while_rewriting(struct pixring *ring, const struct test_case *test, uint64_t *state)
{
	struct pixring_request request = case_request(test);
	struct pixring_completion done;
	int64_t deadline = clock_ns() + PATIENCE_NS;
	int count;

	cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	do {
		uint32_t choice = random_between(state, 0, 2);

		fill_images(&test->task.job, choice == 2 ? state : NULL, choice ? 255 : 0);
		count = pixring_poll(ring, &done, 1);
	} while (!count && clock_ns() < deadline);
	cr_assert_eq(count, 1);
	return done;
}

Test(mischief, rewriting_pixels_in_mid_operation_spoils_only_that_result)
{
	struct pixring *ring = connect_to(shared_socket());
	uint64_t state = 5;

	for (uint32_t round = 0; round < 12 * BUILT_IN_COUNT; round++) {
		struct recipe recipe =
			recipe_random(&state, round % BUILT_IN_COUNT + 1, 16, round % 3 ? 64 : 600);
		struct test_case test = case_alloc(ring, &recipe);

		fill_images(&test.task.job, NULL, 0);
		case_remember(&test);
		for (int repeat = 0; repeat < 3; repeat++) {
			struct pixring_completion done =
				complete_while_rewriting(ring, &test, &state);

			cr_assert(!done.status || refusal_is_allowed(&test.task, done.reason), "%s",
				  pixring_explain(done.status, done.reason));
		}
		fill_images(&test.task.job, NULL, 0);
		case_check_untouched(&test);
		cr_assert_eq(pixring_free(ring, test.memory.base), 0);
		run_recipe(ring, &recipe);
	}
	pixring_close(ring);
	leave();
}

Test(mischief, one_that_truncates_its_rings_is_dropped)
{
	for (int i = 0; i < DEPTH; i++)
		wire_submit(&wire, wire_inversion(&wire));
	cr_assert_eq(ftruncate(wire.segment_fd, 0), 0);
	doorbell_ring(wire.socket);
	cr_assert_eq(wire_receive(wire.socket, NULL).type, 0);
	leave();
}

/* A CPU that touches the pixels meets SIGBUS. A GPU goes on with the pages that were pinned. */
Test(mischief, one_that_truncates_its_pixels_is_dropped_or_answered)
{
	const struct message question = { .type = MESSAGE_GROW, .grow.bytes = 2 << 20 };
	struct request requests[] = { wire_inversion(&wire), wire_inversion(&wire) };
	struct response response;
	int fds[MESSAGE_MAX_FDS], answered = 0;

	cr_assert_eq(wire_ask(wire.socket, question, sizeof(question.grow), fds).grow.segment, 1);
	cr_assert_eq(ftruncate(fds[0], 0), 0);
	requests[0].input.segment = 1;
	requests[1].input = requests[1].output =
		(struct wire_image){ .width = 1024, .height = 1024, .segment = 1 };
	wire_submit(&wire, requests[0]);
	wire_submit(&wire, requests[1]);
	while (answered < 2 && wire_collect(&wire, &response))
		answered++;
	if (test_engine_is("cpu"))
		cr_assert_eq(wire_receive(wire.socket, NULL).type, 0);
	leave();
}

static void punch(uint64_t offset)
{
	cr_assert_eq(fallocate(wire.segment_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			       (off_t)offset, (off_t)wire.segment.bytes),
		     0);
}

Test(mischief, holes_punched_in_its_pixels_or_rings_harm_nobody_else)
{
	struct response response;

	for (int i = 0; i < DEPTH; i++) {
		wire_submit(&wire, wire_inversion(&wire));
		punch(rings_bytes(DEPTH));
		cr_assert(wire_collect(&wire, &response) && response.status == 0);
	}
	for (int i = 0; i < DEPTH; i++) {
		wire_submit(&wire, wire_inversion(&wire));
		punch(0);
	}
	assert_others_are_served();
	leave();
}

static void flood_for_ever(void)
{
	struct pixring *ring =
		require_connection((struct pixring_options){ .socket = shared_socket() });
	const struct pixring_request request = new_inversion(ring, 128, 128);

	flood(ring, &request, UINT64_MAX);
}

Test(mischief, floods_of_small_jobs_starve_neither_small_nor_large_ones)
{
	pid_t flooders[6];

	for (size_t i = 0; i < COUNT_OF(flooders); i++)
		flooders[i] = in_child(flood_for_ever());
	assert_others_are_served();
	traffic_run(
		(struct traffic_plan){ .socket = shared_socket(), .depth = 2, .large_one_in = 2 },
		40);
	for (size_t i = 0; i < COUNT_OF(flooders); i++)
		child_kill(flooders[i]);
	leave();
}
