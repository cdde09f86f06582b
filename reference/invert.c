/* The negative of an image. */
#include "reference/values.h"

void reference_invert(struct view in, struct view out)
{
	for (uint32_t y = 0; y < in.height; y++)
		for (uint32_t x = 0; x < in.width; x++)
			value_set(out, x, y, tone_white(in) - tone_get(in, x, y));
}
