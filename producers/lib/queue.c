/* The producer's end of the rings. While requests flow, nothing here makes a system call. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "handle.h"

/* A producer that only polls, and hears nothing, asks the kernel about the server this often. */
#define SILENCE_NS (10 * MILLISECOND)

static inline void encode_image(const struct pixring *ring, const struct pixring_image *image,
				struct wire_image *wire)
{
	uint32_t segment = image->width ? heap_segment_of(ring, image->data) : NO_SEGMENT;

	*wire = (struct wire_image){
		.offset = segment == NO_SEGMENT
				  ? 0
				  : (uint8_t *)image->data - ring->segments[segment].base,
		.width = image->width,
		.height = image->height,
		.stride = image->stride,
		.type = image->type,
		.channels = image->channels,
		.bits = image->bits,
		.segment = (uint8_t)segment,
	};
}

void queue_push(struct pixring *ring, const struct pixring_request *request, uint16_t ticket)
{
	struct request *slot = request_slot(&ring->rings, 0);

	prefetch_to_write(&slot->sequence); /* so that both lines leave the relay's core at once */
	slot->operation = request->operation;
	slot->flags = request->flags;
	if (request->input.reserved | request->operand.reserved | request->output.reserved)
		slot->flags |= REQUEST_UNKNOWN_FIELD;
	encode_image(ring, &request->input, &slot->input);
	encode_image(ring, &request->operand, &slot->operand);
	encode_image(ring, &request->output, &slot->output);
	slot->params = request->params;
	slot->ticket = ticket;
	request_publish(&ring->rings);
	ring->tickets[ticket] = (struct ticket){ .tag = request->tag, .out = true };
}

void queue_announce(struct pixring *ring)
{
	fence_full(); /* [park] */
	if (flag_answer(&ring->rings, &ring->rings.header->parked) && doorbell_ring(ring->socket)) {
		/* A doorbell that failed for any reason is lost: hang up, so that no wait hangs. */
		shutdown(ring->socket, SHUT_RDWR);
		server_gone(ring);
	}
}

int pixring_submit_sized(struct pixring *ring, const struct pixring_request *requests,
			 unsigned count, size_t request_size)
{
	unsigned done = 0;

	if (ring->broken)
		return fail_plainly(ring->broken);
	for (; done < count && ring->spare_count && !rings_full(&ring->rings); done++) {
		const struct pixring_request *request =
			(const void *)((const char *)requests + done * request_size);
		struct pixring_request resized;

		if (request_size != sizeof(resized)) {
			if (!struct_import(&resized, sizeof(resized), request, request_size))
				resized.flags |= REQUEST_UNKNOWN_FIELD;
			request = &resized;
		}
		queue_push(ring, request, ring->spare_tickets[--ring->spare_count]);
	}
	if (done)
		queue_announce(ring);
	return (int)done;
}

bool queue_pop(struct pixring *ring, struct response *response)
{
	while (response_waiting(&ring->rings)) {
		response_take(&ring->rings, response);
		if (response->ticket <= ring->depth && ring->tickets[response->ticket].out) {
			ring->tickets[response->ticket].out = false;
			return true;
		}
	}
	return false;
}

/* Makes up the response that a server which has gone will never send. */
static bool pop_orphan(struct pixring *ring, struct response *response)
{
	for (uint32_t ticket = 0; ticket < ring->depth; ticket++) {
		if (ring->tickets[ticket].out) {
			ring->tickets[ticket].out = false;
			*response = (struct response){ .status = ring->broken,
						       .ticket = (uint16_t)ticket };
			return true;
		}
	}
	return false;
}

static bool next_response(struct pixring *ring, struct response *response)
{
	if (ring->stash_count) {
		*response = ring->stash[--ring->stash_count];
		return true;
	}
	while (queue_pop(ring, response))
		if (response->ticket != ring->depth) /* or it is of a pixring_run() that gave up */
			return true;
	return ring->broken && pop_orphan(ring, response);
}

static void wonder_if_server_lives(struct pixring *ring)
{
	int64_t now = clock_coarse_ns(), since = now - ring->looked_ns;

	if (since < SILENCE_NS)
		return;

	bool heard_lately =
		ring->rings.response_count != ring->looked_at_count && since < 2 * SILENCE_NS;
	struct pollfd wake = { .fd = ring->wake };

	ring->looked_ns = now;
	ring->looked_at_count = ring->rings.response_count;
	if (!heard_lately && poll(&wake, 1, 0) > 0)
		server_gone(ring);
}

int pixring_poll_sized(struct pixring *ring, struct pixring_completion *completions, unsigned count,
		       size_t completion_size)
{
	struct response response;
	unsigned done = 0;

	if (ring->broken == -ECHILD)
		return fail_plainly(-ECHILD);
	if (!ring->broken && !ring->stash_count && !response_waiting(&ring->rings)) {
		wonder_if_server_lives(ring);
		spin_pause(); /* the caller is probably spinning, perhaps on the relay's core */
	}

	for (; done < count && next_response(ring, &response); done++) {
		struct pixring_completion completion = { ring->tickets[response.ticket].tag,
							 response.status, response.reason,
							 response.result };

		ring->spare_tickets[ring->spare_count++] = response.ticket;
		if (completion_size == sizeof(completion))
			completions[done] = completion;
		else
			struct_export((char *)completions + done * completion_size, completion_size,
				      &completion, sizeof(completion));
	}
	return !done && ring->broken ? fail_plainly(ring->broken) : (int)done;
}

/* Returns true, or else the next response will make the descriptor readable. A caller that may
 * sleep `by_edge` gets no new event for an end of file behind old wake-ups, so that is read too. */
static bool ready_or_armed(struct pixring *ring, bool by_edge)
{
	char old_wake_ups[64];
	ssize_t count;

	if (ring->broken || response_waiting(&ring->rings))
		return true;
	do
		count = recv(ring->wake, old_wake_ups, sizeof(old_wake_ups), MSG_DONTWAIT);
	while (by_edge && count > 0);
	if (count == 0)
		return server_gone(ring);
	flag_raise(&ring->rings, &ring->rings.header->asleep); /* [sleep] */
	return response_waiting(&ring->rings);
}

int pixring_arm(struct pixring *ring)
{
	if (ring->broken == -ECHILD)
		return fail_plainly(-ECHILD);
	return ring->stash_count || ready_or_armed(ring, true);
}

int pixring_fd(const struct pixring *ring)
{
	return ring->broken == -ECHILD ? fail_plainly(-ECHILD) : ring->wake;
}

static bool spin(const struct pixring *ring, int64_t deadline_ns)
{
	int64_t until = deadline_after(ring->spin_ns);

	if (until > deadline_ns)
		until = deadline_ns;
	do {
		for (int i = 0; i < 32; i++) {
			if (response_waiting(&ring->rings))
				return true;
			spin_pause();
		}
	} while (clock_ns() < until);
	return false;
}

int queue_await(struct pixring *ring, int64_t deadline_ns)
{
	if (ring->spin_ns && spin(ring, deadline_ns))
		return 0;
	while (!ready_or_armed(ring, false)) {
		int status = sleep_on(ring->wake, deadline_ns);

		if (status)
			return fail_plainly(status);
	}
	return 0;
}

int pixring_wait_sized(struct pixring *ring, struct pixring_completion *completions, unsigned count,
		       int64_t timeout_ns, size_t completion_size)
{
	int done = pixring_poll_sized(ring, completions, count, completion_size);

	if (done || !count)
		return done;
	if (timeout_ns < 0 && ring->spare_count == ring->depth)
		return fail_plainly(-ENOMSG);

	const int64_t deadline_ns = deadline_after(timeout_ns);

	while (!done) {
		done = queue_await(ring, deadline_ns);
		if (!done)
			done = pixring_poll_sized(ring, completions, count, completion_size);
	}
	return done;
}
