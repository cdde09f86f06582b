#include "producers/bench/workload.h"

#include <assert.h>
#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

#include "server/reference_job.h"
#include "shm/clock.h"
#include "shm/image.h"

#define SAMPLES_WORK_NS MILLISECOND /* of all samples together, so that the reference is brief */
#define SLOW_MATCH_STEPS 1e8 /* in each pose: the reference takes about a tenth of a second */

static struct pixring_request describe(const struct options *options, uint32_t operation)
{
	struct pixring_image image = pixring_grey(NULL, options->width, options->height);
	struct pixring_request request;

	image.type = options->bits == 8    ? PIXRING_U8
		     : options->bits <= 16 ? PIXRING_U16
					   : PIXRING_U32;
	image.bits = options->bits;
	image.channels = options->channels;
	if (operation == PIXRING_QUANTIZE)
		pixring_prep_quantize(&request, image, image, 4, 0);
	else if (operation == PIXRING_CLAHE)
		pixring_prep_clahe(&request, image, image, 40, 8, 8);
	else if (operation == PIXRING_HISTOGRAM)
		pixring_prep_histogram(&request, image, NULL, options->bins, 0);
	else if (operation == PIXRING_MATCH)
		pixring_prep_match(
			&request, image,
			pixring_grey(NULL, options->template_width, options->template_height), 0);
	else if (operation == PIXRING_RESTORE)
		pixring_prep_restore(&request, image, image, 2, 1, 20);
	else
		pixring_prep(&request, operation, image, image);
	return request;
}

static size_t room_for(struct pixring_image image)
{
	image_fill_defaults(&image);
	return roundup(image_bytes(&image), CACHE_PAIR);
}

struct pixring_job workload_job(const struct workload *workload, uint8_t *buffer)
{
	struct pixring_job job = workload->job;

	job.input.data = buffer;
	job.operand.data = job.operand.width ? buffer + workload->operand_offset : NULL;
	job.output.data = job.output.width ? buffer + workload->output_offset : NULL;
	return job;
}

static bool is_worth_planting(const struct pixring_job *job)
{
	double columns = 1.0 + job->input.width - job->operand.width;
	double rows = 1.0 + job->input.height - job->operand.height;

	return MIN(job->operand.width, job->operand.height) >= 16 && columns > 0 &&
	       columns * rows * (double)image_pixels(&job->operand) > SLOW_MATCH_STEPS;
}

/* Cuts the template from the image, upside down and a little spoiled, and gives the match that this
 * makes. Noise keeps every other place far worse, unless the template is tiny or the image flat. */
static union pixring_result plant_template(const struct pixring_job *job, uint64_t *state)
{
	const struct pixring_image *image = &job->input, *pattern = &job->operand;
	union pixring_result planted = { 0 };

	planted.match.x = scene_random(state) % (image->width - pattern->width + 1);
	planted.match.y = scene_random(state) % (image->height - pattern->height + 1);
	planted.match.pose = 6; /* mirrored, then turned twice */
	for (uint32_t y = 0; y < pattern->height; y++) {
		uint8_t *row = image_row(pattern, pattern->height - 1 - y);

		memcpy(row, image_row(image, planted.match.y + y) + planted.match.x,
		       pattern->width);
		row[y % pattern->width] ^= 1;
		planted.match.distance++;
	}
	return planted;
}

/* The reference for producers/examples/operations/threshold.cu. */
static void threshold(const struct pixring_job *job)
{
	const uint8_t *input = job->input.data;
	uint8_t *output = job->output.data;

	assert(output);
	for (uint64_t i = 0; i < image_bytes(&job->input); i++)
		output[i] = input[i] >= job->params.u32[0] ? 255 : 0;
}

/* Fresh buffers take the samples in a circle, and each must differ from the one before. */
static bool repeats(const struct workload *workload, const struct sample *sample)
{
	const struct sample *first = workload->samples;

	return sample != first &&
	       (memcmp(sample->buffer, sample[-1].buffer, workload->operand_offset) == 0 ||
		memcmp(sample->buffer, first->buffer, workload->operand_offset) == 0);
}

static void make_sample(struct workload *workload, struct sample *sample,
			const struct options *options, uint64_t *state)
{
	sample->buffer = calloc(1, workload->buffer_bytes);
	if (!sample->buffer)
		errx(1, "no memory for images of %zu bytes", workload->buffer_bytes);

	struct pixring_job job = workload_job(workload, sample->buffer);

	do
		scene_draw(&job.input, options->scene, state);
	while (repeats(workload, sample));
	if (job.operation == PIXRING_RESTORE && options->scene == SCENE_PHOTO)
		scene_speckle(&job.input, state);
	if (job.operation == PIXRING_MATCH) {
		scene_draw(&job.operand, options->scene, state);
		if (options->scene != SCENE_FLAT && is_worth_planting(&job)) {
			sample->result = plant_template(&job, state);
			return;
		}
	}
	if (!job.operation) {
		threshold(&job);
		return;
	}

	/* Touch the output first, so that page faults are not timed. */
	memset(sample->buffer + workload->output_offset, 1, workload->output_bytes);

	int64_t start_ns = clock_ns();

	if (reference_run_job(&job, &sample->result))
		errx(1, "no memory for the reference to run");

	int64_t took_ns = clock_ns() - start_ns;

	if (!workload->reference_ns || took_ns < workload->reference_ns)
		workload->reference_ns = took_ns;
}

void workload_make(struct workload *workload, const struct options *options)
{
	uint32_t built_in = operation_lookup(NULL, options->operation);
	/* A loaded operation is taken to make one image from another, as invert does. */
	struct pixring_request request = describe(options, built_in ? built_in : PIXRING_INVERT);
	uint64_t state = options->seed;

	*workload = (struct workload){
		.job = { request.input, request.operand, request.output, request.params,
			 request.operation, 0 },
		.operand_offset = room_for(request.input),
		.checked = built_in || strcmp(options->operation, "threshold") == 0,
	};
	workload->output_offset = workload->operand_offset + room_for(request.operand);
	workload->buffer_bytes = workload->output_offset + room_for(request.output);
	/* The checks compare addresses but never follow them. */
	workload->job = workload_job(workload, (uint8_t *)workload);

	enum pixring_reason reason = check_job(NULL, &workload->job, &workload->work_ns);

	if (reason)
		usage_error("%s cannot take these images: %s", options->operation,
			    reason_text(reason));
	if (!built_in) {
		workload->job.operation = 0;
		workload->job.params.u32[0] = options->param;
	}
	workload->output_bytes = image_bytes(&workload->job.output);
	workload->sample_count =
		MIN(MAX(SAMPLES_WORK_NS / workload->work_ns, 1u + options->fresh), MAX_SAMPLES);
	for (uint32_t i = 0; i < workload->sample_count; i++)
		make_sample(workload, &workload->samples[i], options, &state);
}

void workload_poison(const struct workload *workload, uint8_t *buffer, uint32_t sample)
{
	const uint8_t *right = workload->samples[sample].buffer;

	for (size_t i = workload->output_offset; i < workload->buffer_bytes; i++)
		buffer[i] = ~right[i];
}
