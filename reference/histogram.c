/* Counts of each channel's values in bins of equal width. */
#include <string.h>

#include "reference/values.h"

uint64_t reference_histogram(struct view in, struct view counts, uint64_t range)
{
	uint64_t bins = counts.width, outside = 0;

	for (uint32_t channel = 0; channel < in.channels; channel++)
		memset(view_row(counts, channel), 0, bins * sizeof(uint32_t));

	for (uint32_t y = 0; y < in.height; y++) {
		for (uint32_t x = 0; x < in.width; x++) {
			for (uint32_t channel = 0; channel < in.channels; channel++) {
				uint32_t value = value_get(in, x * in.channels + channel, y);
				struct unaligned32 *row = (void *)view_row(counts, channel);

				if (value < range)
					row[value * bins / range].value++;
				else
					outside++;
			}
		}
	}
	return outside;
}
