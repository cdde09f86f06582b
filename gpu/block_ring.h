/* The rings between the relay and the blocks, which no producer can map. Host and device code
 * both include this, and the cpu engine's threads stand where the blocks stand.
 *
 * A block's poll crosses the link, and so would a second read for the request that it announced.
 * So the poll is the request: 16 lanes read the 16 words of a slot at once. Only a word is sure to
 * arrive whole, so each carries 7 bytes of the job above a stamp that changes with every lap of
 * the ring, and the request has come when all 16 stamps are right. */
#ifndef GPU_BLOCK_RING_H
#define GPU_BLOCK_RING_H

#include "pixring_job.h"

#define BLOCK_SLOTS 16
#define REQUEST_WORDS 16
#define WORD_PAYLOAD_BYTES 7

/* `count` is how many requests the ring has carried before this one. */
#define BLOCK_STAMP(count) (((count) / BLOCK_SLOTS + 1) & 0xff)

struct block_request {
	uint64_t words[REQUEST_WORDS];
};

/* Most results are all zero, and then only `word` is written. */
struct block_response {
	union pixring_result result;
	uint64_t word;
	uint64_t padding[3];
};

#define RESPONSE_WORD(count, status, has_result)                                                   \
	((uint32_t)((count) + 1) | (uint64_t)(uint16_t)(status) << 32 |                            \
	 (uint64_t)(has_result) << 48)
#define RESPONSE_ANSWERS(word, count) ((uint32_t)(word) == (uint32_t)((count) + 1))
#define RESPONSE_STATUS(word) ((int16_t)((word) >> 32))
#define RESPONSE_HAS_RESULT(word) ((word) >> 48)

/* Blocks that poll the host slow down those that work, so only the first `awake` do. The others
 * watch a copy of this in GPU memory, which the last block keeps fresh. */
struct grid_control {
	uint32_t awake;
	uint32_t stop; /* blocks leave, between jobs, when this is their launch's number */
};

/* How long the last block naps between looks while only block 0 is awake. */
#define DEEP_NAP_NS 16000

struct grid_arguments {
	const struct block_request *requests; /* BLOCK_SLOTS for each block */
	struct block_response *responses;     /* likewise */
	const uint64_t *control;              /* a struct grid_control, wherever the requests are */
	uint64_t *started;                    /* in host memory: the last block stores `launch` */
	uint64_t *mirror;                     /* the copy of `control` */
	uint32_t *counts;                     /* of each block's requests, kept between launches */
	uint32_t launch;
};

/* Where one_block leaves what a block function returned. */
struct block_report {
	union pixring_result result;
	int32_t status;
};

#endif
