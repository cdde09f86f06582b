/* Images of 16384 x 16384. Each is one small tile over and over, so the reference need only do the
 * tile: repeating it multiplies every count by a power of two, which changes no rounding. */
#include "shm/image.h"
#include "test/cases.h"

#define SIDE 16384
#define TILE_WIDTH 2048
#define TILE_HEIGHT 32
#define TILES (SIDE / TILE_WIDTH * (SIDE / TILE_HEIGHT))

ON_SHARED_SERVER(huge);

static struct pixring_image huge;

/* Returns the tile's case, already run. A paper margin keeps restore from seeing across tiles. */
static struct test_case spread_tile(struct recipe recipe)
{
	struct test_case tile = case_alloc(ring, &recipe);
	const struct pixring_image *input = &tile.task.job.input;

	for (uint32_t y = 0; y < TILE_HEIGHT; y++) {
		bool margin = y < 2 || y >= TILE_HEIGHT - 2;

		memset(image_row(input, y), 255, margin ? TILE_WIDTH : 2);
		memset(image_row(input, y) + TILE_WIDTH - 2, 255, 2);
	}
	for (uint32_t y = 0; y < SIDE; y++)
		for (uint32_t x = 0; x < SIDE; x += TILE_WIDTH)
			memcpy(image_row(&huge, y) + x, image_row(input, y % TILE_HEIGHT),
			       TILE_WIDTH);
	cr_assert_eq(case_run(ring, &tile).status, 0);
	return tile;
}

static union pixring_result run_on_huge(struct pixring_request request)
{
	request.input = huge;

	struct pixring_completion done = complete(ring, &request);

	cr_assert_eq(done.status, 0, "operation %u: %s", request.operation,
		     pixring_explain(done.status, done.reason));
	return done.result;
}

static void check_in_place(struct recipe recipe, union pixring_params huge_params)
{
	struct test_case tile = spread_tile(recipe);
	uint32_t wrong = 0;

	run_on_huge((struct pixring_request){
		.operation = recipe.operation, .output = huge, .params = huge_params });
	for (uint32_t y = 0; y < SIDE; y++)
		for (uint32_t x = 0; x < SIDE; x += TILE_WIDTH)
			wrong += memcmp(image_row(&huge, y) + x,
					image_row(&tile.task.job.output, y % TILE_HEIGHT),
					TILE_WIDTH) != 0;
	cr_assert_eq(wrong, 0, "operation %u: %u rows of tiles are wrong", recipe.operation, wrong);
}

static struct recipe tile_recipe(uint32_t operation)
{
	return recipe_default(operation, TILE_WIDTH, TILE_HEIGHT);
}

static void check_with_defaults(uint32_t operation)
{
	check_in_place(tile_recipe(operation), tile_recipe(operation).params);
}

/* Every tile of the grid has the same table, and so does a grid of one. */
static void check_clahe(void)
{
	struct recipe recipe = tile_recipe(PIXRING_CLAHE);

	recipe.params = (union pixring_params){ .clahe = { .columns = 1, .rows = 1 } };
	check_in_place(recipe, (union pixring_params){ .clahe = { .columns = 8, .rows = 8 } });
}

static void check_histogram(void)
{
	struct test_case tile = spread_tile(tile_recipe(PIXRING_HISTOGRAM));
	const uint32_t *tile_counts = tile.task.job.output.data;
	uint32_t *counts = must_alloc(ring, 256 * sizeof(*counts));
	struct pixring_request request;

	pixring_prep_histogram(&request, huge, counts, 256, 0);
	run_on_huge(request);
	for (int bin = 0; bin < 256; bin++)
		cr_assert_eq(counts[bin], tile_counts[bin] * TILES);
}

/* The template is the image's own last corner, made unlike any other place. */
static void check_match(void)
{
	struct pixring_image corner = { .data = image_row(&huge, SIDE - 4) + SIDE - 4,
					.width = 4,
					.height = 4,
					.stride = SIDE };
	struct pixring_request request;
	uint64_t state = 1;

	for (uint32_t y = 0; y < corner.height; y++)
		random_fill(&state, image_row(&corner, y), corner.width);
	pixring_prep_match(&request, huge, corner, PIXRING_MATCH_UPRIGHT);

	union pixring_result best = run_on_huge(request);

	cr_assert(best.match.distance == 0 && best.match.x == SIDE - 4 && best.match.y == SIDE - 4);
}

static void make_huge(void)
{
	huge = pixring_grey(must_alloc(ring, (size_t)SIDE * SIDE), SIDE, SIDE);
	image_fill_defaults(&huge);
}

Test(huge, quantize_equalize_and_invert_are_right)
{
	make_huge();
	check_with_defaults(PIXRING_QUANTIZE);
	check_with_defaults(PIXRING_EQUALIZE);
	check_with_defaults(PIXRING_INVERT);
}

Test(huge, the_other_operations_are_right_across_the_gpu)
{
	if (!test_engine_spreads_jobs())
		cr_skip_test("too slow for one block or one core");
	make_huge();
	check_clahe();
	check_with_defaults(PIXRING_RESTORE);
	check_histogram();
	check_match();
}
