/* The host's end of the block rings: picks a block for each task and collects the responses.
 * The queue and cpu engines share it. One thread makes all the calls, and none blocks. */
#ifndef GPU_DISPATCH_H
#define GPU_DISPATCH_H

#include "gpu/block_ring.h"
#include "gpu/engine.h"

/* A task queues behind others only while they are less work than this. */
#define BLOCK_BUDGET_NS 50000

#define MAX_BLOCKS 8192

/* Under light load a small image goes with its request, into GPU memory. */
#define INBOXES 2
#define INBOX_BYTES 4096

struct dispatch_memory {
	struct block_request *requests;   /* zeroed; never read, as it may be write-combined */
	struct block_response *responses; /* zeroed */
	struct grid_control *control;
	uint8_t *inboxes, *device_inboxes; /* one memory, seen from each side; or NULL */
};

struct dispatch {
	struct dispatch_memory memory;
	struct block_books *books;
	uint32_t blocks;
	uint32_t spread; /* blocks to fill before a task queues behind another */
	uint32_t awake;  /* every busy block is below this */
	uint32_t peak;   /* blocks wanted since the last dispatch_tend() */
	uint32_t in_flight;
	uint32_t long_tasks; /* in flight and over the budget; other threads may read it */
	uint32_t turn;       /* the next block to queue on */
	bool full;           /* no block can queue more until something finishes */
	bool unflushed;
	uint32_t swept;    /* groups of 64 blocks, in the last of which... */
	uint64_t answered; /* ...these were found to have answered */
	uint64_t busy[MAX_BLOCKS / 64 + 1];
};

int dispatch_open(struct dispatch *dispatch, struct dispatch_memory memory, uint32_t blocks,
		  uint32_t spread);
void dispatch_close(struct dispatch *dispatch);

/* Returns the block that got the task, or -1 when all are full. */
int dispatch_send(struct dispatch *dispatch, const struct task *task);
bool dispatch_receive(struct dispatch *dispatch, struct outcome *outcome);

/* Sends blocks that were not needed since the last call back to sleep. */
void dispatch_tend(struct dispatch *dispatch);

/* Returns a loaded operation that calls to this have seen on one job for `deadline_ns`, or 0. */
uint32_t dispatch_overdue(struct dispatch *dispatch, int64_t now_ns, int64_t deadline_ns);

#endif
