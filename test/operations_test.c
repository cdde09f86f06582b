/* What holds for every operation, through the shared server, on the engine under test. */
#include "test/cases.h"

ON_SHARED_SERVER(operations);

/* Runs all the operations together, each laid out and painted as `like` is. */
static void run_each_operation(struct recipe like)
{
	struct recipe recipes[BUILT_IN_COUNT];

	for (uint32_t i = 0; i < BUILT_IN_COUNT; i++) {
		struct recipe *recipe = &recipes[i];

		*recipe = recipe_default(i + 1, like.input.width, like.input.height);
		recipe->input = like.input;
		recipe->operand.offset = like.output.offset;
		recipe->operand.gap = like.output.gap;
		recipe->output = like.output;
		recipe->content = like.content;
		recipe->placement = like.placement;
	}
	run_recipes(ring, recipes, BUILT_IN_COUNT);
}

/* The first are for one block, and the last is large enough for `auto` to spread out. */
static const struct image_recipe sizes[] = { { .width = 64, .height = 64 },
					     { .width = 37, .height = 23 },
					     { .width = 701, .height = 301 } };

Test(operations, every_kind_of_content_is_right)
{
	for (enum content content = 0; content < CONTENT_COUNT; content++)
		for (size_t i = 0; i < COUNT_OF(sizes); i++)
			run_each_operation(
				(struct recipe){ .input = sizes[i], .content = content });
}

Test(operations, one_pixel_thin_and_odd_images_are_right)
{
	static const uint32_t sides[] = { 1, 2, 3, 15, 17, 31, 32, 33, 65, 127 };

	for (size_t across = 0; across < COUNT_OF(sides); across++)
		for (size_t down = 0; down < COUNT_OF(sides); down++)
			run_each_operation((struct recipe){
				.input = { .width = sides[across], .height = sides[down] } });
}

Test(operations, the_longest_row_and_a_long_column_are_right)
{
	for (uint32_t operation = 1; operation <= BUILT_IN_COUNT; operation++) {
		struct recipe recipes[] = { recipe_default(operation, PIXRING_MAX_SIDE, 1),
					    recipe_default(operation, 1, 70001) };

		recipes[1].input.gap = 2;
		for (size_t i = 0; i < COUNT_OF(recipes); i++) {
			if (operation == PIXRING_CLAHE)
				recipes[i].params.clahe.rows = 1;
			if (operation == PIXRING_RESTORE)
				recipes[i].params.restore.max_sweeps = 3;
		}
		run_recipes(ring, recipes, COUNT_OF(recipes));
	}
}

Test(operations, any_alignment_and_stride_leave_other_bytes_alone)
{
	for (uint32_t offset = 0; offset <= 17; offset++) {
		struct recipe like = { .input = sizes[offset % 2] };

		like.input.offset = offset;
		run_each_operation(like);
		like.output.offset = offset * 7 % 18;
		run_each_operation(like);
		like.input.gap = 17 - offset;
		like.output.gap = offset;
		run_each_operation(like);
	}
}

Test(operations, the_output_may_be_the_input_or_lie_between_its_rows)
{
	for (enum placement placement = 0; placement < PLACED_COUNT; placement++) {
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			struct recipe like = { .input = sizes[i], .placement = placement };

			run_each_operation(like);
			like.input.offset = like.input.gap = like.output.gap = 3;
			run_each_operation(like);
		}
	}
}

Test(operations, every_depth_from_9_to_16_bits_is_right_even_at_odd_addresses)
{
	for (uint32_t operation = 1; operation <= BUILT_IN_COUNT; operation++) {
		for (uint8_t bits = 9; bits <= 16 && operation_takes_16_bit_tones(operation);
		     bits++) {
			struct recipe recipe = recipe_default(operation, 90, 50);

			recipe.type = PIXRING_U16;
			recipe.bits = bits;
			run_recipe(ring, &recipe);
			recipe.content = CONTENT_WILD;
			recipe.input.offset = recipe.input.gap = 1;
			recipe.output.offset = 3;
			run_recipe(ring, &recipe);
		}
	}
}

Test(operations, quantize_is_right_at_every_number_of_levels)
{
	struct recipe recipes[255];

	for (uint32_t flags = 0; flags <= PIXRING_QUANTIZE_WRAP; flags++) {
		for (uint32_t i = 0; i < COUNT_OF(recipes); i++) {
			recipes[i] = recipe_default(PIXRING_QUANTIZE, 64, 64);
			recipes[i].params.quantize.levels = i + 2;
			recipes[i].params.quantize.flags = flags;
		}
		run_recipes(ring, recipes, COUNT_OF(recipes));
	}
}

Test(operations, quantize_is_right_where_levels_times_pixels_passes_32_bits)
{
	struct recipe recipe = recipe_default(PIXRING_QUANTIZE, 640, 480);

	recipe.type = PIXRING_U16;
	recipe.params.quantize.levels = 65535;
	run_recipe(ring, &recipe);
	recipe = recipe_default(PIXRING_QUANTIZE, 4099, 4097);
	recipe.params.quantize.levels = 256;
	recipe.placement = PLACED_IN_PLACE;
	run_recipe(ring, &recipe);
}

Test(operations, clahe_takes_the_smallest_and_largest_grids)
{
	static const uint32_t grids[][2] = { { 1, 1 }, { 256, 1 }, { 1, 256 }, { 256, 256 } };

	for (size_t i = 0; i < COUNT_OF(grids); i++) {
		struct recipe recipe = recipe_default(PIXRING_CLAHE, 300, 100);

		recipe.params.clahe.columns = grids[i][0];
		recipe.params.clahe.rows = grids[i][1];
		run_recipe(ring, &recipe);
	}
}

Test(operations, video_frames_are_right)
{
	for (uint32_t operation = PIXRING_QUANTIZE; operation <= PIXRING_CLAHE; operation++) {
		struct recipe recipes[] = { recipe_default(operation, 1920, 1080),
					    recipe_default(operation, 3840, 2160) };

		recipes[0].content = CONTENT_DIM;
		run_recipes(ring, recipes, COUNT_OF(recipes));
	}
}

/* Each round has `each` random requests of every operation in flight at once. */
static void run_random_mix(uint64_t seed, unsigned rounds, unsigned each, uint32_t min_side,
			   uint32_t max_side)
{
	struct recipe recipes[256];

	while (rounds--) {
		for (unsigned i = 0; i < each * BUILT_IN_COUNT; i++)
			recipes[i] =
				recipe_random(&seed, i % BUILT_IN_COUNT + 1, min_side, max_side);
		run_recipes(ring, recipes, each * BUILT_IN_COUNT);
	}
}

Test(operations, random_tiny_requests_are_right)
{
	run_random_mix(1, 4, 32, 1, 20);
}

Test(operations, random_small_requests_are_right)
{
	run_random_mix(2, 4, 32, 1, 100);
}

Test(operations, random_middling_requests_are_right)
{
	run_random_mix(3, 4, 8, 60, 400);
}

Test(operations, random_large_requests_are_right)
{
	run_random_mix(4, 6, 2, 400, 1100);
}
