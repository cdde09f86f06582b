/* The sizes at which the streams and their kernels change course. */
#include "test/cases.h"

ON_SHARED_SERVER(streams);

/* Memory is pinned in pieces of 32 MiB, and no one copy may span two. */
Test(streams, views_that_span_pieces_of_pinned_memory_are_copied_whole)
{
	struct recipe packed = recipe_default(PIXRING_INVERT, 6001, 6001);
	struct recipe long_rows = recipe_default(PIXRING_INVERT, 1 << 20, 33);
	struct recipe far_rows = recipe_default(PIXRING_INVERT, 100000, 2);

	long_rows.input.gap = long_rows.output.gap = 1;
	far_rows.input.gap = far_rows.output.gap = 33 << 20;
	packed.placement = long_rows.placement = far_rows.placement = PLACED_IN_PLACE;
	run_recipe(ring, &packed);
	run_recipe(ring, &long_rows);
	run_recipe(ring, &far_rows);
}

Test(streams, kernels_that_reach_into_host_memory_touch_only_the_image)
{
	static const uint32_t operations[] = { PIXRING_QUANTIZE, PIXRING_EQUALIZE, PIXRING_CLAHE,
					       PIXRING_HISTOGRAM, PIXRING_INVERT };

	for (uint32_t i = 0; i < 4 * COUNT_OF(operations); i++) {
		struct recipe recipe = recipe_default(operations[i / 4], 656, 481);

		recipe.type = i & 1 ? PIXRING_U16 : PIXRING_U8;
		recipe.placement = i & 2 ? PLACED_IN_PLACE : PLACED_APART;
		recipe.input.offset = recipe.output.offset = 16;
		run_recipe(ring, &recipe);
	}
}

Test(streams, a_histogram_counted_in_two_parts_adds_up_both)
{
	struct recipe recipe = recipe_default(PIXRING_HISTOGRAM, 1001, 1003);

	recipe.type = PIXRING_U32;
	recipe.channels = 3;
	recipe.bins = 65536;
	recipe.params.histogram.range = UINT64_C(3) << 30;
	recipe.content = CONTENT_WILD; /* a quarter of it falls in no bin */
	run_recipe(ring, &recipe);
}

Test(streams, clahe_with_more_tables_than_fit_at_once_has_no_seams)
{
	struct recipe recipe = recipe_default(PIXRING_CLAHE, 500, 70);

	recipe.type = PIXRING_U16;
	recipe.params.clahe.columns = 210;
	recipe.params.clahe.rows = 8;
	run_recipe(ring, &recipe);
}
