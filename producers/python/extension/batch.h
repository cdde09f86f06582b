/* A stack of images as one pipelined batch of requests. */
#ifndef PYTHON_BATCH_H
#define PYTHON_BATCH_H

#include "connection.h"
#include "stack.h"

enum role {
	INPUT,
	OPERAND,
	OUTPUT,
	RESULT,
	ROLES
};

/* One operation on every image of a stack. */
struct task {
	uint32_t operation;
	bool in_place; /* the operation is known to allow its output to be its input */
	union pixring_params params;
	size_t count;
	struct stack stacks[ROLES];
	struct buffer *shared[RESULT]; /* holds a stack that is used where it lies; NULL: copy it */
};

/* Returns NULL for want of memory. The task and its arrays must last until batch_close(), which may
 * come at any time. A batch serves one thread at a time. */
struct batch *batch_open(struct connection *connection, const struct task *task);
void batch_close(struct batch *batch);

/* Sends the first images and no more. A copied output's `data` may still change afterwards. */
void batch_send(struct batch *batch);

/* These return true once the batch has ended, with nothing in flight. batch_step() does not wait
 * for completions, and batch_wait() gives up after about 50 ms. */
bool batch_step(struct batch *batch);
bool batch_wait(struct batch *batch);

/* How it ended: 0, or the first error and words that last until this thread's next call. */
int batch_status(const struct batch *batch, const char **text);

/* For an event loop that has stepped its batches: returns true if they should be stepped again,
 * or else the next completion will make pixring_fd() readable. */
bool batches_arm(struct connection *connection);

/* Frees the abandoned batches of a connection that is closing. */
void batches_forget(struct connection *connection);

#endif
