/* Buffers in shared memory. The books are kept in private memory, out of any request's reach. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "handle.h"

/* Each new segment doubles what the producer has, between these sizes, so that few are needed. */
#define MIN_GROWTH ((uint64_t)1 << 20)
#define MAX_GROWTH ((uint64_t)256 << 20)

static int make_room(struct pixring *ring)
{
	if (ring->extent_count < ring->extent_room)
		return 0;

	size_t room = 2 * ring->extent_room + 16;
	struct extent *extents = reallocarray(ring->extents, room, sizeof(*extents));

	if (!extents)
		return fail_plainly(-ENOMEM);
	ring->extents = extents;
	ring->extent_room = room;
	return 0;
}

int heap_add(struct pixring *ring, int fd, uint64_t bytes, uint64_t reserved)
{
	void *base = MAP_FAILED;

	if (make_room(ring) == 0)
		base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
	close(fd);
	if (base == MAP_FAILED)
		return fail(-ENOMEM, "cannot map a segment of %ju bytes", (uintmax_t)bytes);

	reserved = heap_round(reserved);
	ring->extents[ring->extent_count++] = (struct extent){ .offset = reserved,
							       .bytes = bytes - reserved,
							       .segment = ring->segment_count };
	ring->segments[ring->segment_count++] = (struct span){ base, bytes };
	return 0;
}

static int ask_for_segment(struct pixring *ring, uint64_t bytes)
{
	struct message message = { .type = MESSAGE_GROW, .grow.bytes = bytes };
	int fd;
	int status = socket_ask(ring, &message, sizeof(message.grow), &fd, 1);

	if (status)
		return status;
	if (message.grow.segment < ring->segment_count || message.grow.segment >= MAX_SEGMENTS ||
	    message.grow.bytes < bytes) {
		close(fd);
		return fail_plainly(-EPROTO);
	}
	ring->segment_count = message.grow.segment; /* any that came too late stay empty */
	return heap_add(ring, fd, message.grow.bytes, 0);
}

static int grow(struct pixring *ring, uint64_t needed)
{
	uint64_t wanted = MIN_GROWTH;

	for (uint32_t i = 0; i < ring->segment_count && wanted < MAX_GROWTH; i++)
		wanted += ring->segments[i].bytes;
	if (wanted > MAX_GROWTH)
		wanted = MAX_GROWTH;

	/* Where memory is short, settle for less. */
	for (; wanted > needed; wanted /= 2) {
		int status = ask_for_segment(ring, wanted);

		if (status != -EDQUOT && status != -ENOSPC && status != -ENOMEM)
			return status;
	}
	return ask_for_segment(ring, needed);
}

static void *extent_address(const struct pixring *ring, const struct extent *extent)
{
	return ring->segments[extent->segment].base + extent->offset;
}

static int carve(struct pixring *ring, size_t index, uint64_t bytes, void **buffer)
{
	int status = make_room(ring);

	if (status)
		return status;

	struct extent *extent = &ring->extents[index];

	if (extent->bytes > bytes) {
		memmove(extent + 1, extent, (ring->extent_count++ - index) * sizeof(*extent));
		extent[0].bytes = bytes;
		extent[1].offset += bytes;
		extent[1].bytes -= bytes;
	}
	extent->used = true;
	*buffer = extent_address(ring, extent);
	return 0;
}

int pixring_alloc(struct pixring *ring, size_t bytes, void **buffer)
{
	*buffer = NULL;
	if (ring->broken)
		return fail_plainly(ring->broken);
	if (bytes > PTRDIFF_MAX)
		return fail(-ENOMEM, "no buffer can have %zu bytes", bytes);
	bytes = heap_round(bytes ? bytes : 1);

	/* From the end, where a run of allocations finds room at once. */
	for (size_t i = ring->extent_count; i--;)
		if (!ring->extents[i].used && ring->extents[i].bytes >= bytes)
			return carve(ring, i, bytes, buffer);

	int status = grow(ring, bytes);

	return status ? status : carve(ring, ring->extent_count - 1, bytes, buffer);
}

static int compare_extents(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;

	if (a->segment != b->segment)
		return a->segment < b->segment ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

static void merge_with_next(struct pixring *ring, struct extent *extent)
{
	size_t after = ring->extents + ring->extent_count - (extent + 1);

	if (!after || extent[0].used || extent[1].used || extent[0].segment != extent[1].segment)
		return;
	extent[0].bytes += extent[1].bytes;
	memmove(extent + 1, extent + 2, (after - 1) * sizeof(*extent));
	ring->extent_count--;
}

int pixring_free(struct pixring *ring, void *buffer)
{
	struct extent key = { .segment = heap_segment_of(ring, buffer) }, *extent = NULL;

	if (!buffer)
		return 0;
	if (key.segment != NO_SEGMENT) {
		key.offset = (uint8_t *)buffer - ring->segments[key.segment].base;
		extent = bsearch(&key, ring->extents, ring->extent_count, sizeof(key),
				 compare_extents);
	}
	if (!extent || !extent->used)
		return fail(-EINVAL, "%p is not a buffer that pixring_alloc() gave", buffer);

	extent->used = false;
	merge_with_next(ring, extent);
	if (extent != ring->extents)
		merge_with_next(ring, extent - 1);
	return 0;
}
