#include "batch.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "shm/clock.h"

#define MAX_LANES 64                /* enough to hide a round trip, few enough to stay in cache */
#define STAGING_BYTES (4 << 20)     /* larger images get fewer lanes, but at least two */
#define ALIGNMENT 128               /* pixring_alloc()'s, kept for each staged image */
#define BURST 16                    /* requests for each visit to the rings */
#define HOLD_NS (50 * MICROSECOND)  /* how long a waiting thread keeps the handle to itself */
#define SLICE_NS (50 * MILLISECOND) /* between looks for Ctrl-C */

/* Where a request lives while it is in flight. Its address is the tag. */
struct lane {
	struct batch *batch;
	bool done;
	union pixring_result result;
};

struct batch {
	struct connection *connection;
	const struct task *task;
	int64_t opened_ns;

	/* Image i is staged, sent, finished and retired in lane `i & lane_mask`. These count the
	 * images that have got so far, as have all before them. */
	size_t staged, sent, finished, retired;
	size_t lane_mask;
	uint8_t *staging; /* `lane_bytes` for each lane: copies of its images that are not shared */
	size_t lane_bytes, offsets[RESULT];

	/* Any thread may collect a completion, so the rest is under the connection's lock. */
	unsigned in_flight;
	int status;
	const char *text;            /* NULL: pixring_error() */
	struct buffer *held[RESULT]; /* once abandoned */
	struct batch *next;
	struct lane lanes[];
};

static bool is_copied(const struct task *task, enum role role)
{
	return task->stacks[role].data && !task->shared[role];
}

struct batch *batch_open(struct connection *connection, const struct task *task)
{
	struct batch plan = { .connection = connection, .task = task, .opened_ns = clock_ns() };
	size_t lanes = 1;

	/* Where it can, the output takes the input's place at offset 0, to spare the cache. */
	bool one_copy = task->in_place && is_copied(task, INPUT) &&
			task->stacks[INPUT].image_bytes == task->stacks[OUTPUT].image_bytes;

	for (enum role role = INPUT; role < (one_copy ? OUTPUT : RESULT); role++) {
		plan.offsets[role] = plan.lane_bytes;
		if (is_copied(task, role))
			plan.lane_bytes += roundup(task->stacks[role].image_bytes, ALIGNMENT);
	}
	while (lanes < MIN(task->count, MAX_LANES) &&
	       (lanes == 1 || 2 * lanes * plan.lane_bytes <= STAGING_BYTES))
		lanes *= 2;
	plan.lane_mask = lanes - 1;

	struct batch *batch = malloc(sizeof(*batch) + lanes * sizeof(struct lane));

	if (batch)
		*batch = plan;
	return batch;
}

static struct lane *lane_of(struct batch *batch, size_t index)
{
	return &batch->lanes[index & batch->lane_mask];
}

static uint8_t *copy_of(const struct batch *batch, size_t index, enum role role)
{
	return batch->staging + (index & batch->lane_mask) * batch->lane_bytes +
	       batch->offsets[role];
}

/* Outside the lock: copies in the next images that have a lane. */
static void stage(struct batch *batch)
{
	const struct task *task = batch->task;
	size_t end =
		MIN(MIN(task->count, batch->retired + batch->lane_mask + 1), batch->sent + BURST);
	/* A loaded operation may read its output, or leave some of it as it is. */
	enum role last = task->operation >= PIXRING_FIRST_LOADED ? OUTPUT : OPERAND;

	for (; batch->staged < end; batch->staged++)
		for (enum role role = INPUT; role <= last; role++)
			if (is_copied(task, role))
				stack_gather(&task->stacks[role], batch->staged,
					     copy_of(batch, batch->staged, role));
}

/* Outside the lock: copies out the finished images, which frees their lanes. */
static void retire(struct batch *batch)
{
	const struct task *task = batch->task;

	for (; batch->retired < batch->finished; batch->retired++) {
		size_t index = batch->retired;

		if (is_copied(task, OUTPUT))
			stack_scatter(&task->stacks[OUTPUT], index, copy_of(batch, index, OUTPUT));
		if (task->stacks[RESULT].data)
			stack_scatter(&task->stacks[RESULT], index,
				      lane_of(batch, index)->result.bytes);
	}
	stack_flush();
}

static void note_failure(struct batch *batch, int status, const char *text)
{
	if (!batch->status) {
		batch->status = status;
		batch->text = text;
	}
}

static struct pixring_image image_to_send(const struct batch *batch, size_t index, enum role role)
{
	const struct stack *stack = &batch->task->stacks[role];
	struct pixring_image image = stack->image;

	if (batch->task->shared[role]) {
		image.data = stack_image(stack, index);
		image.stride = stack->steps[ROWS];
	} else if (stack->data) {
		image.data = copy_of(batch, index, role);
	}
	return image;
}

static void send_staged(struct batch *batch)
{
	struct connection *connection = batch->connection;
	struct pixring_request requests[BURST];
	unsigned count = 0;

	/* A call that was interrupted must not write over the results of a later one. */
	if (batch->sent == batch->staged || batch->status || connection->late_writers)
		return;
	for (size_t index = batch->sent; index < batch->staged; index++) {
		*lane_of(batch, index) = (struct lane){ .batch = batch };
		requests[count++] =
			(struct pixring_request){ .tag = (uintptr_t)lane_of(batch, index),
						  .operation = batch->task->operation,
						  .input = image_to_send(batch, index, INPUT),
						  .operand = image_to_send(batch, index, OPERAND),
						  .output = image_to_send(batch, index, OUTPUT),
						  .params = batch->task->params };
	}

	int fitted = pixring_submit(connection->ring, requests, count);

	if (fitted < 0) {
		connection->failure = fitted;
	} else {
		batch->sent += fitted;
		batch->in_flight += fitted;
	}
}

static void free_abandoned(struct batch *batch)
{
	struct connection *connection = batch->connection;
	struct batch **link = &connection->abandoned;

	while (*link != batch)
		link = &(*link)->next;
	*link = batch->next;
	connection->late_writers -= batch->held[OUTPUT] != NULL;
	for (enum role role = INPUT; role < RESULT; role++)
		if (batch->held[role])
			buffer_release(batch->held[role]);
	pixring_free(connection->ring, batch->staging);
	free(batch);
}

static void deliver(const struct pixring_completion *completion)
{
	struct lane *lane = (struct lane *)(uintptr_t)completion->tag;
	struct batch *batch = lane->batch;

	lane->done = !completion->status;
	lane->result = completion->result;
	if (completion->status)
		note_failure(batch, completion->status,
			     pixring_explain(completion->status, completion->reason));
	if (!--batch->in_flight && !batch->task)
		free_abandoned(batch);
}

/* Hands completions to their batches, whichever thread's they are. Returns false if there is no
 * news. */
static bool collect(struct connection *connection, bool wait)
{
	struct pixring_completion completions[MAX_LANES];
	int count = wait ? pixring_wait(connection->ring, completions, MAX_LANES, HOLD_NS)
			 : pixring_poll(connection->ring, completions, MAX_LANES);

	if (!count || count == -ETIMEDOUT)
		return false;
	if (count < 0 && count != -EINTR)
		connection->failure = count;
	for (int i = 0; i < count; i++)
		deliver(&completions[i]);
	return connection->collected = true;
}

/* Returns after news for any batch, a signal or a slice of time. Drops the lock to sleep. */
static void await_news(struct connection *connection)
{
	if (connection->watched) {
		struct timespec until = clock_timespec(clock_ns() + SLICE_NS);

		pthread_cond_clockwait(&connection->news, &connection->lock, CLOCK_MONOTONIC,
				       &until);
	} else if (!collect(connection, true) && !pixring_arm(connection->ring)) {
		struct pollfd wake = { .fd = pixring_fd(connection->ring), .events = POLLIN };

		connection->watched = true;
		pthread_mutex_unlock(&connection->lock);
		poll(&wake, 1, SLICE_NS / MILLISECOND);
		pthread_mutex_lock(&connection->lock);
		connection->watched = false;
		collect(connection, false);
		pthread_cond_broadcast(&connection->news);
	}
}

static void count_finished(struct batch *batch)
{
	while (batch->finished < batch->sent && lane_of(batch, batch->finished)->done)
		batch->finished++;
	if (batch->connection->failure && batch->finished < batch->task->count)
		note_failure(batch, batch->connection->failure,
			     pixring_explain(batch->connection->failure, 0));
}

/* Whether the batch can go no further until some request completes. */
static bool is_blocked(const struct batch *batch)
{
	if (batch->status)
		return batch->in_flight;
	return batch->finished == batch->retired &&
	       (batch->sent < batch->staged || batch->staged == batch->task->count ||
		batch->staged > batch->retired + batch->lane_mask);
}

/* Trades requests for completions. Returns true if the batch has failed and drained. */
static bool exchange(struct batch *batch, bool wait)
{
	struct connection *connection = batch->connection;

	pthread_mutex_lock(&connection->lock);
	send_staged(batch);
	count_finished(batch);
	if (wait && is_blocked(batch))
		await_news(connection);
	else if (!connection->watched)
		collect(connection, false);
	count_finished(batch);

	bool failed = batch->status && !batch->in_flight;

	/* Nothing but itself will wake an event loop for a batch that could go on. */
	connection->collected |= !is_blocked(batch);
	pthread_mutex_unlock(&connection->lock);
	return failed;
}

static bool has_staging(struct batch *batch)
{
	struct connection *connection = batch->connection;
	size_t lanes = MIN(batch->lane_mask + 1, batch->task->count);
	void *staging;

	if (batch->staging || !batch->lane_bytes)
		return true;
	if (batch->status) /* batch_send() failed here, perhaps after a whole time-out */
		return false;
	pthread_mutex_lock(&connection->lock);
	batch->status = pixring_alloc(connection->ring, lanes * batch->lane_bytes, &staging);
	pthread_mutex_unlock(&connection->lock);
	batch->staging = staging;
	return staging;
}

void batch_send(struct batch *batch)
{
	if (!has_staging(batch))
		return;
	stage(batch);
	pthread_mutex_lock(&batch->connection->lock);
	send_staged(batch);
	pthread_mutex_unlock(&batch->connection->lock);
}

static bool advance(struct batch *batch, bool wait)
{
	if (connection_is_inherited(batch->connection)) {
		note_failure(batch, -ECHILD, pixring_explain(-ECHILD, 0));
		return true;
	}
	if (!batch->task->count || !has_staging(batch))
		return true;
	stage(batch);
	if (exchange(batch, wait))
		return true;
	retire(batch);
	if (batch->retired < batch->task->count)
		return false;
	atomic_store_explicit(&batch->connection->alive_ns, batch->opened_ns, memory_order_relaxed);
	return true;
}

bool batch_step(struct batch *batch)
{
	return advance(batch, false);
}

bool batch_wait(struct batch *batch)
{
	const int64_t until_ns = clock_coarse_ns() + SLICE_NS;

	while (!advance(batch, true))
		if (clock_coarse_ns() >= until_ns)
			return false;
	return true;
}

int batch_status(const struct batch *batch, const char **text)
{
	if (batch->status)
		*text = batch->text ? batch->text : pixring_error();
	return batch->status;
}

/* Keeps the memory that the server still uses, until deliver() has the last completion. */
static void abandon(struct batch *batch)
{
	struct connection *connection = batch->connection;

	for (enum role role = INPUT; role < RESULT; role++)
		if ((batch->held[role] = batch->task->shared[role]))
			batch->held[role]->users++;
	connection->late_writers += batch->held[OUTPUT] != NULL;
	batch->task = NULL;
	batch->next = connection->abandoned;
	connection->abandoned = batch;
}

void batch_close(struct batch *batch)
{
	struct connection *connection = batch->connection;

	if (connection_is_inherited(connection))
		return;
	pthread_mutex_lock(&connection->lock);
	if (batch->in_flight) {
		abandon(batch);
	} else {
		pixring_free(connection->ring, batch->staging);
		free(batch);
	}
	pthread_mutex_unlock(&connection->lock);
}

bool batches_arm(struct connection *connection)
{
	if (connection_is_inherited(connection))
		return true;
	pthread_mutex_lock(&connection->lock);
	bool news = connection->collected || pixring_arm(connection->ring);
	connection->collected = false;
	pthread_mutex_unlock(&connection->lock);
	return news;
}

void batches_forget(struct connection *connection)
{
	for (struct batch *batch = connection->abandoned, *next; batch; batch = next) {
		next = batch->next;
		free_abandoned(batch);
	}
}
