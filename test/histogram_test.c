#include "reference/values.h"
#include "server/reference_job.h"
#include "test/cases.h"

ON_SHARED_SERVER(histogram);

static uint32_t count_in(const struct test_case *test, uint32_t channel, uint32_t bin)
{
	return value_get(reference_view(&test->task.job.output), bin, channel);
}

Test(histogram, counts_exactly_past_2_to_the_24)
{
	struct recipe recipe = recipe_default(PIXRING_HISTOGRAM, 4099, 4097);
	struct test_case test = case_alloc(ring, &recipe);

	memset(test.task.job.input.data, 200, (size_t)4099 * 4097);
	cr_assert_eq(case_run(ring, &test).status, 0);
	cr_assert_eq(count_in(&test, 0, 200), 4099 * 4097); /* odd, so no float holds it */
}

/* The row holds the range's top value, the first value past it if there is one, and zeros. */
static void check_top_value(uint8_t type, uint32_t bins, uint64_t range)
{
	struct recipe recipe = recipe_default(PIXRING_HISTOGRAM, 3, 1);

	recipe.type = type;
	recipe.bins = bins;
	recipe.params.histogram.range = range;

	struct test_case test = case_alloc(ring, &recipe);
	struct view input = reference_view(&test.task.job.input);
	bool has_outside = range >> input.bits == 0;

	value_set(input, 0, 0, (uint32_t)(range - 1));
	value_set(input, 1, 0, has_outside ? (uint32_t)range : 0);
	value_set(input, 2, 0, 0);

	struct pixring_completion done = case_run(ring, &test);

	if (!done.status) {
		cr_assert_eq(count_in(&test, 0, bins - 1), 1);
		cr_assert_eq(done.result.histogram.outside, has_outside);
	}
}

Test(histogram, the_top_value_lands_in_the_last_bin)
{
	static const uint32_t bins[] = { 2, 3, 255, 256, 1000, 65535, 65536 };
	static const uint64_t ranges[] = {
		3, 255, 256, 1000, 65535, 65536, 1000003, 0x80000001, UINT32_MAX, UINT64_C(1) << 32
	};

	for (uint8_t type = PIXRING_U8; type <= PIXRING_U32; type++)
		for (size_t b = 0; b < COUNT_OF(bins); b++)
			for (size_t r = 0; r < COUNT_OF(ranges); r++)
				if (bins[b] <= ranges[r] && (ranges[r] - 1) >> (8 << type) == 0)
					check_top_value(type, bins[b], ranges[r]);
}

/* Where a quotient that is only nearly right would show. */
Test(histogram, values_on_both_sides_of_each_edge_part_there)
{
	uint64_t state = 1;

	for (int round = 0; round < 40; round++) {
		uint32_t bins = random_between(&state, 2, round % 4 ? 2000 : 65536);
		uint64_t range = random_between(&state, 2 * bins, UINT32_MAX >> round % 12);
		struct recipe recipe = recipe_default(PIXRING_HISTOGRAM, bins, 2);

		recipe.type = PIXRING_U32;
		recipe.bins = bins;
		recipe.params.histogram.range = range;

		struct test_case test = case_alloc(ring, &recipe);
		struct view input = reference_view(&test.task.job.input);

		for (uint32_t bin = 0; bin < bins; bin++) {
			value_set(input, bin, 0, (uint32_t)((bin * range + bins - 1) / bins));
			value_set(input, bin, 1, (uint32_t)(((bin + 1) * range - 1) / bins));
		}
		if (case_run(ring, &test).status == 0)
			cr_assert_eq(count_in(&test, 0, bins / 2), 2);
	}
}

Test(histogram, counts_nothing_outside_a_sub_view)
{
	for (uint32_t offset = 0; offset <= 17; offset++) {
		for (uint8_t type = PIXRING_U8; type <= PIXRING_U32; type++) {
			struct recipe recipes[] = { recipe_default(PIXRING_HISTOGRAM, 29, 7),
						    recipe_default(PIXRING_HISTOGRAM, 29, 7),
						    recipe_default(PIXRING_HISTOGRAM, 601, 200) };

			for (uint32_t i = 0; i < COUNT_OF(recipes); i++) {
				recipes[i].type = type;
				recipes[i].channels = (uint8_t)(1 + (offset + i) % 4);
				recipes[i].input.offset = recipes[i].output.offset = offset;
				recipes[i].input.gap = recipes[i].output.gap = i ? 17 - offset : 0;
			}
			run_recipes(ring, recipes, COUNT_OF(recipes));
		}
	}
}

Test(histogram, large_colour_images_are_right_with_few_bins_and_many)
{
	static const uint32_t bins[] = { 1, 4, 256, 4096, 65536 };

	for (size_t i = 0; i < COUNT_OF(bins); i++) {
		struct recipe recipe = recipe_default(PIXRING_HISTOGRAM, 512, 512);

		recipe.type = PIXRING_U32;
		recipe.channels = 3;
		recipe.bins = bins[i];
		run_recipe(ring, &recipe);
		recipe.content = CONTENT_CONSTANT; /* every count meets in one bin */
		run_recipe(ring, &recipe);
	}
}
