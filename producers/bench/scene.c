#include "producers/bench/scene.h"

#include <sys/param.h>

#include "shm/image.h"

/* Much like a sine: a period of 65,536, and a height of 4,096 either way. */
static int32_t wave(uint32_t phase)
{
	int32_t within = (int32_t)(phase & 0x7fff), height = within * (0x8000 - within) >> 16;

	return phase & 0x8000 ? -height : height;
}

/* Broad light and shade, finer texture, and noise of about 1%, in 16 bits. */
static uint32_t photo_value(uint32_t x, uint32_t y, uint64_t look, uint64_t noise)
{
	int32_t light = wave(x * 97 + y * 41 + (uint32_t)look);
	int32_t shade = wave(y * 173 - x * 59 + (uint32_t)(look >> 16));
	int32_t texture = wave(x * 1409 + y * 887 + (uint32_t)(look >> 32));

	return 32768 + 4 * light + 2 * shade + texture + (noise & 2047) - (noise >> 11 & 2047);
}

void scene_draw(const struct pixring_image *image, enum scene scene, uint64_t *state)
{
	uint64_t look = scene_random(state);
	uint32_t unused_bits = 16 - MIN(image->bits, 16);

	for (uint32_t y = 0; y < image->height; y++) {
		void *row = image_row(image, y);

		for (uint32_t x = 0; x < image->width * image->channels; x++) {
			uint64_t noise = scene_random(state);
			uint32_t value = scene == SCENE_RANDOM ? noise
					 : scene == SCENE_FLAT
						 ? look | 0x100
						 : photo_value(x / image->channels, y, look, noise);

			value = (value & 0xffff) >> unused_bits;
			if (image->type == PIXRING_U8)
				((uint8_t *)row)[x] = value;
			else if (image->type == PIXRING_U16)
				((uint16_t *)row)[x] = value;
			else
				((uint32_t *)row)[x] = value;
		}
	}
}

void scene_speckle(const struct pixring_image *image, uint64_t *state)
{
	for (uint32_t y = 0; y < image->height; y++) {
		uint8_t *row = image_row(image, y);

		for (uint32_t x = 0; x < image->width; x++)
			row[x] = (row[x] < 128) != (scene_random(state) % 10 == 0) ? 0 : 255;
	}
}
