/* Histogram equalization, rounded step by step as OpenCV's equalizeHist is. */
#include "reference/tone_map.h"

static void equalize_curve(uint32_t *table, uint32_t white, uint32_t pixels, const void *params)
{
	uint32_t darkest = 0;

	(void)params;
	while (darkest < white && !table[darkest])
		darkest++;
	if (table[darkest] == pixels) {
		table[darkest] = darkest;
		return;
	}

	float scale = (float)white / (float)(pixels - table[darkest]);
	uint32_t cumulative = 0;

	table[darkest] = 0;
	for (uint32_t tone = darkest + 1; tone <= white; tone++) {
		cumulative += table[tone];
		table[tone] = tone_round((float)cumulative * scale, white);
	}
}

int reference_equalize(struct view in, struct view out)
{
	return tone_map(in, out, equalize_curve, NULL);
}
