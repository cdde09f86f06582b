#include "shm/image.h"
#include "test/cases.h"

ON_SHARED_SERVER(restore);

static const uint32_t sides[] = { 40, 500 };

static struct test_case blank_paper(uint32_t side, uint32_t max_sweeps)
{
	struct recipe recipe = recipe_default(PIXRING_RESTORE, side, side);

	recipe.params.restore.max_sweeps = max_sweeps;

	struct test_case test = case_alloc(ring, &recipe);

	memset(test.task.job.input.data, 128, (size_t)side * side);
	return test;
}

static void assert_sweeps(struct test_case *test, uint32_t sweeps)
{
	struct pixring_completion done = case_run(ring, test);

	if (!done.status)
		cr_assert_eq(done.result.restore.sweeps, sweeps, "%u sweeps, not %u",
			     done.result.restore.sweeps, sweeps);
}

Test(restore, stops_after_the_first_sweep_that_changes_nothing)
{
	for (size_t i = 0; i < COUNT_OF(sides); i++) {
		struct test_case test = blank_paper(sides[i], 1000);

		assert_sweeps(&test, 1);
		image_row(&test.task.job.input, sides[i] - 1)[sides[i] - 1] = 127;
		assert_sweeps(&test, 2);
	}
}

/* A line two pixels thick loses a pixel from each end in each sweep. */
Test(restore, one_slow_change_keeps_the_whole_image_sweeping)
{
	for (size_t i = 0; i < COUNT_OF(sides); i++) {
		for (uint32_t cap = 17; cap <= 20; cap++) {
			struct test_case test = blank_paper(sides[i], cap);

			memset(image_row(&test.task.job.input, 31) + 2, 0, 36);
			memset(image_row(&test.task.job.input, 32) + 2, 0, 36);
			assert_sweeps(&test, cap < 19 ? cap : 19);
		}
	}
}

/* The grid lane sweeps in rounds of 32, and skips those that are not needed. */
Test(restore, settling_at_either_side_of_a_round_is_right)
{
	static const uint32_t last_changes[] = { 31, 32, 33, 63, 64, 65, 96, 130 };

	for (size_t i = 0; i < COUNT_OF(last_changes); i++) {
		for (uint32_t cap = 200; cap <= 232; cap += 32) {
			struct test_case test = blank_paper(300, cap);

			memset(image_row(&test.task.job.input, 63) + 2, 0, 2 * last_changes[i]);
			memset(image_row(&test.task.job.input, 64) + 2, 0, 2 * last_changes[i]);
			assert_sweeps(&test, last_changes[i] + 1);
		}
	}
}

/* In stripes one pixel wide, six of a pixel's eight neighbours disagree with it. */
Test(restore, a_two_cycle_runs_to_the_cap_and_ends_on_its_parity)
{
	for (size_t i = 0; i < COUNT_OF(sides); i++) {
		for (uint32_t cap = 1; cap <= 6; cap++) {
			struct test_case test = blank_paper(sides[i], cap);
			const struct pixring_job *job = &test.task.job;

			for (uint32_t y = 0; y < sides[i]; y += 2)
				memset(image_row(&job->input, y), 0, sides[i]);

			struct pixring_completion done = case_run(ring, &test);

			if (done.status)
				continue;
			cr_assert_eq(done.result.restore.sweeps, cap);
			cr_assert_eq(image_row(&job->output, 20)[20], cap % 2 ? 255 : 0);
		}
	}
}

Test(restore, noise_is_right_after_the_most_sweeps_allowed)
{
	for (uint32_t cap = 999; cap <= 1000; cap++) {
		struct recipe recipe = recipe_default(PIXRING_RESTORE, 100, 90);

		recipe.params.restore.max_sweeps = cap;
		run_recipe(ring, &recipe);
	}
}

Test(restore, a_large_speckled_page_is_right)
{
	struct recipe recipe = recipe_default(PIXRING_RESTORE, 2048, 2048);

	recipe.content = CONTENT_SPECKLED;
	run_recipe(ring, &recipe);
}
