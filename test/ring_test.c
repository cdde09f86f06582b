/* The rings on their own: a producer's pair, and the blocks'. One thread plays both ends. */
#include "gpu/dispatch.c" /* NOLINT(bugprone-suspicious-include): to move its private counts */
#include "shm/fifo.h"
#include "test/harness.h"

TestSuite(ring, .timeout = TEST_TIMEOUT_S);

static void fill_and_empty(struct rings *producer, struct rings *relay, uint32_t count)
{
	struct response response;
	struct request request;

	cr_assert(!request_waiting(relay) && !response_waiting(producer));
	for (uint32_t i = 0; i < count; i++) {
		cr_assert_not(rings_full(producer));
		request_slot(producer, 0)->operation = producer->request_count;
		request_publish(producer);
	}
	cr_assert_eq(rings_full(producer), count == producer->mask + 1);

	for (uint32_t i = 0; i < count; i++) {
		cr_assert(request_waiting(relay));
		request_take(relay, &request);
		response_slot(relay, i)->reason = request.operation;
	}
	cr_assert_not(response_waiting(producer));
	responses_publish(relay, count);
	for (uint32_t i = 0; i < count; i++) {
		cr_assert(response_waiting(producer));
		response_take(producer, &response);
		cr_assert_eq(response.reason, producer->response_count - 1);
	}
}

Test(ring, a_producers_rings_are_empty_and_full_when_they_should_be_across_the_wrap)
{
	for (uint32_t depth = 1; depth <= MAX_DEPTH; depth *= 4) {
		void *segment = calloc_aligned(1, rings_bytes(depth));
		struct rings producer = rings_attach(segment, depth), relay = producer;
		uint64_t state = depth;

		for (uint32_t round = 0; producer.request_count - FIRST_COUNT < 5 * MAX_DEPTH;
		     round++)
			fill_and_empty(&producer, &relay,
				       round % 2 ? random_between(&state, 1, depth) : depth);
		cr_assert_lt(producer.request_count, FIRST_COUNT, "the counts never wrapped");
		free(segment);
	}
}

Test(ring, a_raised_flag_is_answered_once_across_the_wrap)
{
	struct rings sleeper = { .own_flag = UINT32_MAX - 2 };
	struct rings waker = { .answered_flag = sleeper.own_flag };
	uint32_t flag = sleeper.own_flag;

	for (int i = 0; i < 5; i++) {
		cr_assert_not(flag_answer(&waker, &flag));
		flag_raise(&sleeper, &flag);
		cr_assert(flag_answer(&waker, &flag));
	}
}

struct block {
	struct block_request requests[BLOCK_SLOTS];
	struct block_response responses[BLOCK_SLOTS];
	uint32_t count;
};

/* Answers the next request, if it has come, with its operation for a result. */
static bool serve(struct block *block)
{
	const uint64_t *words = block->requests[block->count % BLOCK_SLOTS].words;
	struct block_response *response = &block->responses[block->count % BLOCK_SLOTS];
	uint8_t bytes[sizeof(struct pixring_job)];

	for (size_t i = 0; i < REQUEST_WORDS; i++) {
		if ((words[i] & 0xff) != BLOCK_STAMP(block->count))
			return false;
		memcpy(&bytes[i * WORD_PAYLOAD_BYTES], (const char *)&words[i] + 1,
		       WORD_PAYLOAD_BYTES);
	}
	memcpy(&response->result, &bytes[offsetof(struct pixring_job, operation)],
	       sizeof(uint32_t));
	response->word = RESPONSE_WORD(block->count, -EDOM, true);
	block->count++;
	return true;
}

static void fill_and_empty_block(struct dispatch *dispatch, struct block *block, uint32_t count)
{
	const uint32_t first = block->count;
	struct task task = { .work_ns = 1 };
	struct outcome outcome;

	for (uint32_t i = 0; i < count; i++) {
		task.cookie = task.job.operation = first + i;
		cr_assert_eq(dispatch_send(dispatch, &task), 0);
	}
	if (count == BLOCK_SLOTS)
		cr_assert_eq(dispatch_send(dispatch, &task), -1);
	for (uint32_t i = 0; i < count; i++) {
		cr_assert_not(dispatch_receive(dispatch, &outcome));
		cr_assert(serve(block) && dispatch_receive(dispatch, &outcome));
		cr_assert(outcome.cookie == first + i && outcome.result.u32[0] == first + i);
		cr_assert_eq(outcome.status, -EDOM);
	}
	cr_assert_not(serve(block));
}

/* Stamps wrap every 256 laps, and counts at 2^32. */
Test(ring, a_blocks_rings_are_empty_and_full_when_they_should_be_across_both_wraps)
{
	const uint32_t first = 0u - 512 * BLOCK_SLOTS;
	struct block block = { .count = first };
	struct grid_control control;
	struct dispatch dispatch;
	uint64_t state = 1;
	const struct dispatch_memory memory = { .requests = block.requests,
						.responses = block.responses,
						.control = &control };

	cr_assert_eq(dispatch_open(&dispatch, memory, 1, 1), 0);
	dispatch.books->sent = dispatch.books->done = first;
	for (uint32_t round = 0; block.count - first < 1024 * BLOCK_SLOTS; round++)
		fill_and_empty_block(&dispatch, &block,
				     round % 2 ? random_between(&state, 1, BLOCK_SLOTS)
					       : BLOCK_SLOTS);
	dispatch_close(&dispatch);
}
