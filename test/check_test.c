/* shm/check.c called directly, with what the library never sends or only a GPU can load. */
#include <sys/param.h>

#include "shm/check.h"
#include "shm/image.h"
#include "test/harness.h"

TestSuite(check, .timeout = TEST_TIMEOUT_S);

static enum pixring_reason check_place(uint8_t segment, uint64_t offset, uint64_t reserved)
{
	static uint8_t memory[2][1000];
	const struct span segments[] = { { memory[0], 1000 }, { memory[1], 1000 } };
	struct wire_image image = {
		.offset = offset, .width = 10, .height = 5, .stride = 20, .segment = segment
	};
	struct request request = {
		.operation = PIXRING_INVERT, .input = image, .output = image, .reserved = reserved
	};
	struct pixring_job job;
	struct shape shape = { 0 };

	return check_request(NULL, &request, segments, 2, &shape, &job);
}

Test(check, an_image_may_end_with_its_segment_and_no_later)
{
	cr_assert_eq(check_place(1, 910, 0), PIXRING_REASON_NONE);
	cr_assert_eq(check_place(0, 911, 0), PIXRING_REASON_NOT_SHARED);
	cr_assert_eq(check_place(0, 1000, 0), PIXRING_REASON_NOT_SHARED);
	cr_assert_eq(check_place(1, UINT64_MAX - 50, 0), PIXRING_REASON_NOT_SHARED);
	cr_assert_eq(check_place(2, 0, 0), PIXRING_REASON_NOT_SHARED);
	cr_assert_eq(check_place(0, 0, 1), PIXRING_REASON_UNKNOWN);
}

static enum pixring_reason check_loaded(size_t offset, uint32_t stride, uint32_t height)
{
	static float memory[64];
	struct catalogue catalogue = { .loaded_count = 1 };
	struct pixring_job job = {
		.operation = PIXRING_FIRST_LOADED,
		.input = { (uint8_t *)memory + offset, 4, height, stride, PIXRING_F32, 0, 0, 0 },
	};
	uint64_t work_ns;

	catalogue.loaded[0].signature.input =
		(struct pixring_rule){ .types = PIXRING_TAKES(F32), .max_pixels = 8 };
	return check_job(&catalogue, &job, &work_ns);
}

Test(check, a_loaded_operation_gets_only_aligned_images_within_its_limit)
{
	cr_assert_eq(check_loaded(4, 20, 2), PIXRING_REASON_NONE);
	cr_assert_eq(check_loaded(2, 20, 2), PIXRING_REASON_ALIGNMENT);
	cr_assert_eq(check_loaded(4, 18, 2), PIXRING_REASON_ALIGNMENT);
	cr_assert_eq(check_loaded(4, 20, 3), PIXRING_REASON_IMAGE_LIMIT);
}

static struct pixring_image random_view(uint64_t *state, uint8_t *memory, uint32_t stride)
{
	struct pixring_image image = { .data = memory + random_between(state, 0, 63),
				       .stride = stride,
				       .type = (uint8_t)random_between(state, PIXRING_U8,
								       PIXRING_U16) };

	image.width = random_between(state, 1, stride / PIXRING_TYPE_BYTES(image.type));
	image.height = random_between(state, 1, 4);
	image_fill_defaults(&image);
	return image;
}

static bool share_a_byte(const struct pixring_image *a, const struct pixring_image *b)
{
	for (uint32_t i = 0; i < a->height; i++)
		for (uint32_t j = 0; j < b->height; j++)
			if (MAX(image_row(a, i), image_row(b, j)) <
			    MIN(image_row(a, i) + image_row_bytes(a),
				image_row(b, j) + image_row_bytes(b)))
				return true;
	return false;
}

Test(check, overlap_is_never_missed_and_is_exact_for_equal_strides)
{
	uint8_t memory[128];
	uint64_t state = 1;

	for (int round = 0; round < 200000; round++) {
		uint32_t stride = random_between(&state, 2, 16);
		struct pixring_image a = random_view(&state, memory, stride);
		struct pixring_image b = random_view(&state, memory, round % 2 ? stride : 9);
		bool spans_meet =
			MAX(image_row(&a, 0), image_row(&b, 0)) <
			MIN(image_row(&a, 0) + image_span(&a), image_row(&b, 0) + image_span(&b));
		bool said = images_overlap(&a, &b);

		if (said != share_a_byte(&a, &b) && !(said && spans_meet && a.stride != b.stride))
			cr_assert_fail("round %d: images_overlap() said %d", round, said);
	}
}
