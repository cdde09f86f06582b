#include "test/cases.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "reference/values.h"
#include "server/reference_job.h"
#include "shm/image.h"

#define MARGIN 128 /* bytes around each image, at least */

/* Puts an image after `*end`, and moves that on. Its address is an offset until rebase(). */
static struct pixring_image place(struct pixring_image image, struct image_recipe where,
				  size_t *end)
{
	image_fill_defaults(&image);
	image.stride = (uint32_t)image_row_bytes(&image) + where.gap;
	image.data = (void *)(*end + where.offset);
	*end = roundup(*end + where.offset + (size_t)image.stride * image.height + MARGIN, 128);
	return image;
}

/* Returns the bytes that the job's images take. */
static size_t lay_out(const struct recipe *recipe, struct pixring_job *job)
{
	struct image_recipe where = recipe->input;
	struct pixring_image input = { .width = where.width,
				       .height = where.height,
				       .type = recipe->type,
				       .channels = recipe->channels,
				       .bits = recipe->bits };
	size_t end = MARGIN;

	*job = (struct pixring_job){ .operation = recipe->operation, .params = recipe->params };
	image_fill_defaults(&input);
	if (recipe->operation == PIXRING_MATCH) {
		job->operand =
			place(pixring_grey(NULL, recipe->operand.width, recipe->operand.height),
			      recipe->operand, &end);
	} else if (recipe->operation == PIXRING_HISTOGRAM) {
		job->output = place((struct pixring_image){ .width = recipe->bins,
							    .height = input.channels,
							    .type = PIXRING_U32 },
				    recipe->output, &end);
	} else if (recipe->placement == PLACED_APART) {
		job->output = place(input, recipe->output, &end);
	} else {
		uint32_t shift = recipe->placement == PLACED_IN_PLACE
					 ? 0
					 : (uint32_t)image_row_bytes(&input) + recipe->output.gap;

		where.gap += shift;
		job->output = job->input = place(input, where, &end);
		job->output.data = (void *)((uintptr_t)job->input.data + shift);
		return end;
	}
	job->input = place(input, where, &end);
	return end;
}

/* Moves a job's images from one piece of memory to the same places in another. */
static void rebase(struct pixring_job *job, const void *from, uint8_t *to)
{
	struct pixring_image *images[] = { &job->input, &job->operand, &job->output };

	for (size_t i = 0; i < COUNT_OF(images); i++)
		if (images[i]->width)
			images[i]->data = to + ((uintptr_t)images[i]->data - (uintptr_t)from);
}

size_t case_bytes(const struct recipe *recipe)
{
	struct pixring_job job;

	return lay_out(recipe, &job);
}

/* Shapes the random values that an image holds into `content`, with values under `tones`. */
static void paint(const struct pixring_image *image, enum content content, uint64_t tones,
		  uint64_t *state)
{
	struct view view = reference_view(image);
	uint32_t white = (uint32_t)(tones - 1), bits = 8 * view.value_bytes;
	uint32_t some = random_between(state, 0, white), other = random_between(state, 0, white);

	if (content == CONTENT_WILD || (content == CONTENT_NOISE && tones >> bits))
		return;
	for (uint32_t y = 0; y < view.height; y++) {
		for (uint32_t x = 0; x < view.width * view.channels; x++) {
			uint32_t chance = value_get(view, x, y), value = some;

			if (content == CONTENT_NOISE)
				value = (uint32_t)(chance * tones >> bits);
			else if (content == CONTENT_TWO_VALUED && chance % 4 == 0)
				value = other;
			else if (content == CONTENT_DIM)
				value = MIN(some / 2 + (x + y) / 32 % 64 + chance % 8, white);
			else if (content == CONTENT_SPECKLED)
				value = (x / 11 + y / 7 + (chance % 8 == 0)) % 2 * white;
			value_set(view, x, y, value);
		}
	}
}

/* Valid until the next call. */
static const char *describe(const struct recipe *recipe)
{
	static char text[400];
	const struct image_recipe *in = &recipe->input, *out = &recipe->output;

	snprintf(text, sizeof(text),
		 "%s of %ux%u (type %u, %u channels, %u bits, offset %u, gap %u, content %u), "
		 "template %ux%u, %u bins, output (placement %u, offset %u, gap %u), "
		 "params %#x %#x %#x %#x",
		 operation_find(NULL, recipe->operation)->signature.name, in->width, in->height,
		 recipe->type, recipe->channels, recipe->bits, in->offset, in->gap, recipe->content,
		 recipe->operand.width, recipe->operand.height, recipe->bins, recipe->placement,
		 out->offset, out->gap, recipe->params.u32[0], recipe->params.u32[1],
		 recipe->params.u32[2], recipe->params.u32[3]);
	return text;
}

struct test_case case_build(const struct recipe *recipe, void *memory)
{
	struct test_case test = { .recipe = *recipe, .memory.base = memory };
	struct pixring_job *job = &test.task.job;
	uint64_t state = recipe->seed;

	test.memory.bytes = lay_out(recipe, job);
	rebase(job, NULL, memory);

	enum pixring_reason reason = check_job(NULL, job, &test.task.work_ns);
	uint64_t tones = UINT64_C(1) << job->input.bits;

	cr_assert(!reason, "%s: %s", describe(recipe), reason_text(reason));
	if (job->operation == PIXRING_HISTOGRAM)
		tones = MIN(tones, job->params.histogram.range);
	random_fill(&state, memory, test.memory.bytes);
	paint(&job->input, recipe->content, tones, &state);
	if (job->operand.width)
		paint(&job->operand, recipe->content, tones, &state);
	return test;
}

struct test_case case_alloc(struct pixring *ring, const struct recipe *recipe)
{
	return case_build(recipe, must_alloc(ring, case_bytes(recipe)));
}

struct pixring_request case_request(const struct test_case *test)
{
	const struct pixring_job *job = &test->task.job;

	return (struct pixring_request){ .operation = job->operation,
					 .input = job->input,
					 .operand = job->operand,
					 .output = job->output,
					 .params = test->recipe.params };
}

bool test_engine_spreads_jobs(void)
{
	return test_engine_is("streams") || test_engine_is("auto");
}

static bool may_outgrow_a_block(const struct pixring_job *job)
{
	switch (job->operation) {
	case PIXRING_QUANTIZE:
	case PIXRING_EQUALIZE:
	case PIXRING_INVERT:
		return job->input.bits > 8;
	case PIXRING_CLAHE:
		return job->input.bits > 8 ||
		       job->params.clahe.columns * job->params.clahe.rows > 64;
	case PIXRING_HISTOGRAM:
		return image_pixels(&job->output) > 7000;
	case PIXRING_MATCH:
		return job->input.width > 64 || job->input.height > 64 ||
		       image_pixels(&job->operand) > 32 * 32;
	case PIXRING_RESTORE:
		return job->input.width > 128 || job->input.height > 128;
	default:
		return false;
	}
}

bool refusal_is_allowed(const struct task *task, uint32_t reason)
{
	uint32_t operation = task->job.operation;
	bool always_served = task->job.input.bits == 8 &&
			     (operation == PIXRING_QUANTIZE || operation == PIXRING_EQUALIZE ||
			      operation == PIXRING_INVERT);

	if (reason == PIXRING_REASON_BLOCK_LIMIT)
		return test_engine_is("queue") && may_outgrow_a_block(&task->job);
	return reason == PIXRING_REASON_WORK_LIMIT && !always_served &&
	       !test_engine_spreads_jobs() && task->work_ns > 100 * MILLISECOND;
}

void case_remember(struct test_case *test)
{
	test->before = malloc(test->memory.bytes);
	cr_assert_not_null(test->before);
	memcpy(test->before, test->memory.base, test->memory.bytes);
}

static void assert_same_bytes(const struct test_case *test)
{
	const uint8_t *got = test->memory.base, *expected = test->before;
	const struct pixring_job *job = &test->task.job;
	const struct pixring_image *image = job->output.width ? &job->output : &job->input;
	size_t at = 0;

	if (memcmp(got, expected, test->memory.bytes) == 0)
		return;
	while (got[at] == expected[at])
		at++;

	ptrdiff_t into = got + at - (const uint8_t *)image->data;

	cr_assert_fail("%s: byte %td of row %td is %u, not %u", describe(&test->recipe),
		       into % image->stride, into / image->stride, got[at], expected[at]);
}

void case_check_untouched(struct test_case *test)
{
	assert_same_bytes(test);
	free(test->before);
	test->before = NULL;
}

void case_check(struct test_case *test, int status, uint32_t reason,
		const union pixring_result *result)
{
	union pixring_result right = { 0 };
	struct pixring_job job = test->task.job;

	if (status) {
		cr_assert(status == -E2BIG && refusal_is_allowed(&test->task, reason), "%s: %s",
			  describe(&test->recipe), pixring_explain(status, reason));
	} else {
		rebase(&job, test->memory.base, test->before);
		cr_assert_eq(reference_run_job(&job, &right), 0);
	}
	cr_assert(memcmp(result->bytes, right.bytes, sizeof(right)) == 0,
		  "%s: the result is %" PRIu64 " %u %u %u, not %" PRIu64 " %u %u %u",
		  describe(&test->recipe), result->u64[0], result->u32[2], result->u32[3],
		  result->u32[4], right.u64[0], right.u32[2], right.u32[3], right.u32[4]);
	case_check_untouched(test); /* but for what the reference has just done to the copy */
}

static struct pixring_completion next_completion(struct pixring *ring)
{
	struct pixring_completion done;

	cr_assert_eq(pixring_wait(ring, &done, 1, PATIENCE_NS), 1, "%s", pixring_error());
	return done;
}

struct pixring_completion complete(struct pixring *ring, const struct pixring_request *request)
{
	cr_assert_eq(pixring_submit(ring, request, 1), 1, "%s", pixring_error());
	return next_completion(ring);
}

struct pixring_completion case_run(struct pixring *ring, struct test_case *test)
{
	struct pixring_request request = case_request(test);

	case_remember(test);

	struct pixring_completion done = complete(ring, &request);

	case_check(test, done.status, done.reason, &done.result);
	return done;
}

void run_recipe(struct pixring *ring, const struct recipe *recipe)
{
	run_recipes(ring, recipe, 1);
}

void run_recipes(struct pixring *ring, const struct recipe *recipes, unsigned count)
{
	struct test_case *tests = calloc(count, sizeof(*tests));
	struct pixring_request *requests = calloc(count, sizeof(*requests));

	cr_assert(tests && requests);
	for (unsigned i = 0; i < count; i++) {
		tests[i] = case_alloc(ring, &recipes[i]);
		case_remember(&tests[i]);
		requests[i] = case_request(&tests[i]);
		requests[i].tag = i;
	}
	cr_assert_eq(pixring_submit(ring, requests, count), (int)count, "%s", pixring_error());
	for (unsigned i = 0; i < count; i++) {
		struct pixring_completion done = next_completion(ring);

		cr_assert(done.tag < count && tests[done.tag].before, "a stray or repeated tag");
		case_check(&tests[done.tag], done.status, done.reason, &done.result);
		cr_assert_eq(pixring_free(ring, tests[done.tag].memory.base), 0);
	}
	free(tests);
	free(requests);
}
