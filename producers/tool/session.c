#include "producers/tool/session.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "producers/common/private_server.h"
#include "producers/tool/budget.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "shm/clock.h"
#include "shm/image.h"

#define ALIGNMENT 128

/* The server frees a closed connection's memory soon, but not at once. */
#define RELEASE_WAIT_NS (2 * SECOND)
#define RELEASE_PAUSE_US 20000

/* Bytes in flight: a few 4K frames fill the link, and this much fits Docker's /dev/shm. */
static struct budget shared = BUDGET(32 << 20);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of everything below */
static pthread_cond_t collected = PTHREAD_COND_INITIALIZER;
static struct pixring *ring;
static struct private_server private_server;
static bool private_server_runs;
static bool watched;               /* a thread sleeps on the ring's descriptor, for all */
static size_t hopeless = SIZE_MAX; /* a size that waiting has not helped to get */
static atomic_bool lost;

/* A request's tag points to one. */
struct waiter {
	struct pixring_completion completion;
	bool done;
};

static bool lose(const char *cause)
{
	if (!atomic_exchange(&lost, true))
		say("%s", cause);
	return false;
}

static int connect_ring(void)
{
	struct pixring_options wanted = {
		.socket = private_server_runs ? private_server.socket : options.socket,
	};

	return pixring_connect(&ring, &wanted);
}

static bool ensure_connected(void)
{
	if (lost || ring)
		return !lost;

	const char *variable = getenv("PIXRING_SOCKET");
	int status = connect_ring();

	if (status == -ECONNREFUSED && !options.socket && !(variable && *variable)) {
		say("no server is running; starting a private pixringd for this run");
		lost = private_server_start(&private_server, (const char *[]){ NULL });
		if (lost)
			return false;
		private_server_runs = true;
		status = connect_ring();
	}
	return !status || lose(pixring_error());
}

static bool short_of_memory(int status)
{
	return status == -ENOSPC || status == -ENOMEM || status == -EDQUOT;
}

/* With nothing in flight. Segments that are too small for this image may be what is in its way,
 * and only closing gives them back. */
static int alloc_alone(size_t bytes, void **buffer)
{
	int64_t deadline = clock_ns() + RELEASE_WAIT_NS;
	int status = pixring_alloc(ring, bytes, buffer);

	if (!short_of_memory(status))
		return status;
	pixring_close(ring);
	ring = NULL;
	do {
		usleep(RELEASE_PAUSE_US);
		status = ring ? 0 : connect_ring();
		if (!status)
			status = pixring_alloc(ring, bytes, buffer);
	} while ((short_of_memory(status) || status == -EUSERS) && (!ring || bytes < hopeless) &&
		 clock_ns() < deadline);
	if (status && bytes < hopeless)
		hopeless = bytes;
	return status;
}

/* Returns the buffer or NULL. Either way the caller then holds `*share` of the budget. */
static void *alloc_shared(const char *path, size_t bytes, uint64_t *share)
{
	void *buffer = NULL;

	budget_take(&shared, *share = bytes);
	pthread_mutex_lock(&lock);

	int status = ensure_connected() ? pixring_alloc(ring, bytes, &buffer) : 0;

	if (short_of_memory(status)) {
		pthread_mutex_unlock(&lock);
		budget_give(&shared, *share);
		budget_take(&shared, *share = shared.limit);
		pthread_mutex_lock(&lock);
		status = lost ? 0 : alloc_alone(bytes, &buffer);
	}
	if (short_of_memory(status) && ring)
		say("%s: %s", path, pixring_error());
	else if (status)
		lose(pixring_error());
	pthread_mutex_unlock(&lock);
	return status ? NULL : buffer;
}

/* Hands one completion to its thread, or sleeps, unlocked, until there may be one. */
static void collect(void)
{
	struct pixring_completion completion;

	if (pixring_poll(ring, &completion, 1) == 1) {
		*(struct waiter *)(uintptr_t)completion.tag = (struct waiter){ completion, true };
	} else if (!pixring_arm(ring)) {
		struct pollfd wake_up = { .fd = pixring_fd(ring), .events = POLLIN };

		watched = true;
		pthread_mutex_unlock(&lock);
		poll(&wake_up, 1, -1);
		pthread_mutex_lock(&lock);
		watched = false;
	}
	pthread_cond_broadcast(&collected);
}

/* There are fewer threads than the ring has slots, so a request always fits. */
static bool submit_and_wait(struct pixring_request request, struct pixring_completion *completion)
{
	struct waiter waiter = { 0 };

	request.tag = (uintptr_t)&waiter;
	pthread_mutex_lock(&lock);
	if (pixring_submit(ring, &request, 1) == 1)
		while (!waiter.done) {
			if (watched)
				pthread_cond_wait(&collected, &lock);
			else
				collect();
		}
	pthread_mutex_unlock(&lock);

	*completion = waiter.completion;
	if (!waiter.done)
		return lose(pixring_error());
	if (completion->status == -ECONNRESET)
		return lose(pixring_explain(completion->status, completion->reason));
	return true;
}

static size_t room_for(const struct pixring_image *image)
{
	return (image_bytes(image) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Returns the image's copy at `*cursor`, which it advances. An unused image stays all zero. */
static struct pixring_image copy_in(struct pixring_image image, uint8_t **cursor)
{
	if (image.width)
		image.data = memcpy(*cursor, image.data, image_bytes(&image));
	*cursor += room_for(&image);
	return image;
}

bool session_run(const char *path, const struct pixring_request *request,
		 struct pixring_completion *completion)
{
	bool in_place = request->output.data == request->input.data;
	size_t bytes = room_for(&request->input) + room_for(&request->operand) +
		       (in_place ? 0 : room_for(&request->output));
	uint64_t share;
	uint8_t *buffer = alloc_shared(path, bytes, &share), *cursor = buffer;
	bool answered = false;

	if (buffer) {
		struct pixring_request copy = *request;

		copy.input = copy_in(request->input, &cursor);
		copy.operand = copy_in(request->operand, &cursor);
		copy.output = in_place ? copy.input : copy_in(request->output, &cursor);
		answered = submit_and_wait(copy, completion);
		if (answered && copy.output.width)
			memcpy(request->output.data, copy.output.data, image_bytes(&copy.output));
		pthread_mutex_lock(&lock);
		pixring_free(ring, buffer);
		pthread_mutex_unlock(&lock);
	}
	budget_give(&shared, share);
	return answered;
}

bool session_lookup(const char *name, struct pixring_operation_info *info)
{
	if (!ensure_connected())
		return false;

	int status = pixring_lookup(ring, name, info);

	if (status == -EOPNOTSUPP && private_server_runs)
		return say(
			"%s: no such built-in operation; to load one, start pixringd --operation FILE",
			name);
	return !status || say("%s", pixring_error());
}

bool session_lost(void)
{
	return lost;
}

bool session_close(void)
{
	pixring_close(ring);
	return !private_server_runs || !private_server_stop(&private_server);
}
