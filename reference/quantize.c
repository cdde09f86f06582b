/* A few evenly spaced tones, each given to about as many pixels as the others. */
#include "reference/tone_map.h"

struct quantize_params {
	uint32_t levels;
	bool wrap;
};

static void quantize_curve(uint32_t *table, uint32_t white, uint32_t pixels, const void *params)
{
	const struct quantize_params quantize = *(const struct quantize_params *)params;
	uint32_t step = (white + 1) / quantize.levels;
	uint32_t last_level = quantize.wrap ? quantize.levels : quantize.levels - 1;
	uint32_t level = 0;
	uint64_t cumulative = 0;

	for (uint32_t tone = 0; tone <= white; tone++) {
		cumulative += table[tone];
		/* floor(levels * cumulative / pixels) only ever rises, so it needs no division. */
		while (level < last_level &&
		       (uint64_t)(level + 1) * pixels <= quantize.levels * cumulative)
			level++;
		table[tone] = level * step & white;
	}
}

int reference_quantize(struct view in, struct view out, uint32_t levels, bool wrap)
{
	return tone_map(in, out, quantize_curve, &(struct quantize_params){ levels, wrap });
}
