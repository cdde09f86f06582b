/* Bad requests complete with their reason, write nothing, and leave the producer able to go on. */
#include <errno.h>
#include <math.h>

#include "test/cases.h"

ON_SHARED_SERVER(refusal);

static struct test_case good_case(uint32_t operation)
{
	struct recipe recipe = recipe_default(operation, 16, 12);

	return case_alloc(ring, &recipe);
}

static void assert_refused(struct test_case *good, const struct pixring_request *bad, int status,
			   enum pixring_reason reason, const char *change)
{
	case_remember(good);

	struct pixring_completion done = complete(ring, bad);

	cr_assert(done.status == status && done.reason == reason, "%s: %d, %s", change, done.status,
		  pixring_explain(done.status, done.reason));
	case_check_untouched(good);
	cr_assert_eq(case_run(ring, good).status, 0, "after %s", change);
}

/* Makes a good request of 16 by 12 pixels bad, by assignments to `bad`. */
#define refuses(operation, status, reason, ...)                                                    \
	do {                                                                                       \
		struct test_case good = good_case(PIXRING_##operation);                            \
		struct pixring_request bad = case_request(&good);                                  \
                                                                                                   \
		__VA_ARGS__;                                                                       \
		assert_refused(&good, &bad, status, PIXRING_REASON_##reason, #__VA_ARGS__);        \
	} while (0)

static void *past(const struct pixring_image *image, ptrdiff_t bytes)
{
	return (uint8_t *)image->data + bytes;
}

Test(refusal, unknown_operations)
{
	refuses(INVERT, -EOPNOTSUPP, OPERATION, bad.operation = 0);
	refuses(INVERT, -EOPNOTSUPP, OPERATION, bad.operation = BUILT_IN_COUNT + 1);
	refuses(INVERT, -EOPNOTSUPP, OPERATION, bad.operation = PIXRING_FIRST_LOADED);
	refuses(INVERT, -EOPNOTSUPP, OPERATION, bad.operation = UINT32_MAX);
}

Test(refusal, unknown_flags_and_fields)
{
	refuses(INVERT, -EINVAL, UNKNOWN, bad.flags = 1);
	refuses(INVERT, -EINVAL, UNKNOWN, bad.input.reserved = 1);
	refuses(INVERT, -EINVAL, UNKNOWN, bad.output.reserved = 1);
	refuses(INVERT, -EINVAL, UNKNOWN, bad.operand = bad.input);
	refuses(INVERT, -EINVAL, UNKNOWN, bad.operand.stride = 1);
	refuses(INVERT, -EINVAL, UNKNOWN, bad.params.bytes[0] = 1);
	refuses(EQUALIZE, -EINVAL, UNKNOWN, bad.params.bytes[31] = 1);
	refuses(QUANTIZE, -EINVAL, UNKNOWN, bad.params.quantize.flags = 2);
	refuses(QUANTIZE, -EINVAL, UNKNOWN, bad.params.bytes[8] = 1);
	refuses(CLAHE, -EINVAL, UNKNOWN, bad.params.bytes[16] = 1);
	refuses(HISTOGRAM, -EINVAL, UNKNOWN, bad.params.bytes[8] = 1);
	refuses(RESTORE, -EINVAL, UNKNOWN, bad.params.bytes[12] = 1);
	refuses(MATCH, -EINVAL, UNKNOWN, bad.params.bytes[4] = 1);
	refuses(MATCH, -EINVAL, UNKNOWN, bad.params.match.flags = 2);
	refuses(MATCH, -EINVAL, UNKNOWN, bad.output = bad.input);
}

Test(refusal, images_outside_shared_memory)
{
	uint8_t private[16 * 12];

	refuses(INVERT, -EFAULT, NOT_SHARED, bad.input.data = private);
	refuses(INVERT, -EFAULT, NOT_SHARED, bad.output.data = private);
	refuses(MATCH, -EFAULT, NOT_SHARED, bad.operand.data = private);
	refuses(INVERT, -EFAULT, NOT_SHARED, bad.input.data = bad.output.data = NULL);
	refuses(INVERT, -EFAULT, NOT_SHARED, bad.output.stride = UINT32_MAX);
	/* In 32 bits this image would span one row. */
	refuses(HISTOGRAM, -EFAULT, NOT_SHARED, bad.input.height = 3, bad.input.stride = 1u << 31);
}

Test(refusal, empty_images_and_short_strides)
{
	refuses(INVERT, -EINVAL, GEOMETRY, bad.input.width = 0);
	refuses(INVERT, -EINVAL, GEOMETRY, bad.input.height = 0);
	refuses(INVERT, -EINVAL, GEOMETRY, bad.output = (struct pixring_image){ 0 });
	refuses(MATCH, -EINVAL, GEOMETRY, bad.operand = (struct pixring_image){ 0 });
	refuses(INVERT, -EINVAL, GEOMETRY, bad.output.stride = 15);
	refuses(HISTOGRAM, -EINVAL, GEOMETRY, bad.output.stride = 4 * 256 - 1);
	refuses(HISTOGRAM, -EINVAL, GEOMETRY, bad.input.channels = 2);
}

/* Keeps the image within the bytes that it had. */
static void retype(struct pixring_image *image, uint8_t type, uint8_t bits)
{
	image->width = 2;
	image->type = type;
	image->bits = bits;
}

Test(refusal, formats_that_the_operation_does_not_take)
{
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, PIXRING_U32, 0));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, PIXRING_I8, 0));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, 8, 0));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, 255, 0));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, PIXRING_U8, 7));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, PIXRING_U16, 8));
	refuses(INVERT, -EINVAL, FORMAT, retype(&bad.input, PIXRING_U16, 17));
	refuses(RESTORE, -EINVAL, FORMAT, retype(&bad.input, PIXRING_U16, 0));
	refuses(MATCH, -EINVAL, FORMAT, retype(&bad.operand, PIXRING_U16, 0));
	refuses(HISTOGRAM, -EINVAL, FORMAT, retype(&bad.input, PIXRING_F32, 0));
	refuses(HISTOGRAM, -EINVAL, FORMAT, retype(&bad.output, PIXRING_U64, 0));
	refuses(HISTOGRAM, -EINVAL, FORMAT, bad.input.width = 2, bad.input.channels = 5);
	refuses(QUANTIZE, -EINVAL, FORMAT, bad.input.width = 2, bad.input.channels = 3);
}

Test(refusal, images_that_do_not_go_together)
{
	refuses(INVERT, -EINVAL, SHAPE, bad.output.width--);
	refuses(INVERT, -EINVAL, SHAPE, bad.output.height--);
	refuses(INVERT, -EINVAL, SHAPE, bad.input.width = 2, retype(&bad.output, PIXRING_U16, 0));
	refuses(INVERT, -EINVAL, SHAPE, retype(&bad.input, PIXRING_U16, 12),
		retype(&bad.output, PIXRING_U16, 10));
	refuses(HISTOGRAM, -EINVAL, SHAPE, bad.input.width = 2, bad.input.channels = 3);
	refuses(MATCH, -EINVAL, SHAPE, bad.input.width = 7);
	refuses(MATCH, -EINVAL, SHAPE, bad.input.width = bad.operand.height = 7,
		bad.params.match.flags = PIXRING_MATCH_UPRIGHT);
}

Test(refusal, outputs_that_overlap_an_input)
{
	refuses(INVERT, -EINVAL, OVERLAP, bad.output.data = past(&bad.input, 1));
	refuses(INVERT, -EINVAL, OVERLAP, bad.output.data = past(&bad.input, -1));
	refuses(CLAHE, -EINVAL, OVERLAP, bad.output.data = past(&bad.input, 16));
	refuses(RESTORE, -EINVAL, OVERLAP, bad.output.data = past(&bad.input, 16 * 12 - 1));
	refuses(QUANTIZE, -EINVAL, OVERLAP, bad.output = bad.input, bad.output.stride = 17);
	refuses(HISTOGRAM, -EINVAL, OVERLAP, bad.input = bad.output);
}

Test(refusal, parameters_out_of_range)
{
	refuses(QUANTIZE, -EINVAL, PARAMS, bad.params.quantize.levels = 1);
	refuses(QUANTIZE, -EINVAL, PARAMS, bad.params.quantize.levels = 257);
	refuses(QUANTIZE, -EINVAL, PARAMS, retype(&bad.input, PIXRING_U16, 10),
		bad.output = bad.input, bad.params.quantize.levels = 1025);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.clip = -1e-9);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.clip = 256.001);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.clip = NAN);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.columns = 0);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.columns = 257);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.rows = 0);
	refuses(CLAHE, -EINVAL, PARAMS, bad.params.clahe.rows = 257);
	refuses(HISTOGRAM, -EINVAL, PARAMS, bad.params.histogram.range = (UINT64_C(1) << 32) + 1);
	refuses(HISTOGRAM, -EINVAL, PARAMS, bad.output.data = must_alloc(ring, 4 * 65537),
		bad.output.width = 65537, bad.output.stride = 0);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.alpha = -1);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.alpha = INFINITY);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.beta = -1);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.beta = NAN);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.max_sweeps = 0);
	refuses(RESTORE, -EINVAL, PARAMS, bad.params.restore.max_sweeps = 1001);
}

Test(refusal, images_past_the_size_limits)
{
	refuses(INVERT, -E2BIG, IMAGE_LIMIT, bad.input.width = PIXRING_MAX_SIDE + 1);
	refuses(INVERT, -E2BIG, IMAGE_LIMIT, bad.input.height = PIXRING_MAX_SIDE + 1);
	refuses(INVERT, -E2BIG, IMAGE_LIMIT, bad.input.width = 32768, bad.input.height = 32769);
	refuses(INVERT, -E2BIG, IMAGE_LIMIT, bad.input.width = bad.input.height = 65536);
	refuses(INVERT, -E2BIG, IMAGE_LIMIT, bad.input.width = bad.input.height = UINT32_MAX);
	refuses(MATCH, -E2BIG, IMAGE_LIMIT,
		bad.input = bad.operand = pixring_grey(must_alloc(ring, 4097), 4097, 1));
}

/* Some 10^15 differences, in images that are within every other limit. */
Test(refusal, more_work_than_the_server_allows)
{
	void *pixels = must_alloc(ring, (size_t)6144 * 6144);

	refuses(MATCH, -E2BIG, WORK_LIMIT, bad.input = pixring_grey(pixels, 6144, 6144),
		bad.operand = pixring_grey(pixels, 3072, 3072));
}

Test(refusal, jobs_that_do_not_fit_a_block)
{
	if (!test_engine_is("queue"))
		cr_skip_test("only the queue engine has this limit");
	refuses(CLAHE, -E2BIG, BLOCK_LIMIT, bad.params.clahe.columns = 256);
	refuses(EQUALIZE, -E2BIG, BLOCK_LIMIT, retype(&bad.input, PIXRING_U16, 0),
		bad.output = bad.input);
}
