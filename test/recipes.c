/* The recipes of test/cases.h. */
#include "test/cases.h"

#include <sys/param.h>

static bool one_in(uint64_t *state, uint32_t count)
{
	return random_between(state, 1, count) == 1;
}

/* From 1 to `high`, with every order of magnitude about as likely as the next. */
static uint32_t random_magnitude(uint64_t *state, uint32_t high)
{
	uint32_t top = high >> random_between(state, 0, 31 - (uint32_t)__builtin_clz(high));

	return one_in(state, 3) ? top : random_between(state, top / 2 + 1, top);
}

bool operation_takes_16_bit_tones(uint32_t operation)
{
	const struct pixring_signature *signature = &operation_find(NULL, operation)->signature;

	return signature->output.types & PIXRING_TAKES(U16);
}

struct recipe recipe_default(uint32_t operation, uint32_t width, uint32_t height)
{
	struct recipe recipe = { .operation = operation,
				 .input = { .width = width, .height = height },
				 .bins = 256,
				 .seed = operation + 8 * (width + ((uint64_t)height << 20)) };

	if (operation == PIXRING_QUANTIZE) {
		recipe.params.quantize.levels = 4;
	} else if (operation == PIXRING_CLAHE) {
		recipe.params.clahe.clip = 40;
		recipe.params.clahe.columns = recipe.params.clahe.rows = 8;
	} else if (operation == PIXRING_MATCH) {
		recipe.operand.width = MIN(width, 8);
		recipe.operand.height = MIN(height, 8);
	} else if (operation == PIXRING_RESTORE) {
		recipe.params.restore.alpha = 2;
		recipe.params.restore.beta = 1;
		recipe.params.restore.max_sweeps = 20;
	}
	return recipe;
}

static void vary_clahe(uint64_t *state, struct recipe *recipe)
{
	static const double clips[] = { 0, 0.001, 1, 2, 2.7, 40, 256 };
	uint32_t most_tiles = (1u << 20) >> recipe->bits; /* each costs a table */
	uint32_t columns = random_magnitude(state, MIN(most_tiles, 256));
	uint32_t rows = random_magnitude(state, MIN(most_tiles / columns, 256));

	if (one_in(state, 2) && most_tiles >= 64) {
		columns = random_between(state, 1, 8);
		rows = random_between(state, 1, 8);
	}
	if (one_in(state, 3))
		recipe->input.width = roundup(recipe->input.width, columns);
	if (one_in(state, 3))
		recipe->input.height = roundup(recipe->input.height, rows);
	recipe->params.clahe.clip = clips[random_next(state) % COUNT_OF(clips)];
	recipe->params.clahe.columns = columns;
	recipe->params.clahe.rows = rows;
}

static void vary_histogram(uint64_t *state, struct recipe *recipe)
{
	recipe->type = (uint8_t)random_between(state, PIXRING_U8, PIXRING_U32);
	recipe->bits = (uint8_t)(8 * PIXRING_TYPE_BYTES(recipe->type));
	recipe->channels = (uint8_t)random_between(state, 1, PIXRING_MAX_CHANNELS);
	recipe->bins = random_magnitude(state, 65536);
	if (!one_in(state, 3))
		recipe->params.histogram.range =
			(uint64_t)random_magnitude(state, UINT32_MAX >> (32 - recipe->bits)) +
			one_in(state, 2);
}

static void vary_match(uint64_t *state, struct recipe *recipe)
{
	struct image_recipe *image = &recipe->input, *pattern = &recipe->operand;
	uint64_t offsets;

	/* Small templates, and those that nearly fill the image, keep the search short. */
	do {
		bool large = one_in(state, 2);
		uint32_t width = random_magnitude(state, image->width);
		uint32_t height = random_magnitude(state, image->height);

		pattern->width = large ? image->width + 1 - width : width;
		pattern->height = large ? image->height + 1 - height : height;
		offsets = (uint64_t)(image->width - pattern->width + 1) *
			  (image->height - pattern->height + 1);
	} while (offsets * (pattern->width + 64) * pattern->height > 1u << 25 && offsets > 4);

	if (one_in(state, 4)) {
		recipe->params.match.flags = PIXRING_MATCH_UPRIGHT;
	} else if (one_in(state, 2)) { /* so that perhaps only the sideways poses fit */
		uint32_t width = pattern->width;

		pattern->width = pattern->height;
		pattern->height = width;
	}
}

static void vary_restore(uint64_t *state, struct recipe *recipe)
{
	/* Sums of 0.1 round; 1e38 overflows after a few; 1e-42 is subnormal; 1 is lost in 1e8. */
	static const float weights[] = {
		0, 0.1f, 0.2f, 0.3f, 1, 1, 2, 2, 3.5f, 1e8f, 1e38f, 1e-42f
	};
	uint32_t affordable = (1u << 22) / (recipe->input.width * recipe->input.height);

	if (one_in(state, 2)) {
		recipe->params.restore.alpha = weights[random_next(state) % COUNT_OF(weights)];
		recipe->params.restore.beta = weights[random_next(state) % COUNT_OF(weights)];
	}
	recipe->params.restore.max_sweeps = random_between(state, 1, MAX(2, MIN(affordable, 40)));
}

/* Packed and aligned images often have a path of their own, so they come up often. */
static void vary_layout(uint64_t *state, struct image_recipe *image)
{
	if (one_in(state, 2))
		image->offset = random_between(state, 0, 127);
	if (one_in(state, 2))
		image->gap = one_in(state, 3) ? 16 : random_between(state, 1, 40);
}

struct recipe recipe_random(uint64_t *state, uint32_t operation, uint32_t min_side,
			    uint32_t max_side)
{
	uint32_t width = random_between(state, min_side, max_side);
	uint32_t height = random_between(state, min_side, max_side);
	struct recipe recipe =
		recipe_default(operation, one_in(state, 3) ? roundup(width, 16) : width, height);

	recipe.seed = random_next(state);
	recipe.content = random_between(state, 0, CONTENT_COUNT - 1);
	recipe.placement = random_between(state, 0, PLACED_COUNT - 1);
	vary_layout(state, &recipe.input);
	vary_layout(state, &recipe.operand);
	vary_layout(state, &recipe.output);
	recipe.bits = 8;
	if (operation_takes_16_bit_tones(operation) && one_in(state, 3)) {
		recipe.type = PIXRING_U16;
		recipe.bits = (uint8_t)random_between(state, 9, 16);
	}

	if (operation == PIXRING_QUANTIZE) {
		uint32_t levels = random_magnitude(state, 1u << recipe.bits);

		recipe.params.quantize.levels = MAX(2, levels);
		recipe.params.quantize.flags = one_in(state, 3) ? PIXRING_QUANTIZE_WRAP : 0;
	} else if (operation == PIXRING_CLAHE) {
		vary_clahe(state, &recipe);
	} else if (operation == PIXRING_HISTOGRAM) {
		vary_histogram(state, &recipe);
	} else if (operation == PIXRING_MATCH) {
		vary_match(state, &recipe);
	} else if (operation == PIXRING_RESTORE) {
		vary_restore(state, &recipe);
	}
	return recipe;
}
