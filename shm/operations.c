#include "shm/operations.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "shm/image.h"

#define MAX_TEMPLATE_SIDE 4096
#define MAX_BINS 65536

static enum pixring_reason params_within(bool range)
{
	return range ? PIXRING_REASON_NONE : PIXRING_REASON_PARAMS;
}

static bool between(uint64_t value, uint64_t low, uint64_t high)
{
	return value >= low && value <= high;
}

static enum pixring_reason check_quantize(struct pixring_job *job)
{
	if (job->params.quantize.flags & ~PIXRING_QUANTIZE_WRAP)
		return PIXRING_REASON_UNKNOWN;
	return params_within(between(job->params.quantize.levels, 2, 1u << job->input.bits));
}

static enum pixring_reason check_clahe(struct pixring_job *job)
{
	return params_within(job->params.clahe.clip >= 0 && job->params.clahe.clip <= 256 &&
			     between(job->params.clahe.columns, 1, 256) &&
			     between(job->params.clahe.rows, 1, 256));
}

/* Every tile costs a table, and padding can add a row and a column to each. Past the pixels that
 * a block keeps in shared memory, tiles are gathered across the link. */
static uint64_t clahe_ns(const struct pixring_job *job)
{
	uint64_t columns = job->params.clahe.columns, rows = job->params.clahe.rows;
	uint64_t pixels = (job->input.width + columns) * (job->input.height + rows), kept = 8192;

	return pixels / 2 + (pixels > kept ? (pixels - kept) * 5 / 2 : 0) +
	       (columns * rows << job->input.bits) / 4;
}

static enum pixring_reason check_histogram(struct pixring_job *job)
{
	if (job->output.height != job->input.channels)
		return PIXRING_REASON_SHAPE;
	if (!job->params.histogram.range)
		job->params.histogram.range = job->input.type == PIXRING_U8 ? 256 : 65536;
	return params_within(job->output.width <= MAX_BINS &&
			     job->params.histogram.range <= UINT64_C(1) << 32);
}

static bool template_fits(const struct pixring_image *image, uint32_t width, uint32_t height)
{
	return width <= image->width && height <= image->height;
}

static enum pixring_reason check_match(struct pixring_job *job)
{
	uint32_t width = job->operand.width, height = job->operand.height;
	bool may_turn = !(job->params.match.flags & PIXRING_MATCH_UPRIGHT);

	if (job->params.match.flags & ~PIXRING_MATCH_UPRIGHT)
		return PIXRING_REASON_UNKNOWN;
	if (width > MAX_TEMPLATE_SIDE || height > MAX_TEMPLATE_SIDE)
		return PIXRING_REASON_IMAGE_LIMIT;
	if (template_fits(&job->input, width, height) ||
	    (may_turn && template_fits(&job->input, height, width)))
		return PIXRING_REASON_NONE;
	return PIXRING_REASON_SHAPE;
}

/* An estimate for all poses of one shape, in groups of 2 by 4 offsets: every 64 of them count for
 * 1 us, and 64 ns more for each row of each 32 columns of the template. */
static uint64_t match_shape_ns(const struct pixring_image *image, uint32_t width, uint32_t height)
{
	if (!template_fits(image, width, height))
		return 0;

	uint64_t cells =
		(uint64_t)((image->width - width) / 2 + 1) * ((image->height - height) / 4 + 1);

	return (cells + 63) / 64 * (1000 + 64 * ((width + 31) / 32) * height);
}

static uint64_t match_ns(const struct pixring_job *job)
{
	uint32_t width = job->operand.width, height = job->operand.height;
	bool one_shape = width == height || job->params.match.flags & PIXRING_MATCH_UPRIGHT;

	return 2000 + match_shape_ns(&job->input, width, height) +
	       (one_shape ? 0 : match_shape_ns(&job->input, height, width));
}

static enum pixring_reason check_restore(struct pixring_job *job)
{
	float alpha = job->params.restore.alpha, beta = job->params.restore.beta;

	return params_within(isfinite(alpha) && alpha >= 0 && isfinite(beta) && beta >= 0 &&
			     between(job->params.restore.max_sweeps, 1, 1000));
}

/* A sweep costs a barrier, and a little for each word of 32 pixels. */
static uint64_t restore_ns(const struct pixring_job *job)
{
	uint64_t words = (uint64_t)(job->input.width + 31) / 32 * job->input.height;

	return job->params.restore.max_sweeps * (170 + words / 3);
}

#define GREY (PIXRING_TAKES(U8) | PIXRING_TAKES(U16))
#define IMAGE_TO_IMAGE(its_name, its_types)                                                        \
	{                                                                                          \
		.name = its_name, .input = { .types = (its_types) }, .in_place = true,             \
		.output = { .types = (its_types),                                                  \
			    .like_input = PIXRING_SAME_SIZE | PIXRING_SAME_FORMAT },               \
	}

static const struct operation built_in[] = {
	[PIXRING_QUANTIZE] = { IMAGE_TO_IMAGE("quantize", GREY), 8, check_quantize, NULL, 2 },
	[PIXRING_EQUALIZE] = { IMAGE_TO_IMAGE("equalize", GREY), 0, NULL, NULL, 2 },
	[PIXRING_CLAHE] = { IMAGE_TO_IMAGE("clahe", GREY), 16, check_clahe, clahe_ns, 20 },
	[PIXRING_HISTOGRAM] = { { .name = "histogram",
				  .input = { .types = GREY | PIXRING_TAKES(U32),
					     .max_channels = PIXRING_MAX_CHANNELS },
				  .output = { .types = PIXRING_TAKES(U32) } },
				8,
				check_histogram,
				NULL,
				2 },
	[PIXRING_MATCH] = { { .name = "match",
			      .input = { .types = PIXRING_TAKES(U8) },
			      .operand = { .types = PIXRING_TAKES(U8) } },
			    4,
			    check_match,
			    match_ns,
			    200 },
	[PIXRING_RESTORE] = { IMAGE_TO_IMAGE("restore", PIXRING_TAKES(U8)), 12, check_restore,
			      restore_ns, 50 },
	[PIXRING_INVERT] = { IMAGE_TO_IMAGE("invert", GREY), 0, NULL, NULL, 2 },
};

#define BUILT_IN_END (sizeof(built_in) / sizeof(*built_in))

const struct operation *operation_find(const struct catalogue *catalogue, uint32_t number)
{
	if (number && number < BUILT_IN_END)
		return &built_in[number];
	if (catalogue && number - PIXRING_FIRST_LOADED < catalogue->loaded_count)
		return &catalogue->loaded[number - PIXRING_FIRST_LOADED];
	return NULL;
}

uint32_t operation_lookup(const struct catalogue *catalogue, const char *name)
{
	for (uint32_t number = 1; number < PIXRING_FIRST_LOADED + MAX_LOADED_OPERATIONS; number++) {
		const struct operation *operation = operation_find(catalogue, number);

		if (operation && strcmp(operation->signature.name, name) == 0)
			return number;
	}
	return 0;
}

/* A row that stands apart takes a packet of the link, however short it is. */
static uint64_t link_bytes(const struct pixring_image *image)
{
	const uint64_t row_bytes = image_row_bytes(image);

	return (image->stride != row_bytes && row_bytes < 64 ? 64 : row_bytes) * image->height;
}

/* On an H100 a block spends about 2 us on any job, and moves 4 bytes a nanosecond. */
uint64_t operation_work_ns(const struct operation *operation, const struct pixring_job *job)
{
	const uint64_t bytes =
		link_bytes(&job->input) + link_bytes(&job->operand) + link_bytes(&job->output);

	return 2000 + bytes / 4 +
	       (operation->compute_ns ? operation->compute_ns(job) : operation->signature.work_ns);
}
