#include "shm/check.h"

#include <errno.h>
#include <string.h>

#include "shm/image.h"

static const struct {
	int status;
	const char *text;
} reasons[] = {
	[PIXRING_REASON_OPERATION] = { -EOPNOTSUPP, "the server has no such operation" },
	[PIXRING_REASON_UNKNOWN] = { -EINVAL,
				     "the request sets a flag or field that the operation does not have" },
	[PIXRING_REASON_NOT_SHARED] = { -EFAULT,
					"an image is not inside this producer's shared memory; use pixring_alloc() or pixring_run()" },
	[PIXRING_REASON_GEOMETRY] = { -EINVAL,
				      "an image is missing or empty, or its stride is shorter than a row" },
	[PIXRING_REASON_FORMAT] = { -EINVAL,
				    "the operation does not take this pixel type, depth or number of channels" },
	[PIXRING_REASON_SHAPE] = { -EINVAL, "the images' sizes or formats do not go together" },
	[PIXRING_REASON_OVERLAP] = { -EINVAL, "the output overlaps an input" },
	[PIXRING_REASON_PARAMS] = { -EINVAL, "a parameter is out of range" },
	[PIXRING_REASON_ALIGNMENT] = { -EINVAL,
				       "a loaded operation needs addresses and strides that are multiples of the pixel type's size" },
	[PIXRING_REASON_IMAGE_LIMIT] = { -E2BIG,
					 "an image is too large: the limits are 2^20 pixels a side and 2^30 in all, 4096 a side for a template, and what a loaded operation declares" },
	[PIXRING_REASON_WORK_LIMIT] = { -E2BIG,
					"the request is more work than the server's --max-work-ms allows" },
	[PIXRING_REASON_BLOCK_LIMIT] = { -E2BIG,
					 "the request does not fit one block of the queue engine; start the server with --engine auto" },
};

int reason_status(enum pixring_reason reason)
{
	return reasons[reason].status;
}

const char *reason_text(uint32_t reason)
{
	return reason < sizeof(reasons) / sizeof(*reasons) ? reasons[reason].text : NULL;
}

static bool all_zero(const void *bytes, size_t count)
{
	static const uint8_t zeros[sizeof(union pixring_params)];

	return memcmp(bytes, zeros, count) == 0;
}

enum pixring_reason check_geometry(struct pixring_image *image)
{
	if (image->reserved)
		return PIXRING_REASON_UNKNOWN;
	if (!image->width || !image->height)
		return PIXRING_REASON_GEOMETRY;
	if (image->width > PIXRING_MAX_SIDE || image->height > PIXRING_MAX_SIDE ||
	    image_pixels(image) > PIXRING_MAX_PIXELS)
		return PIXRING_REASON_IMAGE_LIMIT;
	if (image->type > PIXRING_F64 || image->channels > PIXRING_MAX_CHANNELS)
		return PIXRING_REASON_FORMAT;

	image_fill_defaults(image);
	if (image->type == PIXRING_U16 ? image->bits < 9 || image->bits > 16
				       : image->bits != 8 * PIXRING_TYPE_BYTES(image->type))
		return PIXRING_REASON_FORMAT;
	if (image->stride < image_row_bytes(image))
		return PIXRING_REASON_GEOMETRY;
	return PIXRING_REASON_NONE;
}

static bool same_format(const struct pixring_image *a, const struct pixring_image *b)
{
	return a->type == b->type && a->channels == b->channels && a->bits == b->bits;
}

bool images_are_one_view(const struct pixring_image *a, const struct pixring_image *b)
{
	return a->data == b->data && a->width == b->width && a->height == b->height &&
	       (a->stride == b->stride || a->height == 1) && same_format(a, b);
}

bool images_overlap(const struct pixring_image *a, const struct pixring_image *b)
{
	const struct pixring_image *low = (uintptr_t)a->data <= (uintptr_t)b->data ? a : b;
	const struct pixring_image *high = low == a ? b : a;
	uint64_t distance = (uintptr_t)high->data - (uintptr_t)low->data;

	if (distance >= image_span(low))
		return false;
	if (low->stride != high->stride && high->height > 1)
		return true;

	/* Views side by side in one picture: each row of `high` must fit a gap of `low`. */
	uint64_t column = distance % low->stride;

	return column < image_row_bytes(low) || column + image_row_bytes(high) > low->stride;
}

static enum pixring_reason check_image(const struct pixring_rule *rule, struct pixring_image *image,
				       const struct pixring_image *input)
{
	if (!rule->types)
		return all_zero(image, sizeof(*image)) ? PIXRING_REASON_NONE
						       : PIXRING_REASON_UNKNOWN;

	enum pixring_reason reason = check_geometry(image);

	if (reason)
		return reason;
	if (!(rule->types >> image->type & 1) ||
	    (image->channels > 1 && image->channels > rule->max_channels))
		return PIXRING_REASON_FORMAT;
	if (rule->max_pixels && image_pixels(image) > rule->max_pixels)
		return PIXRING_REASON_IMAGE_LIMIT;
	if ((rule->like_input & PIXRING_SAME_WIDTH && image->width != input->width) ||
	    (rule->like_input & PIXRING_SAME_HEIGHT && image->height != input->height) ||
	    (rule->like_input & PIXRING_SAME_FORMAT && !same_format(image, input)))
		return PIXRING_REASON_SHAPE;
	return PIXRING_REASON_NONE;
}

/* All that does not depend on where the images are. */
static enum pixring_reason check_shape(const struct operation *operation, struct pixring_job *job,
				       uint64_t *work_ns)
{
	if (!operation)
		return PIXRING_REASON_OPERATION;

	const struct pixring_signature *signature = &operation->signature;
	enum pixring_reason reason = check_image(&signature->input, &job->input, &job->input);

	if (!reason)
		reason = check_image(&signature->operand, &job->operand, &job->input);
	if (!reason)
		reason = check_image(&signature->output, &job->output, &job->input);
	if (reason)
		return reason;
	if (!all_zero(job->params.bytes + operation->params_bytes,
		      sizeof(job->params) - operation->params_bytes))
		return PIXRING_REASON_UNKNOWN;
	if (operation->check && (reason = operation->check(job)))
		return reason;

	*work_ns = operation_work_ns(operation, job);
	return PIXRING_REASON_NONE;
}

static bool output_overlaps(const struct pixring_job *job, bool in_place)
{
	if (!job->output.width)
		return false;
	if (job->operand.width && images_overlap(&job->operand, &job->output))
		return true;
	return job->input.width && images_overlap(&job->input, &job->output) &&
	       !(in_place && images_are_one_view(&job->input, &job->output));
}

static bool misaligned(const struct pixring_image *image)
{
	return ((uintptr_t)image->data | image->stride) & (PIXRING_TYPE_BYTES(image->type) - 1);
}

static enum pixring_reason check_places(const struct operation *operation,
					const struct pixring_job *job)
{
	if (output_overlaps(job, operation->signature.in_place))
		return PIXRING_REASON_OVERLAP;
	if (job->operation >= PIXRING_FIRST_LOADED &&
	    (misaligned(&job->input) || misaligned(&job->operand) || misaligned(&job->output)))
		return PIXRING_REASON_ALIGNMENT;
	return PIXRING_REASON_NONE;
}

enum pixring_reason check_job(const struct catalogue *catalogue, struct pixring_job *job,
			      uint64_t *work_ns)
{
	const struct operation *operation = operation_find(catalogue, job->operation);
	const enum pixring_reason reason = check_shape(operation, job, work_ns);

	return reason ? reason : check_places(operation, job);
}

static inline uint64_t image_differs(const struct wire_image *a, const struct wire_image *b)
{
	uint64_t x[2], y[2];

	/* From the width to the bits: the segment is the top byte of the second word. */
	memcpy(x, (const char *)a + offsetof(struct wire_image, width), sizeof(x));
	memcpy(y, (const char *)b + offsetof(struct wire_image, width), sizeof(y));
	return (x[0] ^ y[0]) | (x[1] ^ y[1]) << 8;
}

static bool same_shape(const struct request *a, const struct request *b)
{
	return a->operation == b->operation &&
	       !(image_differs(&a->input, &b->input) | image_differs(&a->operand, &b->operand) |
		 image_differs(&a->output, &b->output)) &&
	       memcmp(a->params.bytes, b->params.bytes, sizeof(a->params)) == 0;
}

static struct pixring_image unplaced(const struct wire_image *wire)
{
	return (struct pixring_image){ NULL,       wire->width,    wire->height, wire->stride,
				       wire->type, wire->channels, wire->bits,   0 };
}

static __attribute__((noinline)) enum pixring_reason
learn_shape(const struct catalogue *catalogue, const struct request *request, struct shape *shape)
{
	const struct operation *operation = operation_find(catalogue, request->operation);

	shape->request = *request;
	shape->job = (struct pixring_job){ unplaced(&request->input),  unplaced(&request->operand),
					   unplaced(&request->output), request->params,
					   request->operation,         0 };

	const enum pixring_reason reason = check_shape(operation, &shape->job, &shape->work_ns);

	shape->operation = reason ? NULL : operation;
	shape->input_span = image_span(&shape->job.input);
	shape->operand_span = image_span(&shape->job.operand);
	shape->output_span = image_span(&shape->job.output);
	return reason;
}

/* Gives an image its address, if all of it lies in one segment. */
static inline bool place(struct pixring_image *image, const struct wire_image *wire, uint64_t span,
			 const struct span *segments, uint32_t segment_count)
{
	if (!span)
		return true;
	if (wire->segment >= segment_count)
		return false;

	const struct span *segment = &segments[wire->segment];

	if (wire->offset > segment->bytes || span > segment->bytes - wire->offset)
		return false;
	image->data = segment->base + wire->offset;
	return true;
}

enum pixring_reason check_request(const struct catalogue *catalogue, const struct request *request,
				  const struct span *segments, uint32_t segment_count,
				  struct shape *shape, struct pixring_job *job)
{
	if (request->flags || request->reserved || request->reserved2)
		return PIXRING_REASON_UNKNOWN;
	if (!shape->operation || !same_shape(request, &shape->request)) {
		const enum pixring_reason reason = learn_shape(catalogue, request, shape);

		if (reason)
			return reason;
	}

	*job = shape->job;
	if (!place(&job->input, &request->input, shape->input_span, segments, segment_count) ||
	    !place(&job->operand, &request->operand, shape->operand_span, segments,
		   segment_count) ||
	    !place(&job->output, &request->output, shape->output_span, segments, segment_count))
		return PIXRING_REASON_NOT_SHARED;

	const uintptr_t input = (uintptr_t)job->input.data, output = (uintptr_t)job->output.data;
	const bool apart =
		output - input >= shape->input_span && input - output >= shape->output_span;

	/* Mostly there is plainly nothing for check_places() to find. */
	if (apart && !shape->operand_span && request->operation < PIXRING_FIRST_LOADED)
		return PIXRING_REASON_NONE;
	return check_places(shape->operation, job);
}
