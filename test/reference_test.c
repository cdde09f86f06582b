/* The reference against answers worked out from the definitions, with no code in common. */
#include "reference/reference.h"
#include "test/cases.h"

TestSuite(reference, .timeout = TEST_TIMEOUT_S);

#define assert_values(array, ...)                                                                  \
	do {                                                                                       \
		const uint32_t right[] = { __VA_ARGS__ };                                          \
		cr_assert_eq(COUNT_OF(right), COUNT_OF(array));                                    \
		for (size_t i = 0; i < COUNT_OF(right); i++)                                       \
			cr_assert_eq((array)[i], right[i], "value %zu is %u, not %u", i,           \
				     (array)[i], right[i]);                                        \
	} while (0)

static struct view row_of(void *values, uint32_t count, uint8_t value_bytes, uint8_t bits)
{
	return (struct view){ values, count, 1, count * value_bytes, value_bytes, 1, bits };
}

#define ROW(array) row_of(array, COUNT_OF(array), sizeof(*(array)), 8 * sizeof(*(array)))
#define DEEP_ROW(array, bits) row_of(array, COUNT_OF(array), 2, bits)

Test(reference, quantize_gives_each_tone_the_level_of_its_rank)
{
	uint8_t in[] = { 80, 10, 30, 20, 70, 40, 60, 50 }, out[8];

	/* The ranks C are 8 1 3 2 7 4 6 5, and a level is floor(L * C / 8). */
	cr_assert_eq(reference_quantize(ROW(in), ROW(out), 4, false), 0);
	assert_values(out, 192, 0, 64, 64, 192, 128, 192, 128);
	cr_assert_eq(reference_quantize(ROW(in), ROW(out), 3, false), 0);
	assert_values(out, 170, 0, 85, 0, 170, 85, 170, 85);
	cr_assert_eq(reference_quantize(ROW(in), ROW(out), 256, false), 0);
	assert_values(out, 255, 32, 96, 64, 224, 128, 192, 160);
}

Test(reference, quantize_wraps_the_brightest_tone_on_request)
{
	uint8_t in[] = { 1, 2, 3, 4 }, out[4];

	cr_assert_eq(reference_quantize(ROW(in), ROW(out), 4, true), 0);
	assert_values(out, 64, 128, 192, 0);
	cr_assert_eq(reference_quantize(ROW(in), ROW(out), 3, true), 0);
	assert_values(out, 0, 85, 170, 255); /* 3 * 85 stops short of 256 */
}

Test(reference, equalize_spreads_ranks_and_rounds_ties_to_even)
{
	uint8_t in[] = { 9, 9, 10, 11, 12, 13, 14, 200 }, out[8];

	/* The darkest tone's two pixels do not count, so each rank is worth 255 / 6 = 42.5. */
	cr_assert_eq(reference_equalize(ROW(in), ROW(out)), 0);
	assert_values(out, 0, 0, 42, 85, 128, 170, 212, 255);
}

Test(reference, equalize_leaves_a_constant_image_alone)
{
	uint8_t in[] = { 77, 77, 77 }, out[3];

	cr_assert_eq(reference_equalize(ROW(in), ROW(out)), 0);
	assert_values(out, 77, 77, 77);
}

Test(reference, values_past_the_significant_bits_count_as_white)
{
	uint16_t in[] = { 0, 100, 1023, 60000 }, constant[] = { 2000, 3000 }, out[4];

	reference_invert(DEEP_ROW(in, 10), DEEP_ROW(out, 10));
	assert_values(out, 1023, 923, 0, 0);
	cr_assert_eq(reference_quantize(DEEP_ROW(in, 10), DEEP_ROW(out, 10), 4, false), 0);
	assert_values(out, 256, 512, 768, 768);
	cr_assert_eq(reference_equalize(DEEP_ROW(in, 10), DEEP_ROW(out, 10)), 0);
	assert_values(out, 0, 341, 1023, 1023);
	cr_assert_eq(reference_clahe(DEEP_ROW(in, 10), DEEP_ROW(out, 10), 0, 1, 1), 0);
	assert_values(out, 256, 512, 1023, 1023); /* 255.75 and 511.5 */
	cr_assert_eq(reference_equalize(DEEP_ROW(constant, 10), DEEP_ROW(constant, 10)), 0);
	assert_values(constant, 1023, 1023);
}

Test(reference, clahe_blends_the_tables_of_neighbouring_tiles)
{
	uint8_t in[] = { 10, 20, 30, 15 }, out[4];

	/* Column 2 lies halfway between the tiles, and columns 1 and 3 at their centres. */
	cr_assert_eq(reference_clahe(ROW(in), ROW(out), 0, 2, 1), 0);
	assert_values(out, 128, 255, 255, 128);
	in[2] = 12; /* which both tiles rank 1 of 2 */
	in[0] = 13; /* and now the first ranks 0 */
	cr_assert_eq(reference_clahe(ROW(in), ROW(out), 0, 2, 1), 0);
	assert_values(out, 128, 255, 64, 255);
}

Test(reference, clahe_deals_clipped_counts_out_at_even_steps)
{
	uint8_t in[] = { 100, 100, 100, 100, 200 }, out[5];

	/* The limit is 1, and the 3 counts cut off go to tones 0, 85 and 170. */
	cr_assert_eq(reference_clahe(ROW(in), ROW(out), 1, 1, 1), 0);
	assert_values(out, 153, 153, 153, 153, 255);
}

Test(reference, clahe_pads_by_mirroring_without_the_edge)
{
	uint8_t in[] = { 30, 20, 10 }, out[3];

	/* The tiles are 30 20 and 10 20. Tone 10 gets 0 from the first and 128 from the second. */
	cr_assert_eq(reference_clahe(ROW(in), ROW(out), 0, 2, 1), 0);
	assert_values(out, 255, 128, 64);
}

Test(reference, histogram_bins_each_channel_and_counts_the_rest)
{
	uint16_t in[] = { 0, 9, 3, 10, 4, 7, 6, 65535 };
	uint32_t counts[6] = { 9, 9, 9, 9, 9, 9 };
	struct view pairs = { (uint8_t *)in, 4, 1, sizeof(in), 2, 2, 16 };
	struct view bins = { (uint8_t *)counts, 3, 2, 12, 4, 1, 32 };

	cr_assert_eq(reference_histogram(pairs, bins, 10), 2);
	assert_values(counts, 2, 2, 0, 0, 0, 2);
}

Test(reference, histogram_takes_the_whole_32_bit_range)
{
	uint32_t in[] = { 0, 0x3fffffff, 0x40000000, 0xffffffff }, counts[4];

	cr_assert_eq(reference_histogram(ROW(in), ROW(counts), UINT64_C(1) << 32), 0);
	assert_values(counts, 2, 1, 0, 1);
}

Test(reference, poses_mirror_and_then_turn_anticlockwise)
{
	static const char *const poses[] = { "abcdef", "cfbead", "fedcba", "daebfc",
					     "cbafed", "adbecf", "defabc", "fcebda" };

	for (uint32_t pose = 0; pose < 8; pose++) {
		char room[7] = "";
		struct view posed =
			reference_pose(view_grey("abcdef", 3, 2), pose, (uint8_t *)room);

		cr_assert_str_eq(room, poses[pose]);
		cr_assert_eq(posed.width, pose % 2 ? 2 : 3);
		cr_assert_eq(posed.height, pose % 2 ? 3 : 2);
	}
}

static void assert_match(struct view image, struct view pattern, bool upright,
			 struct best_match right)
{
	struct best_match best;

	cr_assert_eq(reference_match(image, pattern, upright, &best), 0);
	cr_assert_eq(best.distance, right.distance);
	cr_assert(best.x == right.x && best.y == right.y && best.pose == right.pose,
		  "found %u,%u in pose %u", best.x, best.y, best.pose);
}

Test(reference, match_finds_the_least_squared_difference)
{
	uint8_t image[] = { 0, 50, 21, 8, 0 }, pattern[] = { 10, 20 };

	assert_match(ROW(image), ROW(pattern), false, (struct best_match){ 1 + 4, 2, 0, 2 });
	assert_match(ROW(image), ROW(pattern), true, (struct best_match){ 121 + 144, 2, 0, 0 });
	/* Standing up, the template fits only sideways. */
	assert_match(ROW(image), view_grey(pattern, 1, 2), false,
		     (struct best_match){ 5, 2, 0, 3 });
}

Test(reference, match_breaks_ties_by_pose_then_row_then_column)
{
	const char *image = "ba...."
			    ".ab.ab"
			    "ab....";

	assert_match(view_grey(image, 6, 3), view_grey("ab", 2, 1), false,
		     (struct best_match){ 0, 1, 1, 0 });
}

/* In these pictures '#' is ink and any other character paper. */
static void assert_restores(const char *before, uint32_t width, float alpha, float beta,
			    uint32_t max_sweeps, const char *after, uint32_t right_sweeps)
{
	uint8_t pixels[32];
	uint32_t count = (uint32_t)strlen(before), sweeps;
	struct view view = view_grey(pixels, width, count / width);

	for (uint32_t i = 0; i < count; i++)
		pixels[i] = before[i] == '#' ? 127 : 128;
	cr_assert_eq(reference_restore(view, view, alpha, beta, max_sweeps, &sweeps), 0);
	for (uint32_t i = 0; i < count; i++)
		cr_assert_eq(pixels[i], after[i] == '#' ? 0 : 255, "pixel %u of %s", i, before);
	cr_assert_eq(sweeps, right_sweeps);
}

Test(reference, restore_removes_specks_and_counts_the_unchanged_sweep)
{
	assert_restores("....#....", 3, 2, 1, 20, ".........", 2);
	assert_restores("####.####", 3, 2, 1, 20, "#########", 2);
	assert_restores("#...", 2, 2, 1, 20, "....", 2);
	assert_restores("....#....", 3, 2, 1, 1, ".........", 1);
	assert_restores("....#....", 3, 9, 1, 20, "....#....", 1);
}

Test(reference, restore_gives_a_tie_to_paper)
{
	assert_restores(".#.", 3, 2, 1, 20, "...", 2);
	assert_restores("#.#", 3, 2, 1, 20, "#.#", 1);
	assert_restores("#", 1, 0, 1, 20, ".", 2);
}

Test(reference, restore_reads_only_the_previous_sweep)
{
	assert_restores("#.", 2, 0.5f, 1, 7, ".#", 7);
	assert_restores("#.", 2, 0.5f, 1, 8, "#.", 8);
}

Test(reference, restore_adds_costs_one_at_a_time_in_binary32)
{
	/* Eight additions of 0.1f come to one step more than 0.8f, which is exactly 8 * 0.1f. */
	assert_restores("####.####", 3, 0.8f, 0.1f, 1, "#########", 1);
}

Test(reference, invert_subtracts_from_white)
{
	uint8_t pixels[] = { 0, 1, 128, 255 };

	reference_invert(ROW(pixels), ROW(pixels));
	assert_values(pixels, 255, 254, 127, 0);
}
