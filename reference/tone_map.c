#include "reference/tone_map.h"

#include <errno.h>
#include <stdlib.h>

/* Inlined so that each depth gets loops of its own. */
__attribute__((always_inline)) static inline void
map_with(uint32_t *table, struct view in, struct view out, tone_curve *curve, const void *params)
{
	out.value_bytes = in.value_bytes;
	for (uint32_t y = 0; y < in.height; y++)
		for (uint32_t x = 0; x < in.width; x++)
			table[tone_get(in, x, y)]++;

	curve(table, tone_white(in), in.width * in.height, params);

	for (uint32_t y = 0; y < in.height; y++)
		for (uint32_t x = 0; x < in.width; x++)
			value_set(out, x, y, table[tone_get(in, x, y)]);
}

int tone_map(struct view in, struct view out, tone_curve *curve, const void *params)
{
	if (in.value_bytes == 1) {
		uint32_t table[256] = { 0 };

		map_with(table, in, out, curve, params);
		return 0;
	}

	uint32_t *table = calloc(tone_white(in) + 1, sizeof(*table));

	if (!table)
		return -ENOMEM;
	map_with(table, in, out, curve, params);
	free(table);
	return 0;
}
