#include "gpu/dispatch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "shm/image.h"

static_assert(sizeof(struct pixring_job) == (size_t)REQUEST_WORDS * WORD_PAYLOAD_BYTES,
	      "a job fills a slot");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the GPU unpacks the words");

/* A request written through the cache reaches a block 0.2 us sooner, and one streamed past it costs
 * the host half as much. Stream from this many in flight. */
#define STREAMING_DEPTH 8

struct flight {
	uint64_t cookie;
	uint32_t charge_ns;
	uint32_t operation;
};

/* What the host knows of one block. */
struct block_books {
	uint32_t sent, done;
	uint32_t load_ns;
	uint32_t watched; /* `done`, since `watched_ns` */
	int64_t watched_ns;
	struct flight flights[BLOCK_SLOTS];
};

int dispatch_open(struct dispatch *dispatch, struct dispatch_memory memory, uint32_t blocks,
		  uint32_t spread)
{
	*dispatch = (struct dispatch){ .memory = memory,
				       .books = calloc(blocks, sizeof(*dispatch->books)),
				       .blocks = blocks,
				       .spread = spread < blocks ? spread : blocks,
				       .awake = 1 };
	memory.control->awake = 1;
	return dispatch->books ? 0 : -ENOMEM;
}

void dispatch_close(struct dispatch *dispatch)
{
	free(dispatch->books);
}

static uint32_t groups_of(uint32_t blocks)
{
	return (blocks + 63) / 64;
}

static void set_awake(struct dispatch *dispatch, uint32_t awake)
{
	dispatch->awake = awake;
	store_relaxed(&dispatch->memory.control->awake, awake);
	dispatch->unflushed = true;
}

static void want_awake(struct dispatch *dispatch, uint32_t blocks)
{
	if (blocks > dispatch->peak)
		dispatch->peak = blocks;
	if (blocks > dispatch->awake)
		set_awake(dispatch, blocks);
}

/* The lowest, so that light traffic keeps to the few blocks that are awake. */
static uint32_t first_idle(const struct dispatch *dispatch)
{
	const uint64_t *group = dispatch->busy; /* the last is never full */

	while (!~*group)
		group++;
	return (uint32_t)(group - dispatch->busy) * 64 + __builtin_ctzll(~*group);
}

/* Once `spread` blocks are busy the link is full, and a block whose next request already waits
 * wastes none of it on polling. */
static int choose_block(struct dispatch *dispatch, uint64_t work_ns)
{
	const uint32_t idle = first_idle(dispatch);

	/* The first of a burst does better behind block 0 than in a block that is fast asleep. */
	if (idle == 1 && dispatch->awake == 1 && dispatch->books[0].load_ns < DEEP_NAP_NS / 2 &&
	    work_ns < DEEP_NAP_NS / 2 && dispatch->blocks > 1) {
		want_awake(dispatch, 2);
		return 0;
	}
	if (idle < dispatch->spread)
		return (int)idle;
	/* The task's own size does not count, or small tasks would starve large ones. */
	for (uint32_t tries = 0; tries < dispatch->spread && !dispatch->full; tries++) {
		const uint32_t block = dispatch->turn;
		const struct block_books *books = &dispatch->books[block];

		dispatch->turn = block + 1 < dispatch->spread ? block + 1 : 0;
		if (books->sent - books->done < BLOCK_SLOTS && books->load_ns < BLOCK_BUDGET_NS)
			return (int)block;
	}
	dispatch->full = true;
	return idle < dispatch->blocks ? (int)idle : -1;
}

/* Word `i` of a request, with any byte where its stamp will go. */
static inline uint64_t unstamped(const struct pixring_job *job, size_t i)
{
	uint64_t word;

	memcpy(&word, (const char *)job + (i ? i * WORD_PAYLOAD_BYTES - 1 : 0), sizeof(word));
	return i ? word : word << 8;
}

/* [block request] The pixels were visible to all before this began: the relay has seen them
 * announced, and any other caller has fenced. The words may land in any order. */
static inline void write_request(struct block_request *slot, const struct pixring_job *job,
				 uint64_t stamp, bool streaming)
{
#pragma GCC unroll 8
	for (size_t i = 0; i < REQUEST_WORDS; i += 2) {
		const word_pair bare = { unstamped(job, i), unstamped(job, i + 1) };

		store_pair(&slot->words[i], (bare & ~UINT64_C(0xff)) | stamp, streaming);
	}
}

static bool fits_inbox(const struct pixring_image *image)
{
	const uint64_t bytes = image_bytes(image);

	return bytes && bytes <= INBOX_BYTES && bytes % sizeof(word_pair) == 0 &&
	       image->stride == image_row_bytes(image);
}

/* Writes are posted, so pushing the pixels is quicker than the block's asking for them. memcpy()
 * takes 0.1 us longer over write-combined memory than this loop. */
static void *push_pixels(const struct dispatch_memory *memory, uint32_t block,
			 const struct pixring_image *image)
{
	volatile word_pair *inbox = (word_pair *)(memory->inboxes + (size_t)block * INBOX_BYTES);
	const char *from = image->data, *end = from + image_bytes(image);

#pragma GCC unroll 4
	for (word_pair pixels; from < end; from += sizeof(pixels)) {
		memcpy(&pixels, from, sizeof(pixels));
		*inbox++ = pixels;
	}
	fence_write_combined(); /* [block request] */
	return memory->device_inboxes + (size_t)block * INBOX_BYTES;
}

int dispatch_send(struct dispatch *dispatch, const struct task *task)
{
	const int chosen = choose_block(dispatch, task->work_ns);

	if (chosen < 0)
		return -1;

	const uint32_t block = chosen;
	const bool is_long = task->work_ns > BLOCK_BUDGET_NS;
	struct block_books *books = &dispatch->books[block];
	struct block_request *slot =
		&dispatch->memory.requests[(size_t)block * BLOCK_SLOTS + books->sent % BLOCK_SLOTS];
	struct flight *flight = &books->flights[books->sent % BLOCK_SLOTS];
	const struct pixring_job *job = &task->job;
	struct pixring_job pushed;

	if (dispatch->memory.inboxes && dispatch->in_flight < INBOXES &&
	    books->sent == books->done && fits_inbox(&job->input)) {
		pushed = *job;
		pushed.input.data = push_pixels(&dispatch->memory, block, &job->input);
		job = &pushed;
	}
	if (dispatch->in_flight < STREAMING_DEPTH)
		write_request(slot, job, BLOCK_STAMP(books->sent), false);
	else
		write_request(slot, job, BLOCK_STAMP(books->sent), true);
	dispatch->unflushed = true;

	*flight = (struct flight){ task->cookie,
				   is_long ? BLOCK_BUDGET_NS + 1 : (uint32_t)task->work_ns,
				   job->operation };
	books->sent++;
	books->load_ns += flight->charge_ns;
	dispatch->busy[block / 64] |= UINT64_C(1) << block % 64;
	dispatch->in_flight++;
	if (is_long)
		store_relaxed(&dispatch->long_tasks, dispatch->long_tasks + 1);
	want_awake(dispatch, block + 1);
	return chosen;
}

static const struct block_response *next_response(const struct dispatch *dispatch, uint32_t block)
{
	return &dispatch->memory.responses[(size_t)block * BLOCK_SLOTS +
					   dispatch->books[block].done % BLOCK_SLOTS];
}

/* No branch here depends on a response, so the cache misses of a whole group overlap. */
static uint64_t poll_group(const struct dispatch *dispatch, uint32_t group)
{
	uint64_t answered = 0;
	const struct block_response *rings =
		&dispatch->memory.responses[(size_t)group * 64 * BLOCK_SLOTS];
	const struct block_books *books = &dispatch->books[(size_t)group * 64];

	for (uint64_t busy = dispatch->busy[group]; busy; busy &= busy - 1) {
		const size_t bit = __builtin_ctzll(busy), done = books[bit].done;
		const uint64_t word =
			load_relaxed(&rings[bit * BLOCK_SLOTS + done % BLOCK_SLOTS].word);

		answered |= (uint64_t)RESPONSE_ANSWERS(word, done) << bit;
	}
	return answered;
}

bool dispatch_receive(struct dispatch *dispatch, struct outcome *outcome)
{
	if (dispatch->unflushed) {
		fence_write_combined();
		dispatch->unflushed = false;
	}
	/* One sweep and then false, so that a caller who drains also gets round to refilling. */
	while (!dispatch->answered) {
		if (dispatch->swept >= groups_of(dispatch->awake)) {
			dispatch->swept = 0;
			return false;
		}
		dispatch->answered = poll_group(dispatch, dispatch->swept++);
	}

	const uint32_t block = (dispatch->swept - 1) * 64 + __builtin_ctzll(dispatch->answered);
	const struct block_response *response = next_response(dispatch, block);
	const uint64_t word = load_acquire(&response->word); /* [block response] */
	struct block_books *books = &dispatch->books[block];
	const struct flight *flight = &books->flights[books->done++ % BLOCK_SLOTS];

	*outcome = (struct outcome){ .cookie = flight->cookie, .status = RESPONSE_STATUS(word) };
	if (RESPONSE_HAS_RESULT(word))
		outcome->result = response->result;

	books->load_ns -= flight->charge_ns;
	if (flight->charge_ns > BLOCK_BUDGET_NS)
		store_relaxed(&dispatch->long_tasks, dispatch->long_tasks - 1);
	dispatch->busy[block / 64] &= ~((uint64_t)(books->sent == books->done) << block % 64);
	dispatch->answered &= dispatch->answered - 1;
	dispatch->full = false;
	dispatch->in_flight--;
	return true;
}

void dispatch_tend(struct dispatch *dispatch)
{
	uint32_t awake = dispatch->peak ? dispatch->peak : 1;

	for (uint32_t group = 0; group < groups_of(dispatch->awake); group++) {
		uint64_t busy = dispatch->busy[group];
		uint32_t end = busy ? group * 64 + 64 - __builtin_clzll(busy) : 0;

		awake = end > awake ? end : awake;
	}
	if (awake != dispatch->awake)
		set_awake(dispatch, awake);
	dispatch->peak = 0;
}

uint32_t dispatch_overdue(struct dispatch *dispatch, int64_t now_ns, int64_t deadline_ns)
{
	for (uint32_t block = 0; block < dispatch->awake; block++) {
		struct block_books *books = &dispatch->books[block];
		const uint32_t operation = books->flights[books->done % BLOCK_SLOTS].operation;

		if (books->sent == books->done || operation < PIXRING_FIRST_LOADED)
			continue;
		if (books->watched != books->done || !books->watched_ns) {
			books->watched = books->done;
			books->watched_ns = now_ns;
		} else if (now_ns - books->watched_ns > deadline_ns &&
			   !RESPONSE_ANSWERS(load_relaxed(&next_response(dispatch, block)->word),
					     books->done)) {
			return operation;
		}
	}
	return 0;
}
