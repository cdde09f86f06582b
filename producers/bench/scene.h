/* Seeded pictures to work on. */
#ifndef PRODUCERS_BENCH_SCENE_H
#define PRODUCERS_BENCH_SCENE_H

#include "pixring_types.h"

enum scene {
	SCENE_RANDOM,
	SCENE_PHOTO, /* smooth shading with sensor noise, so that neighbours are often equal */
	SCENE_FLAT,  /* one value, which is not 0 */
};

/* SplitMix64: any state will do. */
static inline uint64_t scene_random(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

/* Fills an aligned image whose defaults are filled in. 32-bit values stay under 65,536. */
void scene_draw(const struct pixring_image *image, enum scene scene, uint64_t *state);

/* Turns an 8-bit image to black and white, and flips a tenth of its pixels. */
void scene_speckle(const struct pixring_image *image, uint64_t *state);

#endif
