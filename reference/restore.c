/* Takes specks out of a black-and-white image by iterated conditional modes. */
#include <errno.h>
#include <stdlib.h>

#include "reference/values.h"

/* Each plane has a byte for each pixel, 1 for ink, inside a border of zeros one pixel wide. */
struct restore {
	uint32_t width, height;
	uint8_t *observed, *estimate, *next;
	float cost[2][9]; /* by whether the input disagrees, and how many neighbours do */
};

static size_t plane_index(const struct restore *restore, uint32_t x, uint32_t y)
{
	return (size_t)(y + 1) * (restore->width + 2) + x + 1;
}

/* Returns whether any pixel changed. */
static bool sweep(struct restore *restore)
{
	uint32_t width = restore->width, height = restore->height;
	uint8_t *estimate = restore->estimate, *next = restore->next;
	bool changed = false;

	for (uint32_t y = 0; y < height; y++) {
		size_t start = plane_index(restore, 0, y);
		int rows = 1 + (y > 0) + (y + 1 < height);

		for (uint32_t x = 0; x < width; x++) {
			const uint8_t *here = estimate + start + x;
			const uint8_t *up = here - (width + 2), *down = here + (width + 2);
			int neighbours = rows * (1 + (x > 0) + (x + 1 < width)) - 1;
			int inked = up[-1] + up[0] + up[1] + here[-1] + here[1] + down[-1] +
				    down[0] + down[1];
			bool was_ink = restore->observed[start + x];
			bool ink = restore->cost[was_ink][inked] >
				   restore->cost[!was_ink][neighbours - inked];

			next[start + x] = ink;
			changed |= ink != *here;
		}
	}
	restore->estimate = next;
	restore->next = estimate;
	return changed;
}

int reference_restore(struct view in, struct view out, float alpha, float beta, uint32_t max_sweeps,
		      uint32_t *sweeps)
{
	size_t plane = (size_t)(in.width + 2) * (in.height + 2);
	uint8_t *planes = calloc(3, plane);

	if (!planes)
		return -ENOMEM;

	struct restore restore = { .width = in.width,
				   .height = in.height,
				   .observed = planes,
				   .estimate = planes + plane,
				   .next = planes + 2 * plane,
				   .cost = { { 0 }, { alpha } } };

	for (int disagrees = 0; disagrees < 2; disagrees++)
		for (int n = 1; n <= 8; n++)
			restore.cost[disagrees][n] = restore.cost[disagrees][n - 1] + beta;

	for (uint32_t y = 0; y < in.height; y++) {
		for (uint32_t x = 0; x < in.width; x++) {
			size_t at = plane_index(&restore, x, y);

			restore.estimate[at] = restore.observed[at] = value_get(in, x, y) < 128;
		}
	}

	*sweeps = 1;
	while (sweep(&restore) && *sweeps < max_sweeps)
		++*sweeps;

	for (uint32_t y = 0; y < in.height; y++)
		for (uint32_t x = 0; x < in.width; x++)
			value_set(out, x, y,
				  restore.estimate[plane_index(&restore, x, y)] ? 0 : 255);
	free(planes);
	return 0;
}
