/* pixring_run(): one request, start to finish, on any memory. */
#include <errno.h>

#include "handle.h"
#include "shm/image.h"

enum {
	INPUT,
	OPERAND,
	OUTPUT,
	IMAGES
};

/* Where the caller has each image, and which of them go by way of the staging buffer. */
struct staging {
	struct pixring_image original[IMAGES];
	bool staged[IMAGES];
	bool in_place;
};

static void copy_pixels(const struct pixring_image *to, const struct pixring_image *from)
{
	uint64_t row_bytes = image_row_bytes(from);

	if (to->stride == row_bytes && from->stride == row_bytes) {
		memcpy(to->data, from->data, image_bytes(from));
		return;
	}
	for (uint32_t y = 0; y < from->height; y++)
		memcpy(image_row(to, y), image_row(from, y), row_bytes);
}

/* The server will see only copies, so what it would say of the originals is said here. */
static enum pixring_reason plan(const struct pixring *ring, struct staging *staging)
{
	struct pixring_image *images = staging->original;

	for (int i = 0; i < IMAGES; i++) {
		staging->staged[i] = images[i].width && images[i].data &&
				     heap_segment_of(ring, images[i].data) == NO_SEGMENT;

		enum pixring_reason reason = staging->staged[i] ? check_geometry(&images[i]) : 0;

		if (reason)
			return reason;
	}
	for (int i = INPUT; i < OUTPUT && staging->staged[OUTPUT]; i++) {
		if (!staging->staged[i] || !images_overlap(&images[i], &images[OUTPUT]))
			continue;
		if (i != INPUT || !images_are_one_view(&images[i], &images[OUTPUT]))
			return PIXRING_REASON_OVERLAP;
		staging->in_place = true;
	}
	return PIXRING_REASON_NONE;
}

static int stage(struct pixring *ring, const struct staging *staging,
		 struct pixring_request *request)
{
	struct pixring_image *images[IMAGES] = { &request->input, &request->operand,
						 &request->output };
	const int count = staging->in_place ? OUTPUT : IMAGES;
	uint64_t offsets[IMAGES], bytes = 0;

	for (int i = 0; i < count; i++) {
		offsets[i] = bytes;
		if (staging->staged[i])
			bytes += heap_round(image_bytes(&staging->original[i]));
	}

	int status = bytes ? pixring_alloc(ring, bytes, &ring->run_staging) : 0;

	for (int i = 0; i < count && !status; i++) {
		if (!staging->staged[i])
			continue;
		images[i]->data = (uint8_t *)ring->run_staging + offsets[i];
		images[i]->stride = (uint32_t)image_row_bytes(&staging->original[i]);
		/* A loaded operation may read its output, or leave some of it as it is. */
		if (i != OUTPUT || request->operation >= PIXRING_FIRST_LOADED)
			copy_pixels(images[i], &staging->original[i]);
	}
	if (staging->in_place)
		request->output = request->input;
	return status;
}

/* Reads responses until pixring_run()'s ticket is in and the rings have room. */
static int settle(struct pixring *ring, int64_t deadline_ns)
{
	struct response response;

	while (ring->tickets[ring->depth].out || rings_full(&ring->rings)) {
		if (!queue_pop(ring, &response)) {
			int status = ring->broken ? fail_plainly(ring->broken)
						  : queue_await(ring, deadline_ns);

			if (status && status != -EINTR)
				return status;
		} else if (response.ticket == ring->depth) {
			ring->run_response = response;
		} else {
			ring->stash[ring->stash_count++] = response;
		}
	}
	return 0;
}

static void release_staging(struct pixring *ring)
{
	pixring_free(ring, ring->run_staging);
	ring->run_staging = NULL;
}

static int run(struct pixring *ring, struct pixring_request *request,
	       struct pixring_completion *completion)
{
	struct staging staging = { .original = { request->input, request->operand,
						 request->output } };
	const int64_t deadline_ns = deadline_after(ring->timeout_ns);

	if (ring->broken)
		return fail_plainly(ring->broken);
	if (!completion->reason)
		completion->reason = plan(ring, &staging);
	if (completion->reason)
		return fail(reason_status(completion->reason), "%s",
			    reason_text(completion->reason));

	int status = settle(ring, deadline_ns); /* an earlier call may have timed out */

	if (status)
		return status;
	release_staging(ring);
	status = stage(ring, &staging, request);
	if (status)
		return status;

	queue_push(ring, request, (uint16_t)ring->depth);
	queue_announce(ring);
	status = settle(ring, deadline_ns);
	if (status)
		return status;

	const struct response *response = &ring->run_response;

	completion->reason = response->reason;
	completion->result = response->result;
	if (response->status)
		status = fail(response->status, "%s",
			      pixring_explain(response->status, response->reason));
	else if (staging.staged[OUTPUT]) {
		image_fill_defaults(&request->output);
		copy_pixels(&staging.original[OUTPUT], &request->output);
	}
	release_staging(ring);
	return status;
}

int pixring_run_sized(struct pixring *ring, const struct pixring_request *request,
		      struct pixring_completion *completion, size_t request_size,
		      size_t completion_size)
{
	struct pixring_request copy;
	struct pixring_completion done = { 0 };

	if (!struct_import(&copy, sizeof(copy), request, request_size))
		done.reason = PIXRING_REASON_UNKNOWN;
	done.tag = copy.tag;
	done.status = run(ring, &copy, &done);
	if (completion)
		struct_export(completion, completion_size, &done, sizeof(done));
	return done.status;
}
