/* The least sum of squared differences, by trying every pose at every offset. */
#include <errno.h>
#include <stdlib.h>

#include "reference/values.h"

/* Compilers vectorize a loop of fixed length even at -O2. */
#define RUN 16

struct view reference_pose(struct view pattern, uint32_t pose, uint8_t *room)
{
	bool sideways = pose % 2;
	bool from_bottom = pose % 4 >= 2;
	bool from_right = (pose % 4 == 1 || pose % 4 == 2) != (pose >= 4);
	struct view posed = sideways ? view_grey(room, pattern.height, pattern.width)
				     : view_grey(room, pattern.width, pattern.height);

	for (uint32_t y = 0; y < posed.height; y++) {
		for (uint32_t x = 0; x < posed.width; x++) {
			uint32_t column = sideways ? y : x, row = sideways ? x : y;

			if (from_right)
				column = pattern.width - 1 - column;
			if (from_bottom)
				row = pattern.height - 1 - row;
			*room++ = view_row(pattern, row)[column];
		}
	}
	return posed;
}

static uint32_t squared_differences(const uint8_t *a, const uint8_t *b, uint32_t count)
{
	uint32_t sum = 0;

	for (uint32_t i = 0; i < count; i++)
		sum += (uint32_t)((a[i] - b[i]) * (a[i] - b[i]));
	return sum;
}

uint64_t reference_distance(struct view image, struct view posed, uint32_t x, uint32_t y)
{
	uint64_t sum = 0;

	for (uint32_t row = 0; row < posed.height; row++) {
		const uint8_t *a = view_row(image, y + row) + x, *b = view_row(posed, row);
		uint32_t done = 0;

		for (; done + RUN <= posed.width; done += RUN)
			sum += squared_differences(a + done, b + done, RUN);
		sum += squared_differences(a + done, b + done, posed.width - done);
	}
	return sum;
}

int reference_match(struct view image, struct view pattern, bool upright, struct best_match *best)
{
	uint8_t *room = calloc(pattern.height, pattern.width);

	if (!room)
		return -ENOMEM;

	*best = (struct best_match){ .distance = UINT64_MAX };
	for (uint32_t pose = 0; pose < (upright ? 1 : 8); pose++) {
		struct view posed = reference_pose(pattern, pose, room);

		for (uint32_t y = 0; y + posed.height <= image.height; y++) {
			for (uint32_t x = 0; x + posed.width <= image.width; x++) {
				uint64_t distance = reference_distance(image, posed, x, y);

				if (distance < best->distance)
					*best = (struct best_match){ distance, x, y, pose };
			}
		}
	}
	free(room);
	return 0;
}
