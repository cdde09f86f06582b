/* pixring_alloc() and pixring_free(). */
#include <errno.h>

#include "test/cases.h"

ON_SHARED_SERVER(heap);

struct buffer {
	uint8_t *data;
	uint32_t bytes;
	uint8_t tone;
};

/* Has the server invert it, which shows that it is shared and that nothing else wrote to it. */
static void check_and_free(struct buffer *buffer)
{
	const struct pixring_image image = pixring_grey(buffer->data, buffer->bytes, 1);
	struct pixring_request request;

	pixring_prep_invert(&request, image, image);
	cr_assert_eq(complete(ring, &request).status, 0);
	cr_assert_eq(buffer->data[0], 255 - buffer->tone);
	cr_assert(memcmp(buffer->data, buffer->data + 1, buffer->bytes - 1) == 0);
	cr_assert_eq(pixring_free(ring, buffer->data), 0);
}

Test(heap, buffers_are_aligned_apart_and_shared_and_never_move)
{
	struct buffer buffers[200] = { 0 };
	uint64_t state = 1;

	for (int round = 0; round < 1000; round++) {
		struct buffer *buffer = &buffers[random_next(&state) % COUNT_OF(buffers)];

		if (buffer->data)
			check_and_free(buffer);
		buffer->bytes = random_between(&state, 1, 1u << random_between(&state, 1, 18));
		buffer->tone = (uint8_t)round;
		buffer->data = memset(must_alloc(ring, buffer->bytes), buffer->tone, buffer->bytes);
		cr_assert_eq((uintptr_t)buffer->data % 128, 0);
	}
}

Test(heap, freed_neighbours_merge_in_any_order)
{
	const size_t piece = 256 << 10;
	void *whole = must_alloc(ring, 8 * piece), *pieces[8];

	for (size_t step = 1; step < 8; step += 2) {
		cr_assert_eq(pixring_free(ring, whole), 0);
		for (size_t i = 0; i < 8; i++)
			pieces[i] = must_alloc(ring, piece);
		for (size_t i = 0; i < 8; i++)
			cr_assert_eq(pixring_free(ring, pieces[i * step % 8]), 0);
		cr_assert_eq(must_alloc(ring, 8 * piece), whole);
	}
}

Test(heap, free_takes_null_and_refuses_what_alloc_did_not_give)
{
	uint8_t *buffer = must_alloc(ring, 1000), local = 0;

	cr_assert_eq(pixring_free(ring, NULL), 0);
	assert_fails(pixring_free(ring, &local), -EINVAL, "not a buffer");
	assert_fails(pixring_free(ring, buffer + 128), -EINVAL, "not a buffer");
	assert_fails(pixring_free(ring, buffer - 128), -EINVAL, "not a buffer");
	cr_assert_eq(pixring_free(ring, buffer), 0);
	assert_fails(pixring_free(ring, buffer), -EINVAL, "not a buffer");
}

Test(heap, no_bytes_is_a_buffer_and_an_absurd_size_is_refused_without_harm)
{
	void *buffer = &buffer;

	cr_assert_neq(must_alloc(ring, 0), must_alloc(ring, 0));
	assert_fails(pixring_alloc(ring, SIZE_MAX, &buffer), -ENOMEM, "no buffer");
	cr_assert_null(buffer);
	assert_fails(pixring_alloc(ring, PTRDIFF_MAX, &buffer), -EINVAL, "size");
	assert_fails(pixring_alloc(ring, PTRDIFF_MAX / 2, &buffer), -EDQUOT,
		     "--max-producer-bytes");
	must_alloc(ring, 1 << 20);
}
