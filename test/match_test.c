#include <inttypes.h>

#include "reference/values.h"
#include "server/reference_job.h"
#include "test/cases.h"

ON_SHARED_SERVER(match);

static struct recipe search_for(uint32_t width, uint32_t height, uint32_t image_width,
				uint32_t image_height)
{
	struct recipe recipe = recipe_default(PIXRING_MATCH, image_width, image_height);

	recipe.operand.width = width;
	recipe.operand.height = height;
	return recipe;
}

/* The caller frees the view's data. */
static struct view posed_template(const struct test_case *test, uint32_t pose)
{
	struct view pattern = reference_view(&test->task.job.operand);
	uint8_t *room = malloc((size_t)pattern.width * pattern.height);

	cr_assert_not_null(room);
	return reference_pose(pattern, pose, room);
}

static void plant(const struct test_case *test, uint32_t pose, uint32_t x, uint32_t y)
{
	struct view image = reference_view(&test->task.job.input);
	struct view posed = posed_template(test, pose);

	for (uint32_t row = 0; row < posed.height; row++)
		memcpy(view_row(image, y + row) + x, view_row(posed, row), posed.width);
	free(posed.data);
}

/* Searches without the reference. Returns false after an allowed refusal. */
static bool search(const struct test_case *test, struct best_match *best)
{
	struct pixring_request request = case_request(test);
	struct pixring_completion done = complete(ring, &request);

	cr_assert(!done.status || refusal_is_allowed(&test->task, done.reason), "%s",
		  pixring_explain(done.status, done.reason));
	*best = (struct best_match){ done.result.match.distance, done.result.match.x,
				     done.result.match.y, done.result.match.pose };
	return !done.status;
}

static void assert_finds(const struct test_case *test, struct best_match right)
{
	struct best_match best;

	if (search(test, &best))
		cr_assert(best.distance == right.distance && best.x == right.x &&
				  best.y == right.y && best.pose == right.pose,
			  "a %ux%u template: %" PRIu64 " at %u,%u in pose %u, not %" PRIu64
			  " at %u,%u in pose %u",
			  test->recipe.operand.width, test->recipe.operand.height, best.distance,
			  best.x, best.y, best.pose, right.distance, right.x, right.y, right.pose);
}

/* The distance must be right where it is said to be, and no sampled offset may be better. */
static void assert_beats_samples(const struct test_case *test, uint64_t *state)
{
	struct view image = reference_view(&test->task.job.input);
	struct best_match best;

	if (!search(test, &best))
		return;
	cr_assert_lt(best.pose, 8);

	struct view posed = posed_template(test, best.pose);
	uint32_t last_x = image.width - posed.width, last_y = image.height - posed.height;

	cr_assert(best.x <= last_x && best.y <= last_y);
	cr_assert_eq(best.distance, reference_distance(image, posed, best.x, best.y));
	for (int sample = 0; sample < 16; sample++) {
		uint32_t x = random_between(state, 0, last_x), y = random_between(state, 0, last_y);

		cr_assert_leq(best.distance, reference_distance(image, posed, x, y));
	}
	free(posed.data);
}

Test(match, powers_of_two_to_512_equal_the_whole_reference)
{
	for (uint32_t side = 16; side <= 512; side *= 2) {
		uint32_t slack = side <= 64 ? 40 : 4096 / side;
		struct recipe recipe = search_for(side, side, side + slack, side + slack - 1);

		run_recipe(ring, &recipe);
	}
}

Test(match, odd_and_oblong_templates_equal_the_whole_reference)
{
	static const uint32_t sizes[][4] = { { 1, 1, 200, 150 },      { 3, 5, 300, 200 },
					     { 17, 33, 64, 64 },      { 31, 7, 9, 150 },
					     { 129, 65, 140, 135 },   { 255, 257, 260, 261 },
					     { 4096, 3, 4110, 20 },   { 2, 4095, 4100, 19 },
					     { 1000, 37, 41, 1017 },  { 63, 63, 63, 63 },
					     { 1021, 509, 1024, 512 } };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct recipe recipe =
			search_for(sizes[i][0], sizes[i][1], sizes[i][2], sizes[i][3]);

		run_recipe(ring, &recipe);
	}
}

/* Each block of the grid lane gets several patches, and adds each up in GPU memory. */
Test(match, a_long_template_at_very_many_offsets_equals_the_whole_reference)
{
	struct recipe recipe = search_for(230, 2, 20000, 3);

	run_recipe(ring, &recipe);
}

Test(match, powers_of_two_to_4096_are_right_at_sampled_and_planted_offsets)
{
	uint64_t state = 1;

	for (uint32_t side = 16, pose = 0; side <= 4096; side *= 2, pose = (pose + 3) % 8) {
		/* Only the whole GPU is quick enough to try many offsets of a large template. */
		uint32_t slack = test_engine_spreads_jobs() || side <= 32 ? 100 : 2048 / side;
		struct recipe recipe = search_for(side, side, side + slack, side + slack);
		struct test_case test = case_alloc(ring, &recipe);
		uint32_t x = random_between(&state, 0, slack), y = slack;

		assert_beats_samples(&test, &state);
		plant(&test, pose, x, y);
		assert_finds(&test, (struct best_match){ 0, x, y, pose });
		cr_assert_eq(pixring_free(ring, test.memory.base), 0);
	}
}

Test(match, an_exact_copy_is_at_distance_0_in_every_pose_and_corner)
{
	for (uint32_t side = 48; side <= 192; side *= 4) {
		for (uint32_t pose = 0; pose < 8; pose++) {
			struct recipe recipe = search_for(19, 12, side, side);
			struct test_case test = case_alloc(ring, &recipe);
			uint32_t x = pose & 2 ? side - (pose % 2 ? 12 : 19) : 0;
			uint32_t y = pose & 4 ? side - (pose % 2 ? 19 : 12) : 0;

			plant(&test, pose, x, y);
			assert_finds(&test, (struct best_match){ 0, x, y, pose });
		}
	}
}

Test(match, ties_go_to_the_lowest_pose_then_row_then_column)
{
	for (uint32_t side = 64; side <= 400; side += 336) {
		struct recipe recipe = search_for(8, 8, side, side);
		struct test_case test = case_alloc(ring, &recipe);
		uint32_t last = side - 8;

		plant(&test, 6, 0, 0);
		assert_finds(&test, (struct best_match){ 0, 0, 0, 6 });
		plant(&test, 3, 0, last);
		assert_finds(&test, (struct best_match){ 0, 0, last, 3 });
		plant(&test, 3, last, 20);
		assert_finds(&test, (struct best_match){ 0, last, 20, 3 });
		plant(&test, 3, 9, 20);
		assert_finds(&test, (struct best_match){ 0, 9, 20, 3 });
	}
}

Test(match, the_greatest_distance_does_not_overflow)
{
	struct recipe recipe = search_for(4096, 4096, 4096, 4096);
	struct test_case test = case_alloc(ring, &recipe);
	size_t pixels = (size_t)4096 * 4096;

	/* White against white makes the greatest products, though the distance is 0. */
	for (int white = 1; white <= 3; white++) {
		memset(test.task.job.input.data, white & 1 ? 255 : 0, pixels);
		memset(test.task.job.operand.data, white & 2 ? 255 : 0, pixels);
		assert_finds(&test, (struct best_match){
					    .distance = white == 3 ? 0 : pixels * 255 * 255 });
	}
}
